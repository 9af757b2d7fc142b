"""Lists of peaks as one table, with their places on the map."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..labels import dates, dating
from ..labels.description import LON
from ..labels.georeferencing import Georeferencing
from ..labels.layers import band_indices
from ..labels.named_dates import NoDateError
from ..peaks.ranking import Peaks, joined, ranked
from ..reporting import Note
from ..selection.locating import locate
from ..sources.source import Source

_COLUMNS = "row col value x y lon lat background contrast file band time".split()  # noqa: SIM905

Columns = dict[str, np.ndarray]


class Listing(NamedTuple):
    peaks: Peaks
    columns: Columns


def listing(found: Peaks, whole: Source, places: Sequence[np.ndarray], about: Columns) -> Listing:
    """`places` are layers, rows and columns of `whole`. `about` has a cell for each layer."""
    layers, rows, cols = places
    values = found.values.astype(np.uint8) if found.values.dtype == bool else found.values
    columns = {"row": rows, "col": cols, "value": values} | _located_by_layer(
        whole, layers, rows, cols
    )
    if found.background is not None and found.contrast is not None:
        columns |= {"background": found.background, "contrast": found.contrast}
    return Listing(found, columns | {name: cells[layers] for name, cells in about.items()})


def layer_columns(whole: Source, layers: Source, pattern: str | None, note: Note) -> Columns:
    """Return the `band` of each of these `layers`, and its `time` if that is known."""
    array = whole.description
    columns = {"band": np.array(layers.description.layer_numbers, np.int64)}
    indices = np.array(band_indices(array, columns["band"].tolist(), whole.name))
    try:
        dated = dating.dates_of(array, whole.name, pattern, indices)
    except ValueError as error:
        if not isinstance(error, NoDateError):
            note(f"the peaks have no time: {error}")
        return columns
    has_times = dates.time_name(array, whole.name)
    times = [moment.isoformat() for moment in dated.as_objects()] if has_times else dated.as_text()
    if not (has_times or pattern):
        note(f"{layers.name} is dated {times[0]} by its name")
    return columns | {"time": np.array(times)}


def check_on_earth(plane: Source) -> None:
    nowhere = np.empty(0, np.int64)
    if "lon" not in _located(plane.grid_of(0).georeferencing, nowhere, nowhere):
        raise ValueError(
            f"GeoJSON needs longitudes and latitudes, and {plane.name} is not georeferenced "
            "on the Earth; write a .csv file"
        )


def _located_by_layer(
    whole: Source, layers: np.ndarray, rows: np.ndarray, cols: np.ndarray
) -> Columns:
    """Locate the peaks. Each layer may have its own arrays of longitude and latitude."""
    columns = _located(whole.grid_of(0).georeferencing, rows, cols)
    if LON in whole.description.coords and whole.description.coords[LON].dims[2:]:
        for layer in np.unique(layers[layers > 0]).tolist():
            at = layers == layer
            for name, cells in _located(
                whole.grid_of(layer).georeferencing, rows[at], cols[at]
            ).items():
                columns[name][at] = cells
    return columns


def _located(place: Georeferencing, rows: np.ndarray, cols: np.ndarray) -> Columns:
    if place.is_empty:
        return {}
    return locate(place, rows, cols)


def merged(listings: Sequence[Listing], top: int | None) -> np.ndarray:
    """One table, in which the earlier file wins a tie.

    Where the files' types differ, each value is an object of its own file's type.
    """
    values = [held["value"] for _, held in listings]
    lists = [peaks for peaks, _ in listings]
    columns = {
        name: np.concatenate([_column(held, name) for _, held in listings])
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


def _column(columns: Columns, name: str) -> np.ndarray:
    """Empty cells for a file that lacks it."""
    return columns.get(name, np.full(len(columns["row"]), "" if name == "time" else np.nan))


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
