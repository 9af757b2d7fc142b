"""Write an array as a GeoTIFF or a PNG, and a pyramid of arrays as a Cloud Optimized GeoTIFF."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import rasterio.shutil

from ...boxes import Box
from ...labels import operations
from ...labels.description import ALPHA, Description
from ...labels.layers import as_bands
from ...reporting import Note
from ...sources.samples import missing
from ...storage.location import Location
from ..interface import Write
from . import gdal, geotiff
from .geotiff import Level
from .photos import png_with_orientation
from .profile import Band, Profile, is_photo, profile_of


@contextmanager
def geotiff_writer(path: Path, array: Description, _: Sequence[int], note: Note) -> Iterator[Write]:
    profile = _profile(array, note)
    if "microscopy" in array.encoding:
        from . import microscopy

        if microscopy.can_hold(array, profile):
            with microscopy.create(path, array, profile) as write:
                yield write
            return
        note(f"OME-TIFF cannot hold this result, so {path.name} has bands, and no named axes")
    with geotiff.create(path, [profile]) as (level,):
        yield partial(_write, level, array, False)


@contextmanager
def cog_writer(
    path: Path, arrays: Sequence[Description], _: Sequence[int], note: Note
) -> Iterator[list[Write]]:
    """Create a Cloud Optimized GeoTIFF, and yield a write function for each level.

    The full resolution is copied exactly as stored, even under its mask or partial transparency.
    """
    profile = _profile(arrays[0], note)._replace(compressed=True)
    profiles = [profile._replace(shape=array.plane_shape) for array in arrays]
    with geotiff.create(path, profiles, is_cog=True) as levels:
        pairs = zip(levels, arrays, strict=True)
        yield [partial(_write, level, array, level is levels[0]) for level, array in pairs]


@contextmanager
def png_writer(path: Path, array: Description, _: Sequence[int], note: Note) -> Iterator[Write]:
    """Yield a function that writes a temporary GeoTIFF, which GDAL then copies to a PNG.

    Metadata that PNG cannot hold goes into a sidecar.
    """
    profile = _profile(array, note)._replace(compressed=False)
    count = len(profile.bands)
    is_rgba_photo = count == 4 and is_photo(array)
    is_rgba_photo |= count in (2, 4) and "last_band_was_alpha" in array.encoding
    if profile.stored_type not in ("uint8", "uint16") or not (count in (1, 3) or is_rgba_photo):
        raise ValueError(
            f"a PNG holds 1 or 3 bands of uint8 or uint16, and the result has {count} of "
            f"{profile.stored_type}; write a .tif file, or draw a picture with `preview`"
        )
    if profile.alpha or (profile.has_mask and not (profile.palette or is_rgba_photo)):
        # In a PNG, alpha is the last band.
        profile = profile._replace(alpha=count + 1, has_mask=False)
    with ExitStack() as stack:
        # `path` lies in the folder where the output is prepared before it is moved into place. Put
        # the temporary GeoTIFF there too, so that a killed process leaves no files anywhere else.
        pixels = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=path.parent)), "p.tif")
        with geotiff.create(pixels, [profile]) as (level,):
            yield partial(_write, level, array, False)
        copied = Location.parse(str(pixels)).utf8_path(stack)
        if profile.nodata is not None and count > 1:
            _check_whole_pixels(copied, count, profile.nodata)
        with gdal.in_memory() as (name, written):
            rasterio.shutil.copy(copied, name, driver="PNG")
    is_plain = all(band == Band(colour=band.colour) for band in profile.bands)
    is_plain &= profile.nodata is None or not is_rgba_photo  # PNG with alpha has no nodata.
    if is_plain and not profile.tags and profile.georeferencing.is_empty:
        written.pop(".aux.xml", None)
    written[""] = png_with_orientation(written[""], profile.orientation)
    for ending, content in written.items():
        Path(f"{path}{ending}").write_bytes(content)


def _check_whole_pixels(path: str, count: int, nodata: float) -> None:
    """Refuse a raster in which a pixel is `nodata` in some of the first `count` bands, but not all.

    A PNG has one transparent colour, so it can mark only whole pixels as missing.
    """
    with gdal.checked(), gdal.open_raster(path) as dataset:
        for _, window in dataset.block_windows():
            is_missing = dataset.read(window=window)[:count] == int(nodata)
            if (is_missing != is_missing[0]).any():
                raise ValueError(
                    "a PNG can mark only whole pixels as missing, and the result has pixels that "
                    "are missing in some bands but not in others; write a .tif file, or draw a "
                    "picture with `preview`"
                )


def is_upside_down(array: Description) -> bool:
    """Return True if a picture of the array needs its rows reversed, so that north is up."""
    return bool(array.encoding.get("north_up") and array.georeferencing.runs_north)


def _profile(array: Description, note: Note) -> Profile:
    place = array.georeferencing
    if array.is_georeferenced and not (place.transform or place.gcps or place.rpcs):
        note("the input is not on an even grid, so only a .nc or .zarr output keeps its position")
    return profile_of(north_up(array))


def north_up(array: Description) -> Description:
    if not is_upside_down(array):
        return array
    height, width = array.plane_shape
    return operations.cropped(array, range(height)[::-1], range(width))


def _write(level: Level, array: Description, is_copy: bool, box: Box, values: np.ndarray) -> None:
    if (level.profile.has_mask or level.profile.alpha) and not is_copy:
        values = np.ma.MaskedArray(values, missing(values, array.nodata))
    read_alpha = array.coords[ALPHA].read if is_copy and ALPHA in array.coords else None
    for (bands, rows, cols), cells in as_bands(array, box, values):
        if is_upside_down(array):
            height = level.profile.shape[0]
            rows, cells = slice(height - rows.stop, height - rows.start), cells[:, ::-1]
        level.write((bands, rows, cols), cells, read_alpha)
