"""Describe a composite, and the outputs that say which step won each pixel and when that was."""

from __future__ import annotations

from collections.abc import Sequence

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
from .axes import TIME
from .stack import Stack, step_names

_NO_WINNER = -1
_MOST_NAMES = 20_000  # GDAL and HDF5 take time by the square of the number of tags


def result_of(stack: Stack, note: Note) -> Description:
    """Describe the values as the job gives them: periods, then bands, then rows and columns."""
    first, array = stack.parts[0], stack.step
    if LON in first.source.description.coords and LON not in array.coords:
        note(f"the longitudes and latitudes of {first.source.name} move, so the composite has none")
    time = dates.time_name(first.source.description, first.source.name)
    array = array.without_coords(ALPHA, *first.reduced, *[BOUNDS] * (time in first.reduced))
    array = array._replace(attrs=missing.without_limits(array.attrs))
    if array.mask and array.dtype.kind not in "biu":
        array = array.with_missing_cells()._replace(mask="")
    if len(first.ranking) == 2 or stack.has_gaps:
        array = array.with_missing_cells()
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


def with_cell_method(array: Description, dim: str, by: Sequence[int], minimum: bool) -> Description:
    """Say in CF's `cell_methods` how the time, whose name is `dim`, was reduced."""
    method = "minimum" if minimum else "maximum"
    if by:
        bands = " and ".join(map(str, by))
        score = f"the normalized difference of bands {bands}" if by[1:] else f"band {bands}"
        method = f"point (comment: at the {method} of {score})"
    methods = f"{text(array.attrs, 'cell_methods')} {dim}: {method}".strip()
    return array._replace(attrs={**array.attrs, "cell_methods": methods})


def which_of(
    stack: Stack, grid: Description, output: Output, note: Note
) -> tuple[Description, np.ndarray]:
    """Describe the output of `which`. Return it, and its value for each step and then for none."""
    count, names = len(stack.order), []
    if count <= _MOST_NAMES:
        given = [name for part in stack.parts for name in step_names(part, len(stack.parts) > 1)]
        names = [given[step] for step in stack.order.tolist()]
    else:
        note(f"{output.location.name} does not name its {count:,} layers; `when` gives dates")
    tags = {f"LAYER_{number}": printable(name) for number, name in enumerate(names)}
    lookup = np.array([*range(count), _NO_WINNER], np.int32)[:, None]
    array = grid.with_other_values("layer", np.int32, _NO_WINNER, tags)
    return array if stack.periods is None else array._replace(name="layer"), lookup


def when_of(stack: Stack, grid: Description, output: Output) -> tuple[Description, np.ndarray]:
    """Do the same for `when`. The table has a column for each band, if their times differ."""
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


def without_bands(array: Description, has_periods: bool) -> Description:
    for dim in array.dims[has_periods:-2]:
        array = operations.reduced(array, dim)
    return array


def destination(
    output: Output, array: Description, dims: Sequence[str], stored: Description, minimum: bool
) -> Destination:
    """Give an output the axes in the order of the `stored` input. The job has them as `dims`."""
    if output.format.is_raster:
        return Destination(*output, array, dims, minimum)
    kept = [dim for dim in array.dims if dim != "axis/row"]
    if any(dim in stored.dims for dim in kept):
        kept = [dim for dim in kept if dim != "axis/column"]
    kept.sort(key=lambda dim: stored.dims.index(dim) if dim in stored.dims else -1)
    if not (stored.map_dims or all(map(is_internal, stored.dims))):
        array = array._replace(map_dims=())
    return Destination(*output, operations.transposed(array, kept), dims, minimum)


def with_names_only(array: Description, output: Output) -> Description:
    """In a raster of step numbers or dates, the bands keep their names but are not dated."""
    if not output.format.is_raster:
        return array
    names = layer_names(array)
    return with_layer_names(array.without_coords(*array.layer_coords, BOUNDS), names)
