"""Find the raster that a name means: a file, one array of a product, or a TIFF's pages."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...reporting import FileError, failing_to
from ...sources.source import Source
from ...storage.location import Location
from ..containers.variables import chosen
from ..interface import Opening
from ..signatures import refusal
from . import gdal, grib
from .names import gdal_path
from .pages import companion_files
from .photos import note_what_a_viewer_would_show
from .reading import handle_on, raster_source

_NOT_A_GRID = re.compile("[XY] spacing|Ungridded dataset|At line ")  # from GDAL's XYZ driver


def open_raster(opening: Opening) -> Source:
    location, variable, note = opening.location, opening.options.variable, opening.note
    name = location.name
    with failing_to("read", name), gdal.checked(), _explained(location):
        if location.kind == "file" and location.file.path:
            os.stat(location.path)  # the system says best what is wrong with a plain path
        fields = grib.checked_grids(location)
        path = gdal_path(opening)
        handle = handle_on(opening, path)
        with handle.use() as dataset:
            parts, has_bands = _parts(dataset, path), bool(dataset.count)
            is_grib = dataset.driver == "GRIB"
            is_tiff = dataset.driver == "GTiff" and location.is_file
            own = dataset.tags(1).get("NETCDF_VARNAME") if has_bands else None
            is_photo = not dataset.crs and dataset.transform.is_identity and location.is_file
            if is_photo:
                note_what_a_viewer_would_show(location, dataset.driver, note)
            description = dataset.tags().get("TIFFTAG_IMAGEDESCRIPTION", "")
    if not location.file.path and (companions := companion_files(location.file, description)):
        copy = location.local_copy(opening.cleanup, note, companions)  # tifffile opens them by path
        return open_raster(opening._replace(location=copy))
    if is_grib and variable is None:
        return grib.grib_source(opening, handle, fields)
    if is_tiff and (parts or is_photo):  # ImageJ describes only the first of its largest stacks
        from .stacks import open_pages

        return open_pages(opening, path, handle, is_paged=bool(parts))
    if has_bands and variable in (None, own):
        if parts:
            note(f"{name} has more parts, which are not read: `variable` {', '.join(parts)}")
        return raster_source(opening, handle)[0]
    if not parts:
        raise FileError(f"{name} has no {'named variables' if variable else 'bands'}")
    ends = {text.rpartition(":")[2].strip('/"'): text for text in parts.values()}
    named = (ends if len(ends) == len(parts) else {}) | parts
    part = named[chosen(name, variable, list(parts), list(named))]
    return raster_source(opening, handle_on(opening, part))[0]


@contextmanager
def _explained(location: Location) -> Iterator[None]:
    """Say in plain words why GDAL cannot open a file."""
    try:
        yield
    except gdal.FAILURES as error:
        if "not recognized as" in str(error):
            raise OSError(refusal(location)) from None
        if _NOT_A_GRID.search(str(error)):
            raise OSError(
                f"GDAL takes it for a list of x, y and z, and finds no grid in it ({error}); "
                "the name of a table has to end in .txt, .csv or .tsv"
            ) from None
        raise


def _parts(dataset: Any, path: str) -> dict[str, str]:
    """Return GDAL's names for the arrays of a product, each under the fields that tell it apart."""
    listed = [text for key, text in dataset.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
    fields = [[field.strip('/"') for field in text.replace(path, "").split(":")] for text in listed]
    shared = set.intersection(*map(set, fields)) if len(fields) > 1 else set()
    names = [[field for field in own[1:] if field and field not in shared] for own in fields]
    return {":".join(name) or text: text for name, text in zip(names, listed, strict=True)}
