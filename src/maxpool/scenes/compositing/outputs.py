"""Build the metadata of a composite's outputs.

Besides the values, these can hold for each pixel the index of the time step that supplied its value
(`which`), that step's date (`when`), and the number of valid observations (`counts`).
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...execute import Destination
from ...labels import dates, missing, operations
from ...labels.attributes import text
from ...labels.coordinates import Coordinate
from ...labels.dates import DAY, Dates
from ...labels.description import ALPHA, BOUNDS, BOUNDS_DIM, LON, Description, is_internal
from ...labels.layers import layer_names, with_layer_names
from ...reporting import Note
from ...storage.location import printable
from ..arguments import Output
from . import station_table
from .axes import TIME
from .inputs import Choice
from .stack import Stack, step_names

_NO_WINNER = -1
# The `which` output, which holds the index of each pixel's best layer, lists the layers' names in
# its tags only if there are at most this many. GDAL and HDF5 take quadratic time to write tags.
_MOST_NAMES = 20_000


class Files(NamedTuple):
    values: Output
    which: Output | None
    when: Output | None
    counts: Output | None


def outputs_of(
    stack: Stack,
    stored: Description,
    files: Files,
    choice: Choice,
    minimum: bool,
    min_count: int,
    note: Note,
) -> tuple[Description, list[Destination], list[np.ndarray]]:
    """Return the composite's metadata, the outputs to write, and lookup tables for some of them.

    A lookup table maps the index of the time step that supplied a pixel to the value to write, such
    as a date. The outputs are in this order: the composite's values, one output for each lookup
    table, and the counts of valid observations.
    """
    result = values = _result(stack, min_count, note)
    if stack.periods or TIME in stack.over:
        values = _with_cell_method(
            result, result.dims[0] if stack.periods else TIME, choice.by, minimum
        )
    grid = _without_bands(result, bool(stack.periods)) if choice.by else result
    place = partial(_destination, dims=result.dims, stored=stored)
    destinations, lookups = [place(files.values, values)._replace(minimum=minimum)], []
    if station_table.is_wanted(files.values, stored, result):
        table = station_table.StationTable(stack.with_dates_if_known(choice.dates, note), result)
        steps = grid.with_other_values("", np.int32, _NO_WINNER, {})
        destinations = table.destinations(files.values, operations.transposed(steps, result.dims))
        lookups.append(_step_numbers(stack))
    if files.which:
        destinations.append(
            place(files.which, _which(stack, grid, files.which, note), is_plain=True)
        )
        lookups.append(_step_numbers(stack))
    if files.when:
        array, lookup = _when(stack, grid, files.when)
        destinations.append(place(files.when, array, is_plain=True))
        lookups.append(lookup)
    if files.counts:
        array = grid.with_other_values("count", np.int32, None, {})._replace(name="count")
        destinations.append(place(files.counts, array, is_plain=True))
    return result, destinations, lookups


def _step_numbers(stack: Stack) -> np.ndarray:
    return np.array([*range(len(stack.order)), _NO_WINNER], np.int32)[:, None]


def _result(stack: Stack, min_count: int, note: Note) -> Description:
    """Return the metadata of the composite's values, with axes (periods, bands, rows, columns).

    There is a period axis only if a composite is made for each period, such as each month.
    """
    first, array = stack.parts[0], stack.step
    if LON in first.source.description.coords and LON not in array.coords:
        note(
            f"the longitudes and latitudes of {first.source.name} change from step to step, "
            "so the composite has none"
        )
    time = dates.time_name(first.source.description, first.source.name)
    array = array.without_coords(ALPHA, *first.reduced)
    array = array if time in array.coords else array.without_coords(BOUNDS)
    array = array._replace(attrs=missing.without_limits(array.attrs))
    if array.mask and array.dtype.kind not in "biu":
        array = array.with_missing_cells()._replace(mask="")
    if len(first.ranking) == 2 or stack.has_gaps:
        array = array.with_missing_cells()
    if min_count > 1:
        array = array.with_missing_cells()
        array = array._replace(mask="each") if array.mask and not first.ranking else array
    if stack.periods is None:
        return array
    dim = time if time and time in first.source.description.dims else TIME
    array = operations.with_named_dims(array)
    periods = stack.periods.starts
    values, attrs = periods._replace(
        ticks=np.column_stack([periods.ticks, periods.intervals])
    ).as_cf()
    starts = Coordinate.of((dim,), values[:, 0], {"standard_name": TIME, "axis": "T", **attrs})
    bounds = Coordinate.of((dim, BOUNDS_DIM), values[:, 1:], attrs)
    return array.with_coords({dim: starts, BOUNDS: bounds})._replace(
        dims=(dim, *array.dims),
        shape=(len(values), *array.shape),
        mask="each" if array.mask and len(values) > 1 else array.mask,
    )


def _with_cell_method(
    array: Description, dim: str, by: Sequence[int], minimum: bool
) -> Description:
    """Record in CF's `cell_methods` attribute that the time axis `dim` was reduced."""
    method = "minimum" if minimum else "maximum"
    if by:
        bands = " and ".join(map(str, by))
        score = f"the normalized difference of bands {bands}" if by[1:] else f"band {bands}"
        method = f"point (comment: at the {method} of {score})"
    methods = f"{text(array.attrs, 'cell_methods')} {dim}: {method}".strip()
    return array._replace(attrs={**array.attrs, "cell_methods": methods})


