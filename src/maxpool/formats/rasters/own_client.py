"""URLs that GDAL fetches by itself: `/vsi` names, and all of them without the `cloud` extra."""

from __future__ import annotations

import re
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import rasterio.shutil

from ...reporting import Note, failing_to
from ...storage.location import Location
from . import gdal

_OTHER_READERS = ("netCDF", "HDF5", "HDF5Image", "GRIB")


def copied_if_need_be(location: Location, cleanup: ExitStack, note: Note) -> Location:
    """Where a local file would be read by more than GDAL, GDAL makes one."""
    is_plain = True
    with suppress(OSError), gdal.checked(), gdal.open_raster(location.path) as dataset:
        described = re.search("^ImageJ|<OME", dataset.tags().get("TIFFTAG_IMAGEDESCRIPTION", ""))
        is_stack = dataset.driver == "GTiff" and (dataset.subdatasets or described)
        is_plain, path = not (is_stack or dataset.driver in _OTHER_READERS), dataset.files[0]
    if is_plain:  # or it does not open, which its reader will explain
        return location
    folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="maxpool-"))
    copy = str(Path(folder, location.file_name))
    with failing_to("read", location.name), gdal.checked():
        rasterio.shutil.copyfiles(path, copy)
    note(f"{location.name} is not read in parts, so all of it is copied to this disk")
    return location._replace(path=copy, kind="local", archive=location.name)
