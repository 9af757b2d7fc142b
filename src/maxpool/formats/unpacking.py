"""Decompress a chunk, but never far past the size that its file declares.

Codec libraries let their buffers grow without limit, so a few kilobytes could fill the memory.
"""

from __future__ import annotations

import io
import struct
import zlib
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from .. import extras
from ..forking import library_call

# These codecs state the unpacked size in their headers, in these struct formats, and their
# libraries never unpack more than that.
_STATED_SIZES = {"blosc": "<4xI", "lz4": "<I", "szip": "<I", "hdf5_lz4": ">Q"}
COMPRESSORS = ("bz2", "gzip", "lzf", "lzma", "zlib", "zstd")  # the codecs that `unpacked` supports


def room_for(size: int) -> int:
    """Return the most bytes that `size` bytes can occupy once compressed or given a checksum."""
    return size + size // 64 + 4096


def check_header(codec: str, data: Any, most: int) -> None:
    """Refuse a stream whose header, if this codec has one, promises more than `most` bytes."""
    if not (layout := _STATED_SIZES.get(codec)):
        return
    if codec == "blosc" and len(data) < max(int.from_bytes(data[12:16], "little"), 16):
        raise OSError("a chunk is truncated")  # Blosc would read beyond the end of the data.
    _check(struct.unpack_from(layout, data)[0], most)


def unpacked(codec: str, data: Any, most: int, **options: Any) -> Any:
    """Decompress `data`, or raise OSError if it exceeds `most` bytes. `options` are for LZMA."""
    if codec == "zlib":
        stream = zlib.decompressobj()
        result = stream.decompress(data, most + 1)
        if len(result) <= most and not stream.eof:
            raise OSError("a chunk is truncated")
    elif codec in ("zstd", "lzf"):
        try:
            result = _decoder(codec)(data, out=np.empty(most, np.uint8))
        except RuntimeError as error:
            problem = "a chunk is damaged, or unpacks past its declared size"
            raise OSError(f"{problem} ({error})") from error
    else:
        with _decoder(codec)(io.BytesIO(data), **options) as file:
            result = file.read(most + 1)
    _check(len(result), most)
    return result


@cache
def _decoder(codec: str) -> Any:
    # Make any fork wait for the import, so that a child never inherits a half-imported module.
    with library_call():
        if codec in ("zstd", "lzf"):
            return getattr(extras.require("imagecodecs", f"reading {codec}"), f"{codec}_decode")
        return import_module(codec).open


def _check(size: int, most: int) -> None:
    if size > most:
        raise OSError("a chunk is damaged: it unpacks past its declared size")
