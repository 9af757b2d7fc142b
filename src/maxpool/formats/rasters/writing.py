"""A result as a GeoTIFF or a PNG, and a pyramid of them as a Cloud Optimized GeoTIFF."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import rasterio.shutil

from ...boxes import Box
from ...labels.layers import as_layers
from ...reporting import Note
from ...sources.samples import missing
from ...sources.source import Result, Source, Write
from ...storage.location import Location
from . import gdal, geotiff
from .geotiff import Level
from .profile import is_photo, plane_of, position_order, profile_of


@contextmanager
def geotiff_writer(path: Path, result: Result, _: Sequence[int], note: Note) -> Iterator[Write]:
    profile = profile_of(result)
    _note_if_uneven(result.source, note)
    if result.source.microscopy and not result.is_coords:
        from . import microscopy

        if microscopy.can_hold(result, profile):
            with microscopy.create(path, result, profile) as write:
                yield write
            return
        note(f"OME-TIFF cannot hold this result, so {path.name} has bands, and no named axes")
    with geotiff.create(path, [profile]) as (level,):
        yield partial(_write, level, result)


@contextmanager
def cog_writer(
    path: Path, results: Sequence[Result], _: Sequence[int], note: Note
) -> Iterator[list[Write]]:
    """The first result is copied as it is stored, also where it is hidden or half transparent."""
    full = results[0]
    profile = profile_of(full)._replace(compressed=True)
    _note_if_uneven(full.source, note)
    shapes = [tuple(result.shape[axis] for axis in plane_of(full)) for result in results]
    with geotiff.create(path, [profile._replace(shape=s) for s in shapes], is_cog=True) as levels:

        def copy(box: Box, values: np.ndarray) -> None:
            for layers in as_layers(full.shape, plane_of(full), box, values):
                levels[0].write(*layers, full.source.read_alpha)

        yield [copy, *map(partial, [_write] * len(levels), levels[1:], results[1:])]


@contextmanager
def png_writer(path: Path, result: Result, _: Sequence[int], note: Note) -> Iterator[Write]:
    """GDAL makes a PNG only as a copy. What the format cannot hold goes into a sidecar."""
    profile = profile_of(result)._replace(compressed=False)
    metadata, count = profile.metadata, len(profile.metadata.data_bands)
    is_rgba_photo = count == 4 and is_photo(result)
    if profile.stored_type not in ("uint8", "uint16") or not (count in (1, 3) or is_rgba_photo):
        raise ValueError(
            f"a PNG holds 1 or 3 bands of uint8 or uint16, and the result has {count} of "
            f"{profile.stored_type}; write a .tif file, or draw a picture with --preview"
        )
    if metadata.alpha:  # a PNG has it last
        last = metadata.bands[metadata.alpha - 1]
        profile = profile._replace(metadata=metadata._replace(bands=(*metadata.layers, last)))
    if profile.has_mask and not (metadata.alpha or metadata.palette or is_rgba_photo):
        profile = profile._replace(metadata=metadata.with_alpha(), has_mask=False)
    if profile.nodata is not None and count > 1:
        note(f"in a PNG, a pixel is missing only where all its bands are {profile.nodata}")
    _note_if_uneven(result.source, note)
    with ExitStack() as stack:
        # On the output's own disk, so that a kill leaves it nowhere but in the staging folder.
        pixels = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=path.parent)), "p.tif")
        with geotiff.create(pixels, [profile]) as (level,):
            yield partial(_write, level, result)
        with gdal.in_memory() as (name, written):
            copied = Location.parse(str(pixels)).utf8_path(stack)
            rasterio.shutil.copy(copied, name, driver="PNG")
    if metadata.is_plain and profile.georeferencing.is_empty:
        written.pop(".aux.xml", None)
    for ending, content in written.items():
        Path(f"{path}{ending}").write_bytes(content)


def _note_if_uneven(source: Source, note: Note) -> None:
    place = source.georeferencing
    if place and (place.centres or place.lon_lat) and place.transform is None:
        note(f"{source.name} is not on an even grid, so only a .nc or .zarr output keeps its place")


def _write(level: Level, result: Result, box: Box, values: np.ndarray) -> None:
    shape, plane = result.plan.out_shape, plane_of(result)
    if result.is_coords:  # the last of the layers' axes, so that a band's positions are together
        order = position_order(result)
        values = np.moveaxis(values[[result.plan.axes.index(axis) for axis in order]], 0, -1)
        shape, box = (*shape, len(order)), (*box[1:], box[0])
    elif level.profile.has_mask or level.profile.metadata.alpha:
        values = np.ma.MaskedArray(values, missing(values, result.nodata))
    for layers in as_layers(shape, plane, box, values):
        level.write(*layers)
