"""Write a tiled GeoTIFF from boxes of any shape, with nodata, a mask or alpha."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..samples import missing
from ..source import Box, box_shape
from . import gdal
from .georeferencing import Georeferencing
from .metadata import Metadata

BLOCK = 256
_LONGEST_SIDE = 2**31 - 1
_MOST_BANDS = 65535


class Layout(NamedTuple):
    """Everything about an output raster but its pixels."""

    shape: tuple[int, ...]  # rows and columns
    stored_type: str  # rasterio's name for it
    metadata: Metadata
    georeferencing: Georeferencing
    nodata: float | None = None
    has_mask: bool = False
    compressed: bool = False

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.stored_type.replace("complex_int16", "complex64"))


class GeoTiff:
    """Hands GDAL whole blocks only: it would compress and store a partial one again and again."""

    def __init__(self, dataset: Any, layout: Layout) -> None:
        self._dataset, self._layout = dataset, layout
        # By its corner: a block's planes so far, and how many of its pixels are still to come.
        self._unfinished: dict[tuple[int, ...], tuple[list[np.ndarray], int]] = {}

    def write(self, box: Box, values: np.ndarray, alpha: np.ndarray | None = None) -> None:
        """Take all the data bands of some rows and columns, and their alpha if it is not plain."""
        planes = self._planes(values, alpha)
        finished = []
        for block in self._blocks_meeting(box):
            part = tuple(
                slice(max(a.start, b.start), min(a.stop, b.stop))
                for a, b in zip(box, block, strict=True)
            )
            pieces = [plane[_inside(part, box)] for plane in planes]
            if whole := pieces if part == block else self._gather(block, part, pieces):
                finished.append((gdal.window(block), *whole))
        if finished:
            with gdal.writing():
                for window, bands, *mask in finished:
                    self._dataset.write(bands, window=window)
                    if mask:
                        self._dataset.write_mask(mask[0], window=window)

    def _planes(self, values: np.ndarray, alpha: np.ndarray | None) -> list[np.ndarray]:
        """The file's bands, and its mask if it has one."""
        layout = self._layout
        bands = np.asarray(values, layout.dtype)
        if not (layout.has_mask or layout.metadata.alpha):
            return [bands]
        valid: np.ndarray = ~np.logical_and.reduce(missing(values, layout.nodata))
        if layout.metadata.alpha:
            opaque = 65535 if layout.dtype == np.uint16 else 127 if layout.dtype == np.int8 else 255
            bands = np.insert(
                bands, layout.metadata.alpha - 1, valid * opaque if alpha is None else alpha, 0
            )
        return [bands, valid] if layout.has_mask else [bands]

    def _blocks_meeting(self, box: Box) -> Iterator[Box]:
        return itertools.product(
            *(
                [
                    slice(at, min(at + BLOCK, end))
                    for at in range(s.start - s.start % BLOCK, s.stop, BLOCK)
                ]
                for s, end in zip(box, self._layout.shape, strict=True)
            )
        )

    def _gather(self, block: Box, part: Box, pieces: list[np.ndarray]) -> list[np.ndarray] | None:
        """Put a part into its block, and return the block if that completes it."""
        corner, (height, width) = tuple(s.start for s in block), box_shape(block)
        planes, due = self._unfinished.pop(corner, None) or (
            [np.empty((*piece.shape[:-2], height, width), piece.dtype) for piece in pieces],
            height * width,
        )
        for plane, piece in zip(planes, pieces, strict=True):
            plane[_inside(part, block)] = piece
        if due := due - pieces[0][0].size:
            self._unfinished[corner] = planes, due
            return None
        return planes


def _inside(part: Box, box: Box) -> tuple[Any, ...]:
    pairs = zip(part, box, strict=True)
    return (..., *(slice(p.start - b.start, p.stop - b.start) for p, b in pairs))


@contextmanager
def create(path: Path, layout: Layout) -> Iterator[GeoTiff]:
    (height, width), count = layout.shape, len(layout.metadata.bands)
    if max(height, width) > _LONGEST_SIDE or count > _MOST_BANDS:
        raise OSError(f"a raster cannot have {count:,} bands of {height:,} x {width:,} pixels")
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
            tiled=True,
            blockysize=BLOCK,
            blockxsize=BLOCK,
            compress="deflate" if layout.compressed else "none",
            bigtiff="if_safer",
            sparse_ok=True,  # or closing after a failure would first fill the file with blanks
            # Left to itself, GDAL takes any fourth band of bytes for alpha.
            photometric="rgb" if layout.metadata.is_rgb else "minisblack",
        )
    try:
        with gdal.writing():
            layout.metadata.apply(dataset)
            layout.georeferencing.apply(dataset)
        yield GeoTiff(dataset, layout)
        with gdal.writing():
            dataset.close()
    finally:
        with suppress(OSError), gdal.writing():
            dataset.close()
