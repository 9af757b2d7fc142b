"""A result as a GeoTIFF or a PNG."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio.shutil

from ...geometry import Plan
from ..reporting import Note
from ..samples import missing
from ..source import Box, Result, Write, has_empty_windows
from . import gdal, geotiff
from .georeferencing import Georeferencing
from .geotiff import Layout
from .metadata import Band, Metadata
from .reading import LARGEST_EXACT_NODATA, RasterSource

_WIDENED = {"bool": "uint8", "float16": "float32", "bfloat16": "float32"}  # GDAL has none of these
_PNG_END = b"IEND\xaeB`\x82"


@contextmanager
def geotiff_writer(path: Path, result: Result, note: Note) -> Iterator[Write]:
    with _writer(path, result, layout_of(result)) as write:
        yield write


@contextmanager
def png_writer(path: Path, result: Result, note: Note) -> Iterator[Write]:
    """GDAL makes a PNG only as a copy. What the format cannot hold goes into a sidecar."""
    layout = layout_of(result)._replace(compressed=False)
    metadata, count = layout.metadata, len(layout.metadata.data_bands)
    if layout.stored_type not in ("uint8", "uint16") or count not in (1, 3):
        raise ValueError(
            f"a PNG holds 1 or 3 bands of uint8 or uint16, and the result has {count} of "
            f"{layout.stored_type}; write a .tif file, or draw a picture with --preview"
        )
    if layout.has_mask and not metadata.alpha and not metadata.palette:
        layout = layout._replace(metadata=metadata.with_alpha(), has_mask=False)
    if layout.nodata is not None and count > 1:
        note(f"in a PNG, a pixel is missing only where all its bands are {layout.nodata}")
    with scratch_folder(path) as folder:
        with _writer(folder / "pixels.tif", result, layout) as write:
            yield write
        copy_to_png(folder / "pixels.tif", path)


def copy_to_png(source: Path, path: Path) -> None:
    with gdal.writing():
        rasterio.shutil.copy(source, path, driver="PNG")
    with open(path, "rb") as file:  # the driver does not check its last write
        file.seek(max(path.stat().st_size - len(_PNG_END), 0))
        if file.read() != _PNG_END:
            raise OSError("its end could not be written; is the disk full?")


@contextmanager
def scratch_folder(draft: Path) -> Iterator[Path]:
    """Room on the output's own disk, which a kill leaves nowhere but in the staging folder."""
    with tempfile.TemporaryDirectory(dir=draft.parent) as folder:
        yield Path(folder)


def band_axis(plan: Plan) -> int | None:
    """Which axis of a result holds its bands, if one does."""
    others = [axis for axis in range(len(plan.shape)) if axis not in plan.axes]
    if len(plan.axes) != 2 or len(others) > 1:
        raise ValueError(
            f"a raster has two pooled axes and at most one of bands, but the result has shape "
            f"{plan.out_shape} and pooled axes {plan.axes}; write a .npy file"
        )
    return others[0] if others else None


def layout_of(result: Result) -> Layout:
    source, plan = result.source, result.plan
    axis = band_axis(plan)
    count = 1 if axis is None else plan.shape[axis]
    shape = tuple(windows.length for windows in plan.windows)
    ground = source.georeferencing if axis in (None, 0) else None
    place = (ground or Georeferencing()).pooled(*plan.windows)
    raster = source if isinstance(source, RasterSource) else None
    compressed = bool(raster and raster.compressed)
    if result.is_coords:
        numbers = raster.band_numbers if raster else range(1, count + 1)
        bands = [Band(f"band {n} {name}") for n in numbers for name in ("row", "column")]
        return Layout(shape, "int32", Metadata(tuple(bands)), place, -1, False, compressed)
    nodata, has_mask = source.nodata, source.masked
    if raster:
        stored_type, metadata, has_mask = raster.stored_type, raster.metadata, raster.has_mask
        if raster.nodata_by_band:  # a GeoTIFF has one value for all its bands
            declared = [value for value in raster.nodata_by_band.values() if value is not None]
            nodata = min(declared) if source.dtype.kind in "iu" else np.nan
    else:
        stored_type = _WIDENED.get(source.dtype.name, source.dtype.name)
        metadata = Metadata((Band(scale=source.scales[0], offset=source.offsets[0]),) * count)
    if source.dtype.kind in "biu":
        if nodata is not None and abs(nodata) >= LARGEST_EXACT_NODATA:
            nodata, has_mask = None, True
        has_mask |= nodata is None and has_empty_windows(plan) and not metadata.alpha
    elif nodata is not None and source.dtype.kind != "c":
        nodata = float(source.dtype.type(nodata))
    return Layout(shape, stored_type, metadata, place, nodata, has_mask, compressed)


@contextmanager
def _writer(path: Path, result: Result, layout: Layout) -> Iterator[Write]:
    with geotiff.create(path, layout) as file:
        yield lambda box, values: file.write(*as_bands(result, layout, box, values))


def as_bands(
    result: Result, layout: Layout, box: Box, values: np.ndarray
) -> tuple[Box, np.ndarray]:
    """A box of a result, as its rows and columns and an array of (bands, rows, columns)."""
    source, plan, axis = result.source, result.plan, band_axis(result.plan)
    area = tuple(box[at + result.is_coords] for at in plan.axes)
    if result.is_coords:
        pairs = values if axis is None else np.moveaxis(values, axis + 1, 0)
        return area, pairs.reshape(-1, *pairs.shape[-2:])
    bands = values[None] if axis is None else np.moveaxis(values, axis, 0)
    if source.nodata is not None and layout.nodata is None:
        return area, np.ma.MaskedArray(bands, missing(bands, source.nodata))
    if source.nodata is None and layout.nodata is not None:
        if np.ma.filled(bands == layout.nodata, False).any():
            raise ValueError(
                f"the bands of {source.name} have different nodata values and a GeoTIFF has one, "
                f"but {layout.nodata} is also data; give --nodata, or pool the bands separately"
            )
        return area, np.ma.filled(bands, layout.nodata)
    return area, bands
