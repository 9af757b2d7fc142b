"""Write a GeoTIFF from boxes of any shape, with nodata, a mask or alpha."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ....conventions.georeferencing import Georeferencing
from ....geometry import ceil_div
from ...atomic import check_room
from ...metadata import Metadata
from ...source import MOST_COLOUR_CHANNELS, Box, box_shape
from . import gdal
from .metadata import write_metadata, write_placement

BLOCK = 256
_TILE_STEP = 16  # TIFF wants a tile's sides to be multiples of it
_FEW_TILES = 4  # along a side; with more, the unused part of the last one is a small share
_LONGEST_SIDE = 2**31 - 1
_MOST_BANDS = 65535
# Store every block that is written, since not all readers take sparse files, but no others: GDAL
# would fill them in as it closes, however large the file of a failed run.
_WRITTEN_BLOCKS_ONLY = {"sparse_ok": True, "@write_empty_tiles_synchronously": True}


class Layout(NamedTuple):
    """Everything about an output raster but its pixels."""

    shape: tuple[int, ...]  # rows and columns
    stored_type: str  # rasterio's name for it
    metadata: Metadata
    placement: Georeferencing
    nodata: float | None = None
    has_mask: bool = False
    compressed: bool = False

    @property
    def dtype(self) -> np.dtype:
        return gdal.numpy_type(self.stored_type)

    @property
    def block(self) -> tuple[int, ...]:
        """Every band stores whole tiles, so a small raster gets ones that just cover it."""
        height, width = self.shape
        if not self.is_tiled:
            return min(max(BLOCK * BLOCK // width, 1), height), width
        return _tile_side(height), _tile_side(width)

    @property
    def is_tiled(self) -> bool:
        """The smallest tile would be mostly empty in what is very thin, so that has strips."""
        return min(self.shape) >= _TILE_STEP


def _tile_side(size: int) -> int:
    count = ceil_div(size, BLOCK)
    return BLOCK if count > _FEW_TILES else ceil_div(size, count * _TILE_STEP) * _TILE_STEP


class GeoTiff:
    """Takes boxes of (data bands, rows, columns). A pixel shows if any of its bands does."""

    def __init__(self, dataset: Any, layout: Layout) -> None:
        self._dataset, self.layout = dataset, layout
        self._numbers = layout.metadata.data_bands
        self._bands: dict[int, _Blocks] = defaultdict(partial(_Blocks, layout))
        self._mask = _Blocks(layout, len(self._numbers))
        self._alpha = _Blocks(layout, len(self._numbers))

    def write(self, box: Box, values: np.ndarray, alpha: np.ndarray | None = None) -> None:
        """`alpha`, by default, is opaque where `values` are not masked."""
        layout, dataset, numbers, area = self.layout, self._dataset, self._numbers[box[0]], box[1:]
        ready = [
            partial(dataset.write, block, numbers, window)
            for window, block in self._bands[numbers[0]].add(area, np.asarray(values, layout.dtype))
        ]
        if layout.has_mask or layout.metadata.alpha:
            shown = np.logical_or.reduce(~np.ma.getmaskarray(values))
        if layout.metadata.alpha:
            opaque = {"uint16": 65535, "int8": 127}.get(layout.stored_type, 255)
            alpha = shown * layout.dtype.type(opaque) if alpha is None else alpha
            for window, block in self._alpha.add(area, alpha, len(numbers)):
                ready.append(partial(dataset.write, block, layout.metadata.alpha, window))
        if layout.has_mask:
            for window, block in self._mask.add(area, shown, len(numbers)):
                # First, for GDAL 3.12 crashes if it adds a mask after pixels that found no room.
                ready.insert(0, partial(dataset.write_mask, block, window))
        if ready:
            with gdal.writing():
                for write in ready:
                    write()


class _Blocks:
    """Gathers boxes into whole blocks: GDAL would compress and store a partial one many times.

    With several `layers`, each pixel is given that often, and the largest value is kept.
    """

    def __init__(self, layout: Layout, layers: int = 1) -> None:
        self._shape, self._block, self._layers = layout.shape, layout.block, layers
        # By its corner: a block so far, and how many of its pixels are still to come.
        self._unfinished: dict[tuple[int, ...], tuple[np.ndarray, int]] = {}

    def add(
        self, area: Box, cells: np.ndarray, layers: int = 1
    ) -> Iterator[tuple[Any, np.ndarray]]:
        """The blocks that these cells complete, each with its window."""
        for block in itertools.product(*map(_blocks_meeting, area, self._shape, self._block)):
            pairs = zip(area, block, strict=True)
            part = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)
            corner, shape = tuple(side.start for side in block), box_shape(block)
            whole, due = self._unfinished.pop(corner, None) or (
                np.zeros((*cells.shape[:-2], *shape), cells.dtype),
                prod(shape) * self._layers,
            )
            new, place = cells[_inside(part, area)], _inside(part, block)
            whole[place] = new if self._layers == 1 else np.maximum(whole[place], new)
            if due := due - prod(box_shape(part)) * layers:
                self._unfinished[corner] = whole, due
            else:
                yield gdal.window(block), whole


def _blocks_meeting(cells: slice, size: int, block: int) -> list[slice]:
    starts = range(cells.start - cells.start % block, cells.stop, block)
    return [slice(start, min(start + block, size)) for start in starts]


def _inside(part: Box, box: Box) -> tuple[Any, ...]:
    pairs = zip(part, box, strict=True)
    return (..., *(slice(p.start - b.start, p.stop - b.start) for p, b in pairs))


@contextmanager
def create(path: Path, layout: Layout) -> Iterator[GeoTiff]:
    (height, width), count = layout.shape, len(layout.metadata.bands)
    if max(height, width) > _LONGEST_SIDE or count > _MOST_BANDS:
        raise OSError(f"a raster cannot have {count:,} bands of {height:,} x {width:,} pixels")
    if not layout.compressed:
        check_room(path, count * height * width * layout.dtype.itemsize)
    with gdal.writing():
        dataset = gdal.open_raster(
            path,
            "w",
            driver="GTiff",
            height=height,
            width=width,
            count=count,
            dtype=layout.stored_type,
            nodata=layout.nodata,
            tiled=layout.is_tiled,
            blockysize=layout.block[0],
            blockxsize=layout.block[1],
            compress="deflate" if layout.compressed else "none",
            bigtiff="if_safer",
            interleave="pixel" if count <= MOST_COLOUR_CHANNELS else "band",
            # Left to itself, GDAL takes any fourth band of bytes for alpha.
            photometric="rgb" if layout.metadata.is_rgb else "minisblack",
            **_WRITTEN_BLOCKS_ONLY,
        )
    try:
        with gdal.writing():
            write_metadata(dataset, layout.metadata)
            write_placement(dataset, layout.placement)
        yield GeoTiff(dataset, layout)
        with gdal.writing():
            dataset.close()
    finally:
        with suppress(OSError), gdal.writing():
            dataset.close()