def _which(stack: Stack, grid: Description, output: Output, note: Note) -> Description:
    count, names = len(stack.order), []
    if count <= _MOST_NAMES:
        given = [name for part in stack.parts for name in step_names(part, len(stack.parts) > 1)]
        names = [given[step] for step in stack.order.tolist()]
    else:
        note(f"{count:,} layers are too many to name in {output.location.name}; `when` gives dates")
    tags = {f"LAYER_{number}": printable(name) for number, name in enumerate(names)}
    array = grid.with_other_values("layer", np.int32, _NO_WINNER, tags)
    return array if stack.periods is None else array._replace(name="layer")


def _when(stack: Stack, grid: Description, output: Output) -> tuple[Description, np.ndarray]:
    """Plan the `when` output, which holds the date at which each pixel had its maximum.

    Return its metadata, and a table with the value to write for each time step. The table has a
    column for each band if the bands were observed at different times.
    """
    assert stack.dates
    ticks = stack.dates.ticks[:, stack.parts[0].ranking[:1] or slice(None)]
    times = Dates(ticks[:, :1] if (ticks == ticks[:, :1]).all() else ticks, stack.dates.calendar)
    if not output.format.has_variables:
        share_a_date = not np.diff(np.sort(times.ticks // DAY, axis=0), axis=0).all()
        values = times.as_digits(with_time_of_day=share_a_date)
        array = grid.with_other_values("when", values.dtype, _NO_WINNER, {})
    else:
        values, attrs = times.as_cf()
        array = operations.with_named_dims(grid).with_other_values("when", float, np.nan, {})
        attrs = {**array.attrs, "long_name": "time of the winning layer", **attrs}
        array = array._replace(name="when", attrs=attrs)
    return array, np.concatenate([values, np.full_like(values[:1], array.nodata)])


def _without_bands(array: Description, has_periods: bool) -> Description:
    for dim in array.dims[has_periods:-2]:
        array = operations.reduced(array, dim)
    return array


def _destination(
    output: Output,
    array: Description,
    *,
    dims: Sequence[str],
    stored: Description,
    is_plain: bool = False,
) -> Destination:
    """Describe how one output of a composite is written, with its axes in the input file's order.

    `stored` describes the input file, and `dims` names the axes of the computed tiles. `is_plain`
    is true for the auxiliary outputs, such as time step indices and counts. In a raster, their
    bands keep their names but get no dates.
    """
    if output.format.is_raster:
        if is_plain:
            names = layer_names(array)
            array = with_layer_names(array.without_coords(*array.layer_coords, BOUNDS), names)
        return Destination(*output, array, dims)
    kept = [dim for dim in array.dims if dim != "axis/row"]
    if any(dim in stored.dims for dim in kept):
        kept = [dim for dim in kept if dim != "axis/column"]
    kept.sort(key=lambda dim: stored.dims.index(dim) if dim in stored.dims else -1)
    if not (stored.map_dims or all(map(is_internal, stored.dims))):
        array = array._replace(map_dims=())
    return Destination(*output, operations.transposed(array, kept), dims)
