"""Build the table of `zones`, which has a row for each zone, period and band."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from ...dtypes import EXACT_IN_FLOAT64
from ...formats.points import Columns
from ...labels import dates
from ...labels.description import OFFSET, SCALE
from ...selection.locating import locate
from ...selection.options import Corner
from ...selection.zones import Zones
from ...sources.source import Source, is_complex
from ..compositing.stack import Stack
from .job import Candidates

_OWN_NAMES = "zone period band value row col x y lon lat time count".split()  # noqa: SIM905


class Layout(NamedTuple):
    """The lookup data for describing each zone's maximum by its period, band, position and time."""

    source: Source
    corner: Corner
    periods: Sequence[str]
    bands: np.ndarray  # each band's number, counted from 1 as in the user's option `band`
    ranks: np.ndarray  # for each 2-D layer, the rank of its time, where 0 is the earliest
    times: Sequence[str]  # the distinct times of the layers, as text, from earliest to latest

    @classmethod
    def of(cls, stack: Stack, corner: Corner, chosen: Sequence[int] | None) -> Layout:
        first, source, shape = stack.parts[0], stack.source, stack.source.shape[:-2]
        array, count = first.source.description, prod(shape[1:])
        if len(first.table) == 1:
            bands = np.array(array.layer_numbers)[first.table[0]]
        else:
            bands = np.array(chosen if chosen and len(chosen) == count else range(1, count + 1))
        periods = stack.periods.starts.as_text() if stack.periods else []
        if not stack.dates:
            return cls(source, corner, periods, bands, np.indices(shape)[0], [])
        ticks, ranks = np.unique(stack.dates.ticks, return_inverse=True)
        moments = dates.Dates(ticks, stack.dates.calendar)
        return cls(source, corner, periods, bands, ranks.reshape(shape), moments.as_text())


def columns_of(zones: Zones, best: Candidates, layout: Layout, ignores_case: bool) -> Columns:
    """Build the columns of the result table, which has a row for each zone, period and band.

    Where a zone has no valid pixel, the columns that describe its maximum are masked.
    """
    zone, period, band = (index.ravel() for index in np.indices(best.keys.shape))
    columns = {"zone": zones.numbers[zone]}
    key = str.lower if ignores_case else str
    taken = set(_OWN_NAMES)
    for name, values in zones.attributes.items():
        others = {key(other) for other in zones.attributes if other != name} - {key(name)}
        while key(name) in taken or key(name) in others:
            name = f"zone_{name}"
        taken.add(key(name))
        columns[name] = values[zone]
    if layout.periods:
        columns["period"] = np.array(layout.periods)[period]
    if len(layout.bands) > 1:
        columns["band"] = layout.bands[band]

    counts, (height, width) = best.counts.ravel(), layout.source.shape[-2:]
    ranks, cells = np.divmod(np.where(counts > 0, best.keys.ravel(), 0), height * width)
    rows, cols = np.divmod(cells, width)
    found = {"value": best.values.ravel()}
    found |= zip(("row", "col"), layout.corner.counted(rows, cols), strict=True)
    found |= locate(layout.source.grid.georeferencing, rows, cols)
    if layout.times:
        found["time"] = np.array(layout.times)[ranks]
    columns |= {name: np.ma.MaskedArray(values, counts == 0) for name, values in found.items()}
    return columns | {"count": counts}


def shown_values(values: np.ndarray, compared: Source, given: Source, stored: bool) -> np.ndarray:
    """Convert the zones' maxima to physical values, or with `stored` to the file's raw numbers.

    `values` has the bands on its last axis, and was read from `compared`. That is either the input,
    `given`, or a view of the input with its scale and offset applied.
    """
    array = given.description
    scales, offsets = (array.per_layer(name)[: values.shape[-1]] for name in (SCALE, OFFSET))
    if compared.description.is_scaled and not stored:
        return values.astype(float) * scales + offsets
    if compared is not given and stored and not is_complex(given.dtype):
        values = (np.nan_to_num(values, posinf=np.inf, neginf=-np.inf) - offsets) / scales
        return (values if given.dtype.kind == "f" else values.round()).astype(given.dtype)
    return values.astype(np.uint8) if values.dtype == bool else values


def as_structured(columns: Columns) -> np.ndarray:
    filled = {name: _filled(name, column) for name, column in columns.items()}
    table = np.empty(len(columns["zone"]), [(name, cells.dtype) for name, cells in filled.items()])
    for name, cells in filled.items():
        table[name] = cells
    return table


def _filled(name: str, column: np.ndarray) -> np.ndarray:
    """Replace the masked cells of a table column with a blank: NaN, NaT, "" or, for a position, -1.

    If the column's dtype cannot hold a blank, it is widened to float or object. In a column of the
    zones' attributes that becomes objects, the blank is None.
    """
    cells, is_empty, kind = np.asarray(column), np.ma.getmaskarray(column), column.dtype.kind
    if not is_empty.any():
        return cells
    if name in ("row", "col"):
        return np.where(is_empty, -1, cells)
    if kind in "UM":
        # For times, the empty string converts to NaT.
        return np.where(is_empty, np.array("", cells.dtype), cells)
    if kind == "f" or (name == "value" and (abs(cells.astype(float)) < EXACT_IN_FLOAT64).all()):
        return np.where(is_empty, np.nan, cells)
    blank = np.array(np.nan if name == "value" else None, object)
    return np.where(is_empty, blank, cells.astype(object))
