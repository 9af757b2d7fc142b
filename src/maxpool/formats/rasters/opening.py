"""Find the raster that a name means: a file, one array of a product, or a TIFF's pages."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from ...handles import Handle
from ...reporting import FileError, failing_to, ignore
from ...sources.source import Source
from ...storage.location import Location
from ..containers.variables import chosen
from ..interface import Opening
from ..options import ReadOptions
from ..signatures import refusal
from . import gdal, grib
from .completeness import check_one_item
from .names import gdal_path
from .pages import companion_files
from .photos import orientation_of
from .reading import handle_on, in_use, raster_source
from .tags import with_tags_applied

# These phrases occur in the errors of GDAL's XYZ driver.
_NOT_A_GRID = re.compile("[XY] spacing|Ungridded dataset|At line ")
# For a file with several images, these GDAL drivers expose only the first image as bands, and the
# rest as subdatasets. With other drivers the bands are the main data, and subdatasets are extras.
_DRIVERS_OF_SEVERAL_IMAGES = ("GTiff", "NITF", "PDS4", "HEIF", "AVIF", "PDF")


def open_raster(opening: Opening) -> Source:
    source, orientation = _opened(opening)
    array = source.description
    if orientation:
        array = array._replace(encoding={**array.encoding, "orientation": orientation})
    return with_tags_applied(source._replace(description=array), opening)


def _opened(opening: Opening) -> tuple[Source, int | None]:
    """Open a raster file, and return its array and its EXIF orientation, if it has one."""
    location, note = opening.location, opening.note
    name = location.name
    with failing_to("read", name), gdal.checked(), _explained(location):
        if location.kind == "file" and location.file.path:
            os.stat(location.path)  # For a plain path, the system's error is clearer than GDAL's.
        fields = grib.checked_grids(location)
        path = gdal_path(opening)
        handle = handle_on(opening, path)
        with handle.use() as dataset:
            check_one_item(dataset)
            driver, has_parts = dataset.driver, bool(_parts(dataset, path))
            is_photo = not dataset.crs and dataset.transform.is_identity and location.is_file
            orientation = orientation_of(location, dataset) if is_photo else None
            description = dataset.tags().get("TIFFTAG_IMAGEDESCRIPTION", "")
    if not location.file.path and (companions := companion_files(location.file, description)):
        # An OME-TIFF may keep some of its images in other files. tifffile can open those only on a
        # local disk, so download them all.
        copy = location.local_copy(opening.cleanup, note, companions)
        return _opened(opening._replace(location=copy))
    if driver == "GRIB":
        return grib.grib_source(opening, path, handle, fields), None
    # A TIFF with one page may still hold a stack of images, because ImageJ lists only the first
    # image of a very large stack. So a TIFF without georeferencing is checked too.
    if driver == "GTiff" and location.is_file and (has_parts or is_photo):
        from .stacks import open_pages

        return open_pages(opening, path, handle, is_paged=has_parts), orientation
    if driver.startswith("HDF5") and location.kind == "gdal":
        raise FileError(
            f"{name} is HDF5, whose scale and missing values GDAL would ignore; unpack it, and "
            "give the name of the plain file"
        )
    return _chosen_part(opening, path, handle), orientation


def _chosen_part(opening: Opening, path: str, handle: Handle) -> Source:
    name, variable = opening.location.name, opening.options.variable
    with in_use(name, handle) as dataset:
        parts, has_bands = _parts(dataset, path), bool(dataset.count)
        own = dataset.tags(1).get("NETCDF_VARNAME") if has_bands else None
        is_one_of_many = len(parts) > 1 and dataset.driver in _DRIVERS_OF_SEVERAL_IMAGES
    if has_bands and variable in (None, own) and not is_one_of_many:
        if parts:
            opening.note(f"{name} also offers other arrays: `variable` {', '.join(parts)}")
        return raster_source(opening, handle)[0]
    if not parts:
        raise FileError(f"{name} has no {'named variables' if variable else 'bands'}")
    ends = {text.rpartition(":")[2].strip('/"'): text for text in parts.values()}
    named = (ends if len(ends) == len(parts) else {}) | parts
    part = named[chosen(name, variable, list(parts), list(named))]
    return raster_source(opening, handle_on(opening, part))[0]


def is_raster(location: Location) -> bool:
    """Return True if GDAL reads this text file as a raster, as it does a list of x, y and z."""
    with suppress(OSError), ExitStack() as cleanup, gdal.checked():
        gdal.open_raster(gdal_path(Opening(location, ignore, cleanup, ReadOptions()))).close()
        return True
    return False


@contextmanager
def _explained(location: Location) -> Iterator[None]:
    """Say in plain words why GDAL cannot open a file."""
    try:
        yield
    except gdal.FAILURES as error:
        # On Windows, GDAL reports a folder that is in none of its formats as a forbidden file.
        is_folder = "Permission denied" in str(error) and os.path.isdir(location.file.path or "")
        if is_folder or "not recognized as" in str(error):
            raise OSError(refusal(location)) from None
        if _NOT_A_GRID.search(str(error)):
            raise OSError(
                f"GDAL takes it for a list of x, y and z, and finds no grid in it ({error}); "
                "the name of a table has to end in .txt, .csv or .tsv"
            ) from None
        raise


def _parts(dataset: Any, path: str) -> dict[str, str]:
    """Map a short name for each subdataset of a product to GDAL's full name for it."""
    listed = [text for key, text in dataset.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
    fields = [[field.strip('/"') for field in text.replace(path, "").split(":")] for text in listed]
    shared = set.intersection(*map(set, fields)) if len(fields) > 1 else set()
    names = [[field for field in own[1:] if field and field not in shared] for own in fields]
    return {":".join(name) or text: text for name, text in zip(names, listed, strict=True)}
