"""Write a GeoTIFF or a Cloud Optimized GeoTIFF, from rectangular pieces of any size.

GDAL only generates the TIFF tags, by writing a raster of one pixel. This module writes the TIFF's
tiles or strips itself, so that each is compressed only once, all threads share that work, and the
time grows only linearly with the number of bands.
"""

from __future__ import annotations

import struct
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ...boxes import Box, Gathering
from ...geometry import ceil_div
from ...pipeline import Pipeline
from ...sources.source import LARGEST_INTERLEAVED_PIXEL, MOST_COLOUR_CHANNELS
from ...storage import writeback
from ...storage.publishing import check_room
from . import gdal, tiff
from .blocks import Image
from .photos import ORIENTATION
from .profile import Profile, write_metadata
from .tiff import Tag

BLOCK = 256
_TILE_STEP = 16  # TIFF requires a tile's sides to be multiples of this.
_FEW_TILES = 4  # With more tiles than this along a side, the last tile's padding hardly matters.
_LONGEST_SIDE = 2**31 - 1
# Up to this many bytes of cells, overviews and masks still fit in a classic TIFF's 4 GiB.
_LARGEST_CLASSIC_BYTES = 2 * 10**9
_TASK_BYTES = 1 << 20

_SAMPLE_TAGS = (
    *(tiff.BITS, tiff.PHOTOMETRIC, tiff.SAMPLES, tiff.COLOUR_MAP),
    *(tiff.EXTRA_SAMPLES, tiff.SAMPLE_FORMAT, tiff.GDAL_NODATA),
)
# These are bits of TIFF's subfile type. 4 is also the photometric value of a mask.
_IS_LEVEL, _IS_MASK = 1, 4
_MASK_TAGS = {tiff.BITS: 1, tiff.SAMPLES: 1, tiff.SAMPLE_FORMAT: 1, tiff.PHOTOMETRIC: _IS_MASK}
# GDAL recognises a Cloud Optimized GeoTIFF by this text after the header.
_COG_LAYOUT = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)
_COG_MASK_LAYOUT = b"MASK_INTERLEAVED_WITH_IMAGERY=YES\n"
_OF_MAXIMA = (
    b'<Item name="OVERVIEW_RESAMPLING" domain="IMAGE_STRUCTURE">MAX</Item>\n'
    b'<Item name="resampling" domain="rio_overview">max</Item>\n'
)


class Level:
    """Writes one resolution of a GeoTIFF: its image, and its mask or alpha band if it has one."""

    def __init__(
        self,
        profile: Profile,
        tags: tiff.Directory,
        is_cog: bool,
        store: Callable[[Image, list[tuple[Box, np.ndarray]]], None],
    ) -> None:
        self.profile, self._store = profile, store
        shape, count = profile.shape, profile.count
        # A very thin raster gets strips, since even the smallest tiles would be mostly empty.
        is_tiled = is_cog or min(shape) >= _TILE_STEP
        block = (BLOCK, BLOCK) if is_cog else _block_shape(shape, is_tiled)
        interleaves = count <= MOST_COLOUR_CHANNELS
        interleaves |= is_cog and count * profile.dtype.itemsize <= LARGEST_INTERLEAVED_PIXEL
        new = partial(Image, is_tiled=is_tiled, compressed=profile.compressed)
        depth = count if interleaves else 1
        self.images = [new(tags, (count, *shape), (depth, *block), profile.stored_type)]
        if profile.has_mask:
            own = {code: Tag.of(tiff.SHORT, value) for code, value in _MASK_TAGS.items()}
            own[tiff.SUBFILE_TYPE] = Tag.of(tiff.LONG, _IS_MASK | (tiff.SUBFILE_TYPE in tags))
            self.images.append(new(own, (1, *shape), (1, *block), "bit", compressed=True))
        self._alpha_band = profile.alpha
        self._shown = Gathering((1, *shape), (1, *block), len(profile.bands))

    def write(
        self, box: Box, values: np.ndarray, read_alpha: Callable[[Box], np.ndarray] | None = None
    ) -> None:
        """Write a box of (bands, rows, columns). A pixel is valid if any band is unmasked."""
        cells, first, area = np.asarray(values, self.profile.dtype), box[0].start, box[1:]
        alpha = self._alpha_band or 0
        before = min(max(alpha - 1 - first, 0), len(cells)) if alpha else len(cells)
        for start, part in ((first, cells[:before]), (first + before + 1, cells[before:])):
            self._write_bands(start, area, part)
        if not (alpha or self.profile.has_mask):
            return
        any_band = np.logical_or.reduce(~np.ma.getmaskarray(values), keepdims=True)
        for block, shown in self._shown.add((slice(0, 1), *area), any_band, len(cells)):
            if self.profile.has_mask:
                self._store(self.images[1], [(block, shown)])
            if alpha:
                opaque = {"uint16": 65535, "int8": 127}.get(self.profile.stored_type, 255)
                band = shown * (read_alpha(block[1:]) if read_alpha else np.int32(opaque))
                self._write_bands(alpha - 1, block[1:], band.astype(cells.dtype))

    def _write_bands(self, first: int, area: Box, cells: np.ndarray) -> None:
        if not len(cells):
            return
        image, task, size = self.images[0], [], 0
        for block in image.gathering.add((slice(first, first + len(cells)), *area), cells):
            task.append(block)
            if (size := size + block[1].nbytes) >= _TASK_BYTES:
                self._store(image, task)
                task, size = [], 0
        if task:
            self._store(image, task)


