"""Encode the tiles or strips of one TIFF image, and record where they are in the file."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from ...boxes import Box, Gathering
from ...geometry import ceil_div
from ..deflate import deflated
from . import tiff
from .tiff import Tag


class Image:
    """Encodes the blocks of one image in a TIFF file, and builds that image's directory.

    `shape` and `block` are (bands, rows, columns). A block has one band, or all bands interleaved.
    `stored` is rasterio's name of the type, or "bit". `tags` holds every tag except those that
    describe the storage.
    """

    def __init__(
        self,
        tags: tiff.Directory,
        shape: Sequence[int],
        block: Sequence[int],
        stored: str,
        *,
        is_tiled: bool,
        compressed: bool,
    ) -> None:
        self._tags, self.shape, self.block, self._stored = tags, shape, block, stored
        self._is_tiled, self._compressed = is_tiled, compressed
        # TIFF's horizontal predictor makes these types compress twice as fast, to two thirds of the
        # size.
        self._predicts = compressed and stored in ("uint16", "int16", "uint32", "int32")
        self.gathering = Gathering(shape, (block[0] if block[0] > 1 else None, *block[1:]))
        self._grid = tuple(map(ceil_div, shape, block))
        self.offsets, self.sizes = np.zeros((2, prod(self._grid)), np.int64)

    def directory(self, is_big: bool) -> tiff.Directory:
        numbers = {tiff.HEIGHT: self.shape[1], tiff.WIDTH: self.shape[2]}
        options = {tiff.COMPRESSION: 8 if self._compressed else 1}
        options |= {tiff.PLANAR: 1 if self.block[0] == self.shape[0] else 2}
        options |= {tiff.PREDICTOR: 2} if self._predicts else {}
        if self._is_tiled:
            numbers |= {tiff.TILE_HEIGHT: self.block[1], tiff.TILE_WIDTH: self.block[2]}
            places = {tiff.TILE_OFFSETS: self.offsets, tiff.TILE_BYTES: self.sizes}
        else:
            numbers |= {tiff.STRIP_ROWS: self.block[1]}
            places = {tiff.STRIP_OFFSETS: self.offsets, tiff.STRIP_BYTES: self.sizes}
        tags = self._tags | {code: Tag.of(tiff.LONG, value) for code, value in numbers.items()}
        tags |= {code: Tag.of(tiff.SHORT, value) for code, value in options.items()}
        kind = tiff.LONG8 if is_big else tiff.LONG
        return tags | {code: Tag.of(kind, value) for code, value in places.items()}

    def encode(self, blocks: list[tuple[Box, np.ndarray]]) -> list[tuple[int, bytes]]:
        """Encode blocks, and return the number and the bytes of each. Any thread may call this."""
        encoded, (_, rows, cols), depth = [], self._grid, self.block[0]
        for box, cells in blocks:
            band, row, col = (
                side.start // size for side, size in zip(box, self.block, strict=True)
            )
            for at in range(0, len(cells), depth):
                number = ((band + at) * rows + row) * cols + col
                encoded.append((number, self._bytes(cells[at : at + depth])))
        return encoded

    def _bytes(self, planes: np.ndarray) -> bytes:
        """Encode one TIFF tile or strip, given as an array of (bands, rows, columns).

        The bands are interleaved only after the other conversions, since NumPy is slow on an array
        whose last axis is that short.
        """
        # Edge tiles are padded to full size, but the last strip is not.
        if self._is_tiled and planes.shape[1:] != tuple(self.block[1:]):
            sides = zip(self.block[1:], planes.shape[1:], strict=True)
            planes = np.pad(planes, [(0, 0), *((0, size - held) for size, held in sides)])
        if self._stored == "bit":
            planes = np.packbits(planes, axis=2)
        elif self._stored == "complex_int16":
            parts = [part for plane in planes for part in (plane.real, plane.imag)]
            planes = np.nan_to_num(parts).astype(np.int16)
        elif self._predicts:
            planes, plain = np.empty(planes.shape, planes.dtype), planes
            planes[..., :1] = plain[..., :1]
            np.subtract(plain[..., 1:], plain[..., :-1], out=planes[..., 1:])
        pixels = np.stack(list(planes), axis=-1) if len(planes) > 1 else planes
        pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("<"))
        return deflated(pixels) if self._compressed else pixels.tobytes()
