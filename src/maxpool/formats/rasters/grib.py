"""GRIB through GDAL, with what GDAL leaves out or gets wrong: dates, units and some grids."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import rasterio

from ...boxes import Box, Read, box_shape
from ...handles import Handle
from ...labels import grids
from ...labels.coordinates import Coordinate
from ...labels.description import BOUNDS, BOUNDS_DIM, NAME, TAGS, UNITS
from ...labels.georeferencing import Georeferencing
from ...sources.source import Source
from ...storage.location import Location
from ..interface import Opening
from . import gdal
from . import grib_messages as grib
from .grib_messages import Grid
from .reading import in_use, raster_source


def checked_grids(location: Location) -> list[Grid | None]:
    """List each field's grid, if the file is GRIB. A grid without rows and columns is refused."""
    if not grib.is_at_start(location.head()):
        return []
    with location.file.open() as file:
        found = list(grib.grids(file))
    if found and found[0] and not found[0].is_raster:
        raise OSError(
            f"its grid is of the kind '{found[0].kind}', which GDAL cannot read; regrid it to "
            "regular rows and columns, as with cdo setgridtype,regular or cdo remapnn"
        )
    return found


def grib_source(opening: Opening, handle: Handle, fields: Sequence[Grid | None]) -> Source:
    source = raster_source(opening, handle)[0]
    name, note = source.name, opening.note
    array = source.description
    place = array.georeferencing
    if fields and fields[0]:
        place = _corrected(place, fields[0], source.shape[-2:])
        if place.is_empty:
            note(
                f"{name} has no position: its {fields[0].kind} grid is one that GDAL misplaces, "
                "or it contradicts itself"
            )
    elif not fields:
        place = Georeferencing()
        note(f"{name} has no position, since GDAL misplaces some grids; unpack it to have one")
    identities = [grid and grid.identity for grid in fields]
    if len(fields) == array.layer_count and len(set(identities)) > 1:
        is_on_grid = np.array([identity == identities[0] for identity in identities])
        others = ", ".join(map(str, np.flatnonzero(~is_on_grid)[:20] + 1))
        note(
            f"{name} has bands on another grid than the first's, which are left empty ({others}); "
            "split it by grid, as with grib_copy"
        )
        source = source._replace(read=partial(_read_some, source.read, is_on_grid))
    tags = _with_true_units(opening, handle, [each[None] for each in array.per_layer(TAGS)])
    columns: dict[str, Any] = {
        "time": list(map(grib.valid_time, tags)),
        "level": [each.get("GRIB_SHORT_NAME", "") for each in tags],
        "parameter": [each.get("GRIB_ELEMENT", "") for each in tags],
        NAME: np.array(list(map(grib.layer_name, tags)), object),
        UNITS: np.array([grib.unit(each) or "" for each in tags], object),
        TAGS: [{None: each} for each in tags],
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
    """Locate the grid by its corners. The result is empty if they contradict GDAL's steps.

    GDAL spaces Gaussian rows evenly, and starts a grid that is stored westwards in the east.
    """
    if grid.corners is None or place.transform is None:
        return Georeferencing() if grid.runs_west or grid.is_cropped_view else place
    width, _, left, _, height, top = place.transform
    ys, xs = grid.latitudes(shape[0]), grid.longitudes(shape[1])
    if ys is None:
        return Georeferencing()
    steps = [(xs, width)] if grid.is_gaussian else [(xs, width), (ys, height)]
    if not all(np.allclose(np.diff(own[:2]), step, rtol=0.05) for own, step in steps):
        return Georeferencing()  # the increments contradict the corners
    if abs(left + width / 2 + 180) < 1e-9 and xs[0] % 360 < 180 < xs[-1] and not grid.runs_west:
        # GDAL has moved the columns from 180° on to the front, and says the first is at -180°.
        xs = xs + math.ceil((180 - xs[0]) / width) * (xs[1] - xs[0])
    xs = xs - 360 * round((xs[0] - left) / 360)
    is_as_gdal = all(
        np.allclose(own, start + step * (np.arange(len(own)) + 0.5), rtol=0, atol=abs(step) / 1e3)
        for own, start, step in ((xs, left, width), (ys, top, height))
    )
    return place if is_as_gdal else grids.of_centres(place.crs, ys, xs, place.transform)


def _read_some(read: Read, is_wanted: np.ndarray, box: Box) -> np.ndarray:
    cells = np.full(box_shape(box), np.nan)
    for at in np.flatnonzero(is_wanted[box[0]]).tolist():
        cells[at] = read((slice(box[0].start + at, box[0].start + at + 1), *box[1:]))[0]
    return cells


def _with_true_units(
    opening: Opening, handle: Handle, band_tags: Sequence[Mapping[str, str]]
) -> list[dict[str, str]]:
    """Correct the bands' tags. GDAL tags every temperature [C], but converts only some."""
    tags = list(map(dict, band_tags))
    in_celsius = {n: own for n, own in enumerate(tags, 1) if own.get("GRIB_UNIT") == "[C]"}
    converted = set()
    if in_celsius:
        with ThreadPoolExecutor(1) as thread:  # rasterio's options are global on the main thread
            stored = thread.submit(_unconverted, opening.location.name, handle, in_celsius).result()
        for own in in_celsius.values():
            if unit := stored.get(_quantity(own)):
                comment = own.get("GRIB_COMMENT", "").replace("[C]", unit)
                own |= {"GRIB_UNIT": unit, "GRIB_COMMENT": comment}
            else:
                converted.add(own.get("GRIB_ELEMENT", ""))
    if converted:
        opening.note(
            f"GDAL has converted {', '.join(sorted(converted))} in {opening.location.name} from "
            "kelvin to degrees Celsius; GRIB_NORMALIZE_UNITS=NO keeps the unit"
        )
    return tags


def _quantity(tags: Mapping[str, str]) -> tuple[Any, ...]:
    """Fields that are alike in these are converted alike. Only edition 2 has a discipline."""
    return tags.get("GRIB_ELEMENT"), tags.get("GRIB_COMMENT"), tags.get("GRIB_DISCIPLINE")


def _unconverted(
    name: str, handle: Handle, bands: Mapping[int, Mapping[str, str]]
) -> dict[Any, str]:
    """Find the quantities that GDAL leaves in kelvin, by comparing one field of each."""
    found: dict[Any, str] = {}
    with in_use(name, handle) as given, gdal.open_raster(given.name) as stored:
        for number, tags in bands.items():
            if _quantity(tags) not in found and (cells := given.read(number, masked=True)).count():
                with rasterio.Env(GRIB_NORMALIZE_UNITS="NO"):
                    is_same = np.array_equal(stored.read(number), cells.data, equal_nan=True)
                found[_quantity(tags)] = "[K]" if is_same else ""
    return found
