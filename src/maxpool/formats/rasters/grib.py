"""Read GRIB through GDAL, and supply the dates, parameters and grids that GDAL gets wrong."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...handles import Handle
from ...labels import grids
from ...labels.coordinates import Coordinate
from ...labels.description import BOUNDS, BOUNDS_DIM, NAME, NUMBER, TAGS, UNITS
from ...labels.georeferencing import Georeferencing
from ...reporting import ChoiceError, FileError, failing_to
from ...sources.source import Source
from ...storage.location import Location
from ..interface import Opening
from . import grib_messages as grib
from .grib_messages import Grid
from .reading import handle_on, in_use, raster_source


def checked_grids(location: Location) -> list[Grid | None]:
    """List each field's grid, if the file is GRIB. A grid without rows and columns is refused."""
    if not grib.is_at_start(location.head()):
        return []
    with location.file.open() as file:
        found = list(grib.grids(file))
    _check_is_raster(found[0] if found else None)
    return found


def _check_is_raster(grid: Grid | None) -> None:
    if grid and not grid.is_raster:
        raise OSError(
            f"its grid is of the kind '{grid.kind}', which GDAL cannot read; regrid it to "
            "regular rows and columns, as with cdo setgridtype,regular or cdo remapnn"
        )


def _chosen_fields(
    opening: Opening, handle: Handle, fields: Sequence[Grid | None]
) -> dict[int, int]:
    """Choose the GRIB fields to read, and return their indices keyed by `band` number.

    Raises FileError if they are not all on one grid.
    """
    name, wanted = opening.location.name, opening.options.variable
    with in_use(name, handle) as dataset:
        parameters = [dataset.tags(n).get("GRIB_ELEMENT", "") for n in dataset.indexes]
    indices = [at for at, own in enumerate(parameters) if own.lower() == (wanted or own).lower()]
    if not indices:
        raise ChoiceError(f"{name} has no parameter {wanted!r}", list(dict.fromkeys(parameters)))
    chosen = dict(enumerate(indices, 1))

    def by_grid() -> list[list[int]]:
        groups: dict[object, list[int]] = {}
        for number, at in chosen.items():
            grid = fields[at] if len(fields) == len(parameters) else None
            groups.setdefault(grid and grid.identity, []).append(number)
        return list(groups.values())

    if by_grid()[1:] and chosen.keys() >= set(opening.bands):
        chosen = {number: chosen[number] for number in sorted(opening.bands or chosen)}
    if (groups := by_grid())[1:]:
        problem = (
            f"{name} has fields on {len(groups)} grids, such as bands {groups[0][0]} and "
            f"{groups[1][0]}; `band` can name those of one grid"
        )
        names = list(dict.fromkeys(parameters[at] for at in chosen.values()))
        raise ChoiceError(problem, names) if names[1:] else FileError(problem)
    return chosen


def _opened_fields(
    opening: Opening, path: str, handle: Handle, fields: Sequence[Grid | None], indices: list[int]
) -> Source:
    """Open the GRIB fields at `indices` as a source.

    GDAL assumes that every field has the grid of the file's first field. If the wanted fields have
    another grid, GDAL is given only the part of the file from their first GRIB message onwards.
    """
    grid, skipped = fields[indices[0]] if fields[indices[0] :] else None, 0
    if grid and grid.identity != (fields[0] and fields[0].identity):
        starts = [each and each.message_start for each in fields]
        skipped = starts.index(grid.message_start)
        with failing_to("read", opening.location.name):
            _check_is_raster(grid)
            if (first := fields[skipped]) and first.identity != grid.identity:
                raise OSError("one message has fields on two grids; split it, as with grib_copy")
        handle = handle_on(opening, f"/vsisubfile/{grid.message_start},{path}")
    source = raster_source(opening, handle, [at + 1 - skipped for at in indices])[0]
    return source._replace(files=opening.location.files) if skipped else source


def grib_source(
    opening: Opening, path: str, handle: Handle, every: Sequence[Grid | None]
) -> Source:
    chosen = _chosen_fields(opening, handle, every)
    source = _opened_fields(opening, path, handle, every, list(chosen.values()))
    fields = [every[at] for at in chosen.values() if at < len(every)]
    name, note = source.name, opening.note
    array = source.description
    place = array.georeferencing
    if fields and fields[0]:
        place = _corrected(place, fields[0], source.shape[-2:])
        if place.is_empty:
            note(
                f"{name} has no position: either GDAL would locate its {fields[0].kind} grid "
                "wrongly, or the definition of that grid contradicts itself"
            )
    elif not fields:
        place = Georeferencing()
        note(
            f"{name} has no position, since GDAL locates some GRIB grids wrongly and only a plain "
            "file can be checked; unpack it to get its position"
        )
    tags = [each[None] for each in array.per_layer(TAGS)]
    columns: dict[str, Any] = {
        "time": list(map(grib.valid_time, tags)),
        "level": [each.get("GRIB_SHORT_NAME", "") for each in tags],
        "parameter": [each.get("GRIB_ELEMENT", "") for each in tags],
        NAME: np.array(list(map(grib.layer_name, tags)), object),
        UNITS: np.array([grib.unit(each) or "" for each in tags], object),
        NUMBER: list(chosen),
    }
    attrs = {"time": {"standard_name": "time", "units": grib.TIME_UNITS}}
    coords = {
        key: Coordinate.of(array.dims[:-2], np.reshape(values, array.shape[:-2]), attrs.get(key))
        for key, values in columns.items()
        if key != "time" or None not in values
    }
    ends = list(
        map(grib.interval, tags, fields if len(fields) == len(tags) else [None] * len(tags))
    )
    if "time" in coords and any(start != end for start, end in ends):
        bounds = np.reshape(np.array(ends), (*array.shape[:-2], 2))
        coords[BOUNDS] = Coordinate.of((*array.dims[:-2], BOUNDS_DIM), bounds, attrs["time"])
    return source._replace(description=array.with_coords(coords)._replace(georeferencing=place))


def _corrected(place: Georeferencing, grid: Grid, shape: Sequence[int]) -> Georeferencing:
    """Correct GDAL's georeferencing by the GRIB grid's corners. If in doubt, drop it.

    GDAL wrongly spaces Gaussian rows evenly. And for a grid that is stored from east to west, it
    takes the eastern longitude for the western edge.
    """
    if grid.corners is None or place.transform is None:
        return Georeferencing() if grid.runs_west or grid.is_cropped_view else place
    width, _, left, _, height, top = place.transform
    ys, xs = grid.latitudes(shape[0]), grid.longitudes(shape[1])
    if ys is None:
        return Georeferencing()
    steps = [(xs, width)] if grid.is_gaussian else [(xs, width), (ys, height)]
    if not all(np.allclose(np.diff(own[:2]), step, rtol=0.05) for own, step in steps):
        return Georeferencing()  # The grid's increments contradict its corners.
    if abs(left + width / 2 + 180) < 1e-9 and xs[0] % 360 < 180 < xs[-1] and not grid.runs_west:
        # For a grid that crosses 180°, GDAL rotates the columns so that those from 180° eastwards
        # come first, starting at -180°. Shift the longitudes to match that order.
        xs = xs + math.ceil((180 - xs[0]) / width) * (xs[1] - xs[0])
    xs = xs - 360 * round((xs[0] - left) / 360)
    is_as_gdal = all(
        np.allclose(own, start + step * (np.arange(len(own)) + 0.5), rtol=0, atol=abs(step) / 1e3)
        for own, start, step in ((xs, left, width), (ys, top, height))
    )
    return place if is_as_gdal else grids.of_centres(place.crs, ys, xs, place.transform)