def _block_shape(shape: Sequence[int], is_tiled: bool) -> tuple[int, ...]:
    """Choose the rows and columns of a TIFF block.

    A small raster gets tiles that only just cover it, since padding is stored for every band.
    """
    if not is_tiled:
        return min(max(BLOCK * BLOCK // shape[1], 1), shape[0]), shape[1]
    counts = [ceil_div(size, BLOCK) for size in shape]
    return tuple(
        BLOCK if count > _FEW_TILES else ceil_div(size, count * _TILE_STEP) * _TILE_STEP
        for size, count in zip(shape, counts, strict=True)
    )


@contextmanager
def create(path: Path, profiles: Sequence[Profile], is_cog: bool = False) -> Iterator[list[Level]]:
    """Create a GeoTIFF with one level for each profile: the full resolution, then its overviews."""
    full = profiles[0]
    (height, width), count = full.shape, full.count
    if max(height, width) > _LONGEST_SIDE:
        raise OSError(f"a raster cannot have {height:,} x {width:,} pixels")
    if not full.compressed:
        check_room(path, height * width * count * full.dtype.itemsize)
    tags = _tags(full, path)
    directories = [tags, *[_level_tags(tags, count)] * len(profiles[1:])]
    if profiles[1:]:
        tags[tiff.GDAL_METADATA] = _with_items(tags.get(tiff.GDAL_METADATA), _OF_MAXIMA)

    def store(image: Image, blocks: list[tuple[Box, np.ndarray]]) -> None:
        pipeline.submit(partial(image.encode, blocks), partial(_append, spool, image))

    levels = [Level(*pair, is_cog, store) for pair in zip(profiles, directories, strict=True)]
    images = [image for level in levels for image in level.images]
    padded_cells = len(images[0].sizes) * prod(images[0].block)
    is_big = padded_cells * full.dtype.itemsize > _LARGEST_CLASSIC_BYTES
    preamble = _cog_preamble(levels[0]) if is_cog else b""

    def header() -> bytes:
        return tiff.header([image.directory(is_big) for image in images], is_big, preamble)

    with ExitStack() as stack:
        spool = file = stack.enter_context(writeback.created(path))
        file.seek(len(header()))
        # A Cloud Optimized GeoTIFF stores its smallest level first, but that level is finished
        # last. So keep the blocks in a temporary file until all are there.
        if is_cog:
            spool = stack.enter_context(tempfile.TemporaryFile(dir=path.parent))
        with Pipeline() as pipeline:
            yield levels
        if is_cog:
            _copy_in_order(spool, file, levels)
        file.seek(0)
        file.write(header())


def _tags(profile: Profile, path: Path) -> tiff.Directory:
    """Have GDAL generate the TIFF tags for `profile`, and write any sidecar beside `path`."""
    with (
        gdal.in_memory() as (name, written),
        gdal.open_raster(
            name,
            "w",
            driver="GTiff",
            height=1,
            width=1,
            count=profile.count,
            dtype=profile.stored_type,
            nodata=profile.nodata,
            # By default, GDAL would mark any fourth band of bytes as alpha.
            photometric="rgb" if profile.is_rgb else "minisblack",
            bigtiff="yes",
            endianness="little",
            sparse_ok=True,
        ) as dataset,
    ):
        write_metadata(dataset, profile)
    tags = tiff.read_directory(written.pop(""))
    for ending, content in written.items():
        Path(f"{path}{ending}").write_bytes(content)
    if profile.orientation:
        tags[ORIENTATION] = Tag.of(tiff.SHORT, profile.orientation)
    strips = tiff.STRIP_OFFSETS, tiff.STRIP_ROWS, tiff.STRIP_BYTES
    return {code: tag for code, tag in tags.items() if code not in strips}


def _level_tags(full: tiff.Directory, bands: int) -> tiff.Directory:
    items = b"".join(b'<Item name="RESAMPLING" sample="%d">MAX</Item>\n' % n for n in range(bands))
    return {code: tag for code, tag in full.items() if code in _SAMPLE_TAGS} | {
        tiff.SUBFILE_TYPE: Tag.of(tiff.LONG, _IS_LEVEL),
        tiff.GDAL_METADATA: _with_items(None, items),
    }


def _with_items(metadata: Tag | None, items: bytes) -> Tag:
    end = b"</GDALMetadata>"
    start = metadata.data.rpartition(end)[0] if metadata else b"<GDALMetadata>\n"
    return Tag(tiff.ASCII, start + items + end + b"\0")


def _cog_preamble(full: Level) -> bytes:
    text = _COG_LAYOUT + _COG_MASK_LAYOUT * _alternates(full)
    return b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n%s" % (len(text), text)


def _alternates(level: Level) -> bool:
    """Return True if the level's image and mask have matching blocks, which can be interleaved."""
    return len(level.images) == 2 and len(level.images[0].sizes) == len(level.images[1].sizes)


def _append(file: BinaryIO, image: Image, blocks: list[tuple[int, bytes]]) -> None:
    for number, data in blocks:
        image.offsets[number], image.sizes[number] = file.tell(), len(data)
        file.write(data)


def _copy_in_order(spool: BinaryIO, file: BinaryIO, levels: list[Level]) -> None:
    for level in reversed(levels):
        blocks = [(number, image) for image in level.images for number in range(len(image.sizes))]
        for number, image in sorted(blocks, key=lambda b: b[0]) if _alternates(level) else blocks:
            spool.seek(image.offsets[number])
            data = spool.read(image.sizes[number])
            image.offsets[number] = file.tell() + 4
            file.writelines([struct.pack("<I", len(data)), data, data[-4:]])
