"""Read and write TIFF image file directories (IFDs), the tables of tags in a TIFF.

This lets an output combine the tags that GDAL generates with tiles or strips of pixels that this
package encodes itself.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ...reporting import check_length

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # TIFF and BigTIFF, in both byte orders
ASCII, SHORT, LONG, LONG8 = 2, 3, 4, 16
_TYPE_BYTES = (0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8)

SUBFILE_TYPE, WIDTH, HEIGHT, BITS, COMPRESSION, PHOTOMETRIC = 254, 256, 257, 258, 259, 262
STRIP_OFFSETS, SAMPLES, STRIP_ROWS, STRIP_BYTES, PLANAR, PREDICTOR = 273, 277, 278, 279, 284, 317
COLOUR_MAP, TILE_WIDTH, TILE_HEIGHT, TILE_OFFSETS, TILE_BYTES = 320, 322, 323, 324, 325
EXTRA_SAMPLES, SAMPLE_FORMAT, GDAL_METADATA, GDAL_NODATA = 338, 339, 42112, 42113


class Tag(NamedTuple):
    type: int
    data: bytes

    @classmethod
    def of(cls, type: int, numbers: Any) -> Tag:
        return cls(type, np.asarray(numbers, f"<u{_TYPE_BYTES[type]}").tobytes())


Directory = dict[int, Tag]


def read_directory(file: bytes) -> Directory:
    """Return the tags of the first directory of a little-endian BigTIFF."""
    (start,) = struct.unpack_from("<Q", file, 8)
    (count,) = struct.unpack_from("<Q", file, start)
    tags = {}
    for at in range(start + 8, start + 8 + 20 * count, 20):
        code, kind, length, offset = struct.unpack_from("<HHQQ", file, at)
        size = length * _TYPE_BYTES[kind]
        first = at + 12 if size <= 8 else offset
        tags[code] = Tag(kind, file[first : first + size])
    return tags


def check_complete(file: BinaryIO) -> None:
    """Refuse a TIFF whose directories or tag values reach past its end. Ignore other files.

    GDAL carries on without a tag or a directory that it cannot read, such as the nodata value or
    the mask, and says so only in its log.
    """
    magic, size = file.read(4), file.seek(0, os.SEEK_END)
    if magic not in SIGNATURES:
        return
    order, is_big = "<" if magic.startswith(b"II") else ">", b"+" in magic
    formats = ("Q", "Q", "HHQQ") if is_big else ("H", "I", "HHII")
    count, pointer, entry = (struct.Struct(order + codes) for codes in formats)

    def read(start: int, length: int) -> bytes:
        check_length(size, start + length)
        file.seek(start)
        return file.read(length)

    (start,), seen = pointer.unpack(read(pointer.size, pointer.size)), {0}
    while start not in seen:
        seen.add(start)
        (entries,) = count.unpack(read(start, count.size))
        table = read(start + count.size, entries * entry.size + pointer.size)
        for _, kind, values, offset in entry.iter_unpack(table[: -pointer.size]):
            length = values * _TYPE_BYTES[kind] if kind < len(_TYPE_BYTES) else 0
            if length > pointer.size:  # a shorter value is stored in place of the offset
                check_length(size, offset + length)
        (start,) = pointer.unpack(table[-pointer.size :])


def header(directories: Sequence[Directory], is_big: bool, preamble: bytes = b"") -> bytes:
    """Return the bytes of a little-endian TIFF that precede its pixel data.

    All the image file directories come first, followed by the tag values that are too long to fit
    in them. A remote reader then gets every directory with its first range request.
    """
    count, pointer = (struct.Struct(f"<{code}") for code in ("QQ" if is_big else "HI"))
    magic = b"II+\0\x08\0\0\0" if is_big else b"II*\0"
    starts = [len(magic) + pointer.size + len(preamble := _even(preamble))]
    for tags in directories:
        starts.append(starts[-1] + count.size + len(tags) * (4 + 2 * pointer.size) + pointer.size)
    keyed = {(at, code): t.data for at, tags in enumerate(directories) for code, t in tags.items()}
    fields, values = {}, bytearray()
    for key, data in sorted(keyed.items(), key=lambda item: len(item[1])):
        fields[key] = data.ljust(pointer.size, b"\0")
        if len(data) > pointer.size:
            fields[key] = pointer.pack(starts[-1] + len(values))
            values += _even(data)
    parts = [magic, pointer.pack(starts[0]), preamble]
    for at, (tags, following) in enumerate(zip(directories, [*starts[1:-1], 0], strict=True)):
        parts.append(count.pack(len(tags)))
        for code, (kind, data) in sorted(tags.items()):
            parts += struct.pack("<HH", code, kind), pointer.pack(len(data) // _TYPE_BYTES[kind])
            parts.append(fields[at, code])
        parts.append(pointer.pack(following))
    return b"".join([*parts, values])


def _even(data: bytes) -> bytes:
    return data + b"\0" * (len(data) % 2)
