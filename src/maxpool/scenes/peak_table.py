"""Lists of peaks as one table, with their places on the map."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import extras
from ..files.source import Source
from ..peaks.ranking import Peaks, joined, ranked

_COLUMNS = ("row", "col", "value", "x", "y", "lon", "lat", "background", "contrast", "file")

Columns = dict[str, np.ndarray]


class Listing(NamedTuple):
    peaks: Peaks
    columns: Columns


def listing(found: Peaks, plane: Source, file: str | None) -> Listing:
    rows, cols = np.divmod(found.indices, plane.shape[1])
    values = found.values.astype(np.uint8) if found.values.dtype == bool else found.values
    columns = {"row": rows, "col": cols, "value": values} | _located(plane, rows, cols)
    if found.background is not None and found.contrast is not None:
        columns |= {"background": found.background, "contrast": found.contrast}
    if file is not None:
        columns["file"] = np.full(len(values), file)
    return Listing(found, columns)


def check_on_earth(plane: Source) -> None:
    nowhere = np.empty(0, np.int64)
    if "lon" not in _located(plane, nowhere, nowhere):
        raise ValueError(
            f"GeoJSON needs longitudes and latitudes, and {plane.name} is not georeferenced "
            "on the Earth; write a .csv file"
        )


def _located(plane: Source, rows: np.ndarray, cols: np.ndarray) -> Columns:
    if plane.georeferencing is None:
        return {}
    extras.require("rasterio", "placing peaks on the map")
    from ..files.formats.rasters.locating import locate

    return locate(plane.georeferencing, rows, cols)


def merged(listings: Sequence[Listing], top: int | None) -> np.ndarray:
    """One table, in which the earlier file wins a tie.

    Where the files' types differ, each value is an object of its own file's type.
    """
    values = [held["value"] for _, held in listings]
    lists = [peaks for peaks, _ in listings]
    columns = {
        name: np.concatenate(
            [held.get(name, np.full(len(held["row"]), np.nan)) for _, held in listings]
        )
        for name in _COLUMNS
        if name != "value" and any(name in held for _, held in listings)
    }
    if len({part.dtype for part in values}) == 1:
        columns["value"], every = np.concatenate(values), joined(lists)
    else:  # Python compares integers with floats exactly, and NumPy does not
        columns["value"] = np.fromiter((v for part in values for v in part), object)
        exact = np.fromiter((v for part in values for v in part.tolist()), object)
        every = joined(peaks._replace(values=peaks.indices) for peaks in lists)
        every = every._replace(values=np.unique(exact, return_inverse=True)[1])
    order = ranked(every._replace(indices=np.arange(len(every.values))), top).indices
    names = [name for name in _COLUMNS if name in columns]
    table = np.empty(len(order), [(name, columns[name].dtype) for name in names])
    for name in names:
        table[name] = columns[name][order]
    return table


def with_one_value_type(table: np.ndarray, listings: Sequence[Listing]) -> np.ndarray:
    """`table` with the files' common type for its values, if that holds each of them exactly."""
    values = table["value"]
    if values.dtype != object:
        return table
    common = np.result_type(*{held["value"].dtype for _, held in listings})
    if values.astype(common).tolist() != [value.item() for value in values]:
        return table
    return table.astype(
        [(n, common if n == "value" else table[n].dtype) for n in table.dtype.names or ()]
    )
