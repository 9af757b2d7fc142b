"""Find the raster that a name means: a file, one array of a product, or a TIFF's pages."""

from __future__ import annotations

import os
import re
from typing import Any

from ...location import refusal
from ...reporting import FileError, Note, failing_to
from ...source import Source
from ..containers.variables import chosen
from . import gdal
from .photos import note_what_a_viewer_would_show
from .reading import RasterSource

_NOT_A_GRID = re.compile("[XY] spacing|Ungridded dataset|At line ")  # from GDAL's XYZ driver


def open_raster(name: str, variable: str | None, note: Note) -> Source:
    path = os.path.abspath(name) if os.path.lexists(name) else name
    with failing_to("read", name), gdal.reading(), _opened(name, path) as dataset:
        parts, has_bands = _parts(dataset, path), bool(dataset.count)
        is_tiff = dataset.driver == "GTiff" and os.path.isfile(path)
        own = dataset.tags(1).get("NETCDF_VARNAME") if has_bands else None
        is_photo = not dataset.crs and dataset.transform.is_identity and os.path.isfile(path)
        if is_photo:
            note_what_a_viewer_would_show(name, dataset.driver, note)
    if is_tiff and (parts or is_photo):  # ImageJ describes only the first of its largest stacks
        from .stacks import open_pages

        return open_pages(name, variable, note, is_paged=bool(parts))
    if has_bands and variable in (None, own):
        if parts:
            note(f"{name} has more parts, which are not read: --variable {', '.join(parts)}")
        return RasterSource(name, path, note)
    if not parts:
        raise FileError(f"{name} has no {'named variables' if variable else 'bands'}")
    ends = {text.rpartition(":")[2].strip('/"'): text for text in parts.values()}
    named = (ends if len(ends) == len(parts) else {}) | parts
    return RasterSource(name, named[chosen(name, variable, list(parts), list(named))], note)


def _opened(name: str, path: str) -> Any:
    if not name.startswith("/vsi") and ":" not in name:
        os.stat(name)  # the system says best what is wrong with a plain path
    try:
        return gdal.open_raster(path)
    except gdal.FAILURES as error:
        if "not recognized as" in str(error):
            raise OSError(refusal(name)) from None
        if _NOT_A_GRID.search(str(error)):
            raise OSError(
                f"GDAL takes it for a list of x, y and z, and finds no grid in it ({error}); "
                "the name of a table has to end in .txt, .csv or .tsv"
            ) from None
        raise


def _parts(dataset: Any, path: str) -> dict[str, str]:
    """GDAL's names for the arrays of a product, each under the fields that tell it apart."""
    listed = [text for key, text in dataset.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
    fields = [[field.strip('/"') for field in text.replace(path, "").split(":")] for text in listed]
    shared = set.intersection(*map(set, fields)) if len(fields) > 1 else set()
    names = [[field for field in own[1:] if field and field not in shared] for own in fields]
    return {":".join(name) or text: text for name, text in zip(names, listed, strict=True)}
