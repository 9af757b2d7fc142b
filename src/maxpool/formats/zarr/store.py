"""Let the zarr package use maxpool's storage interface.

`zarr.storage.ObjectStore` is not used. If a store is removed during a job, that class silently
reads the lost chunks as empty ones, and its error messages reveal the secret part of a signed URL.
It also has no `.netrc` login, and would write to a bucket without checking that this job still
holds the lock that reserves the output's name.
"""

from __future__ import annotations

import asyncio
import posixpath
from collections.abc import Callable
from typing import Any

from zarr.abc import store as abc

from ...storage.files import STORE_METADATA, WHOLE, File

_METADATA = (*STORE_METADATA, ".zattrs")


class Store(abc.Store):
    """A store in `folder`. It can be written if it has a function `put(key, bytes)`."""

    supports_writes = supports_listing = True
    supports_deletes = supports_partial_writes = False

    def __init__(self, folder: File, put: Callable[[str, bytes], None] | None = None) -> None:
        super().__init__(read_only=put is None)
        self._folder, self._put = folder, put

    def __eq__(self, other: object) -> bool:
        return self is other

    def __str__(self) -> str:
        return str(self._folder.name)

    def _read(self, key: str, part: slice) -> Any:
        """Return the byte range `part` of the object at `key`, or None if it does not exist.

        If the server denies access to a metadata file, that file may count as absent. A chunk is
        absent only if the server answers "not found".
        """
        if posixpath.basename(key) in _METADATA and not self._folder.child(key).exists():
            return None
        return next(iter(self._folder.read_children([(key, part)])))

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        part = WHOLE
        if isinstance(byte_range, abc.RangeByteRequest):
            part = slice(byte_range.start, byte_range.end)
        elif byte_range is not None:
            start = byte_range.offset if hasattr(byte_range, "offset") else -byte_range.suffix
            part = slice(start, None)
        content = await asyncio.to_thread(self._read, key, part)
        return None if content is None else prototype.buffer.from_bytes(content)

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread(self._read, key, WHOLE) is not None

    async def set(self, key: str, value: Any) -> None:
        assert self._put
        await asyncio.to_thread(self._put, key, value.to_bytes())

    async def list_dir(self, prefix: str) -> Any:
        for name in await asyncio.to_thread(self._folder.child(prefix).folders) or ():
            yield name

    def _unused(self, *_: object) -> Any:
        raise NotImplementedError

    delete = get_partial_values = set_partial_values = list = list_prefix = _unused  # type: ignore[assignment]
