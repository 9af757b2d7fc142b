"""A result as a GeoTIFF or a PNG."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import rasterio.shutil

from ...layers import as_layers
from ...reporting import Note
from ...samples import missing
from ...source import Box, Result, Source, Write
from . import gdal, geotiff
from .geotiff import GeoTiff, Layout
from .profile import is_photo, layout_of, plane_of, position_order

_PNG_END = b"IEND\xaeB`\x82"


@contextmanager
def geotiff_writer(path: Path, result: Result, note: Note) -> Iterator[Write]:
    with _writer(path, result, layout_of(result), note) as write:
        yield write


@contextmanager
def png_writer(path: Path, result: Result, note: Note) -> Iterator[Write]:
    """GDAL makes a PNG only as a copy. What the format cannot hold goes into a sidecar."""
    layout = layout_of(result)._replace(compressed=False)
    metadata, count = layout.metadata, len(layout.metadata.data_bands)
    is_rgba_photo = count == 4 and is_photo(result)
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
        with _writer(folder / "pixels.tif", result, layout, note) as write:
            yield write
        copy_to_png(folder / "pixels.tif", path)
    if metadata.is_plain and layout.placement.is_empty:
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


@contextmanager
def _writer(path: Path, result: Result, layout: Layout, note: Note) -> Iterator[Write]:
    note_if_unplaced(result.source, note)
    with geotiff.create(path, layout) as file:
        yield partial(write_result, file, result)


def note_if_unplaced(source: Source, note: Note) -> None:
    place = source.placement
    if place and (place.centres or place.lon_lat) and place.transform is None:
        note(f"{source.name} is not on an even grid, so only a .nc or .zarr output keeps its place")


def write_result(file: GeoTiff, result: Result, box: Box, values: np.ndarray) -> None:
    """Write pooled values or coordinates, hiding every cell that has no data."""
    if file.layout.has_mask or file.layout.metadata.alpha:
        values = np.ma.MaskedArray(values, missing(values, result.nodata))
    for bands in as_bands(result, file.layout, box, values):
        file.write(*bands)


def as_bands(
    result: Result, layout: Layout, box: Box, values: np.ndarray
) -> Iterator[tuple[Box, np.ndarray]]:
    """A box of a result and its values, as boxes and values of (bands, rows, columns)."""
    shape, plane = result.plan.out_shape, plane_of(result)
    if result.is_coords:  # the last of the layers' axes, so that a band's positions are together
        order = position_order(result)
        values = np.moveaxis(values[[result.plan.axes.index(axis) for axis in order]], 0, -1)
        return as_layers((*shape, len(order)), plane, (*box[1:], box[0]), values)
    return as_layers(shape, plane, box, _with_nodata(result.source, layout.nodata, values))


def _with_nodata(source: Source, nodata: float | None, values: np.ndarray) -> np.ndarray:
    """`values` with the output's `nodata` in their missing cells, or a mask if it has none."""
    is_replaced = source.dtype.kind in "iu" and nodata != source.nodata
    if nodata is not None and (is_replaced or source.storage.masks_differ):
        absent = missing(values, source.nodata)
        if is_replaced and (np.asarray(values)[~absent] == nodata).any():
            raise ValueError(
                f"the bands of {source.name} mark missing data differently, and the one value that "
                f"a GeoTIFF has for it, {nodata}, is also data; take the bands one by one"
            )
        return np.ma.MaskedArray(np.where(absent, nodata, values), absent)
    if nodata is None and source.nodata is not None:
        return np.ma.MaskedArray(values, missing(values, source.nodata))
    return values
