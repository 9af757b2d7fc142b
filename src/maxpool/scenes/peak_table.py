"""Join the peaks of several files into one table, with their positions on the map."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from ..formats.points import Columns
from ..labels import dates, dating
from ..labels.description import LON
from ..peaks.ranking import Peaks, lowest_first
from ..reporting import Note
from ..selection.locating import locate
from ..sources.source import Source
from .arguments import optional_dates
from .peak_layers import Layers

_COLUMNS = (
    *("row", "col", "value", "x", "y", "lon", "lat"),
    *("background", "contrast", "file", "band", "time", "smoothed"),
)


def listing(found: Peaks, layers: Layers, places: Sequence[np.ndarray], about: Columns) -> Columns:
    """Build the table columns for the peaks `found` in one file.

    A file is searched in separate items, each a 2-D layer or a volume of layers. `places` holds
    arrays with an entry for each peak: its item's index in `layers`, its indices along a volume's
    extra axes, its row and its column. `about` holds extra columns with an entry for each item.
    """
    items, *further, rows, cols = places
    values = found.values.astype(np.uint8) if found.values.dtype == bool else found.values
    columns = {"row": rows, "col": cols, "value": values}
    columns |= _located_by_layer(layers.source, layers.table[(items, *further)], rows, cols)
    figures = {name: getattr(found, name) for name in ("background", "contrast", "smoothed")}
    columns |= {name: cells for name, cells in figures.items() if cells is not None}
    columns |= {name: cells[items] for name, cells in about.items()}
    names = [f"axis_{name}" if name in columns else name for name in layers.further.values()]
    return dict(zip(names, further, strict=True)) | columns


def layer_columns(layers: Layers, pattern: str | None, note: Note) -> Columns:
    """Return the `band` column, and the `time` column if known, for the peak table.

    The columns have one entry for each layer, or volume of layers, that is searched separately.
    """
    array, name = layers.source.description, layers.source.name
    columns = {"band": layers.numbers}
    with optional_dates("peaks", pattern, note, are_expected=False):
        dated = dating.dates_of(array, name, pattern, layers.table.ravel())
        has_times = dates.time_name(array, name)
        times = [time.isoformat() for time in dated.as_objects()] if has_times else dated.as_text()
        if not (has_times or pattern):
            note(f"{name} has no time of its own, so it is dated by its name")
        of_items = np.array(times).reshape(len(layers.table), -1)
        # If the search spans the time axis, the layers that are searched together have different
        # times, and the table gets no `time` column.
        if (of_items == of_items[:, :1]).all():
            columns["time"] = of_items[:, 0]
    return columns


def check_on_earth(plane: Source) -> None:
    nowhere = np.empty(0, np.int64)
    if "lon" not in locate(plane.grid_of(0).georeferencing, nowhere, nowhere):
        raise ValueError(
            f"GeoJSON and GeoPackage need longitudes and latitudes, and {plane.name} is not "
            "georeferenced on the Earth; write a .csv file"
        )


def _located_by_layer(
    whole: Source, layers: np.ndarray, rows: np.ndarray, cols: np.ndarray
) -> Columns:
    """Return the map coordinates of the peaks at `rows` and `cols`, as table columns.

    `layers` gives each peak's 2-D layer, since each layer may have its own longitudes and
    latitudes.
    """
    columns = locate(whole.grid_of(0).georeferencing, rows, cols)
    if LON in whole.description.coords and whole.description.coords[LON].dims[2:]:
        for layer in np.unique(layers[layers > 0]).tolist():
            at = layers == layer
            for name, cells in locate(
                whole.grid_of(layer).georeferencing, rows[at], cols[at]
            ).items():
                columns[name][at] = cells
    return columns


def merged(listings: Sequence[Columns], top: int | None) -> np.ndarray:
    """Merge the peak lists of several files into one ranked table of at most `top` rows.

    Among equal peaks, those of an earlier file come first. If the files differ in dtype, the
    `value` column has dtype object, and each value keeps the type of its own file.
    """
    values = [held["value"] for held in listings]
    held_names = dict.fromkeys(name for held in listings for name in held)
    axes = list(takewhile("row".__ne__, held_names))
    names = [*dict.fromkeys([*axes, *(name for name in _COLUMNS if name in held_names)])]
    columns = {
        name: np.concatenate([_column(held, name) for held in listings])
        for name in names
        if name != "value"
    }
    if len({part.dtype for part in values}) == 1:
        columns["value"] = strengths = np.concatenate(values)
    else:  # Python compares integers with floats exactly, and NumPy does not
        columns["value"] = np.fromiter((v for part in values for v in part), object)
        exact = np.fromiter((v for part in values for v in part.tolist()), object)
        strengths = np.unique(exact, return_inverse=True)[1]
    every = Peaks(strengths, np.arange(len(strengths)))
    every = every._replace(smoothed=columns.get("smoothed"), contrast=columns.get("contrast"))
    order = lowest_first(every.sort_key, every.indices, top)
    table = np.empty(len(order), [(name, columns[name].dtype) for name in names])
    for name in names:
        table[name] = columns[name][order]
    return table


def _column(columns: Columns, name: str) -> np.ndarray:
    """Return the column `name`, or empty cells if this file's list lacks it."""
    return columns.get(name, np.full(len(columns["row"]), "" if name == "time" else np.nan))


def with_one_value_type(table: np.ndarray, listings: Sequence[Columns]) -> np.ndarray:
    """Cast the `value` column to the files' common dtype, if that holds every value exactly."""
    values = table["value"]
    if values.dtype != object:
        return table
    common = np.result_type(*{held["value"].dtype for held in listings})
    if values.astype(common).tolist() != [value.item() for value in values]:
        return table
    return table.astype(
        [(n, common if n == "value" else table[n].dtype) for n in table.dtype.names or ()]
    )
