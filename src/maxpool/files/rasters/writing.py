"""A result as a GeoTIFF or a PNG."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import rasterio.shutil

from ... import dtypes
from ...geometry import Plan
from ..reporting import Note
from ..samples import missing
from ..source import Box, Result, Source, Write, has_empty_windows
from . import gdal, geotiff
from .georeferencing import Georeferencing
from .geotiff import GeoTiff, Layout
from .metadata import RGB, Band, Metadata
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
    is_rgba_photo = count == 4 and band_axis(result.plan) == 2
    if layout.stored_type not in ("uint8", "uint16") or not (count in (1, 3) or is_rgba_photo):
        raise ValueError(
            f"a PNG holds 1 or 3 bands of uint8 or uint16, and the result has {count} of "
            f"{layout.stored_type}; write a .tif file, or draw a picture with --preview"
        )
    if layout.has_mask and not (metadata.alpha or metadata.palette or is_rgba_photo):
        layout = layout._replace(metadata=metadata.with_alpha(), has_mask=False)
    if layout.nodata is not None and count > 1:
        note(f"in a PNG, a pixel is missing only where all its bands are {layout.nodata}")
    with scratch_folder(path) as folder:
        with _writer(folder / "pixels.tif", result, layout) as write:
            yield write
        copy_to_png(folder / "pixels.tif", path)
    if metadata.is_plain and layout.georeferencing.is_empty:
        Path(f"{path}.aux.xml").unlink(missing_ok=True)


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
    if raster:
        stored_type, metadata = raster.stored_type, raster.metadata
    else:
        stored_type = _WIDENED.get(source.dtype.name, source.dtype.name)
        band = Band(scale=source.scales[0], offset=source.offsets[0])
        metadata = Metadata((band,) * count)
        if axis == 2 and count == len(RGB):
            metadata = Metadata(tuple(band._replace(colour=colour) for colour in RGB))
    nodata, has_mask = _validity(source)
    is_exposed = nodata is None and source.dtype.kind in "biu" and not metadata.alpha
    has_mask |= is_exposed and has_empty_windows(plan)
    return Layout(shape, stored_type, metadata, place, nodata, has_mask, compressed)


def _validity(source: Source) -> tuple[float | None, bool]:
    """The output's nodata value, and whether it has a mask. Its bands have to share both."""
    nodata, dtype = source.nodata, source.dtype
    is_integer = dtype.kind in "biu"
    if nodata is not None and dtypes.is_float(dtype):
        nodata = float(dtypes.scalar_of(dtype, "nodata", nodata))
    if nodata is not None and is_integer and abs(nodata) >= LARGEST_EXACT_NODATA:
        # Like a mask that differs from band to band, it needs another value in its place.
        has_one_band = len(source.shape) == 2
        return (None, True) if has_one_band else (_spare_value(dtype), False)
    if not isinstance(source, RasterSource):
        return nodata, source.masked
    if nodata is None and _differs_by_band(source):
        declared = [value for value in source.nodata_by_band.values() if value is not None]
        nodata = min(declared) if declared and is_integer else _spare_value(dtype)
    return nodata, source.has_mask and source.mask_is_shared


def _differs_by_band(source: Source) -> bool:
    if not isinstance(source, RasterSource):
        return False
    return bool(source.nodata_by_band or (source.has_mask and not source.mask_is_shared))


def _spare_value(dtype: np.dtype) -> float:
    """The value least likely to be a maximum."""
    return (
        max(int(dtypes.lowest(dtype)), 1 - LARGEST_EXACT_NODATA) if dtype.kind in "iu" else np.nan
    )


@contextmanager
def _writer(path: Path, result: Result, layout: Layout) -> Iterator[Write]:
    with geotiff.create(path, layout) as file:
        yield partial(write_result, file, result)


def write_result(file: GeoTiff, result: Result, box: Box, values: np.ndarray) -> None:
    """Write pooled values or coordinates, hiding every cell that has no data."""
    if file.layout.has_mask or file.layout.metadata.alpha:
        values = np.ma.MaskedArray(values, missing(values, result.nodata))
    file.write(*as_bands(result, file.layout, box, values))


def as_bands(
    result: Result, layout: Layout, box: Box, values: np.ndarray
) -> tuple[Box, np.ndarray]:
    """A box of a result and its values, both as (bands, rows, columns)."""
    source, axis = result.source, band_axis(result.plan)
    box = box[result.is_coords :]
    area, bands = (box[at] for at in result.plan.axes), slice(0, 1) if axis is None else box[axis]
    if result.is_coords:
        pairs = values if axis is None else np.moveaxis(values, axis + 1, 0)
        return (slice(2 * bands.start, 2 * bands.stop), *area), pairs.reshape(-1, *pairs.shape[-2:])
    values = values[None] if axis is None else np.moveaxis(values, axis, 0)
    is_replaced = source.dtype.kind in "iu" and layout.nodata != source.nodata
    if layout.nodata is not None and (is_replaced or _differs_by_band(source)):
        absent = missing(values, source.nodata)
        if is_replaced and (np.asarray(values)[~absent] == layout.nodata).any():
            raise ValueError(
                f"the bands of {source.name} mark missing data differently, and the one value that "
                f"a GeoTIFF has for it, {layout.nodata}, is also data; take the bands one by one"
            )
        values = np.ma.MaskedArray(np.where(absent, layout.nodata, values), absent)
    elif layout.nodata is None and source.nodata is not None:
        values = np.ma.MaskedArray(values, missing(values, source.nodata))
    return (bands, *area), values
