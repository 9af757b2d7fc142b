"""Zarr stores behind URLs. Only "not found" means that a chunk is empty."""

from __future__ import annotations

import asyncio
import posixpath
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import zarr

from ...labels import grid_mapping
from ...labels.attributes import text
from ...storage.location import Location
from ...storage.publishing import StoreDraft
from ...storage.remote import sites, stores
from ...storage.remote.sites import Site
from ...urls import Url
from .. import ome
from ..signatures import ZARR_METADATA_FILES
from . import metadata

_METADATA = (*ZARR_METADATA_FILES, ".zattrs", ".zmetadata")
_WHOLE = slice(0, None)
_USUAL_COORDINATES = ("lat", "lon", "latitude", "longitude", grid_mapping.USUAL_NAME)


def fetch(site: Site, folder: str, key: str, part: slice) -> Any:
    """As `chunks.Fetch`."""
    url = site.url.joined(posixpath.join(folder, key))
    if posixpath.basename(key) in _METADATA:
        found = site.find(url)
        return found and found.read(0, found.size)[part]
    if not site.has_asked(url):
        span: Any = {"suffix": -part.start} if part.start < 0 else (part.start, part.stop)
        span = {"offset": part.start} if part.start > 0 and part.stop is None else span
        try:
            return site.get(url, None if part == _WHOLE else span, may_lack=True)
        except FileNotFoundError:
            return None
        except stores.NoRangesError:
            pass
    whole = site.object(url)
    return whole.read(*part.indices(whole.size)[:2])


def fetch_many(site: Site, folder: str, wanted: Sequence[tuple[str, slice]]) -> list[Any]:
    """As `chunks.FetchMany`. Neighbours in a shard share a request."""
    inner: dict[str, list[tuple[int, int]]] = {}
    requests = []
    for key, part in dict.fromkeys((key, (part.start, part.stop)) for key, part in wanted):
        if part[1] is None:
            requests.append((key, [part]))
        else:
            inner.setdefault(key, []).append(part)
    requests += [(key, run) for key, spans in inner.items() for run in sites.runs(sorted(spans))]

    def request(asked: tuple[str, list[Any]]) -> dict[Any, Any]:
        key, run = asked
        first = run[0][0]
        content = fetch(site, folder, key, slice(first, max(stop for _, stop in run)))
        if content is None or len(run) == 1:
            return dict.fromkeys(((key, *span) for span in run), content)
        return {(key, a, b): content[a - first : b - first] for a, b in run}

    found = {at: part for parts in stores.together(request, requests) for at, part in parts.items()}
    return [found[key, part.start, part.stop] for key, part in wanted]


def fetches(location: Location, folder: str) -> list[Any]:
    site = sites.site_of(location.path)
    return [partial(fetch, site, folder), partial(fetch_many, site, folder)]


def root_files(location: Location) -> list[str]:
    """Those of the store's metadata files that say what it is."""
    site = sites.site_of(location.path)
    for names in (_METADATA[:1], _METADATA[1:]):
        held = list(compress(names, stores.together(site.find, map(site.url.joined, names))))
        if found := [name for name in held if name in ZARR_METADATA_FILES]:
            site.watched += map(site.url.joined, held)
            return found
    try:
        site.object(site.url.joined(_METADATA[0]))
    except OSError as error:
        raise OSError(f"no Zarr store can be seen there: {error}") from None
    return []


def opened(location: Location, zarr_format: int) -> Any:
    site = sites.site_of(location.path)
    store = Store(site.url, partial(fetch, site, ""))
    if metadata.NEWEST_FORMAT == 2 and ".zmetadata" in store:
        return zarr.open_consolidated(store, mode="r")
    return zarr.open(store, mode="r", **metadata.format_option(zarr_format))


def is_listed(group: Any, location: Location) -> bool:
    """Whether the members of a root `group` can be asked for. HTTP has no request for that."""
    site = sites.site_of(location.path)
    if metadata.NEWEST_FORMAT == 2:
        return site.url.is_bucket or bool(site.find(site.url.joined(".zmetadata")))
    return site.url.is_bucket or group.metadata.consolidated_metadata is not None


def named_members(root: Any, location: Location, variable: str | None) -> dict[str, Any]:
    """By their paths: the `variable`, its groups, and all that attributes or links lead to."""
    url = sites.site_of(location.path).url
    found, wanted = {"": root}, [(variable or "").strip("/"), *ome.levels(dict(root.attrs))]
    wanted += stores.folders(url)
    tried = {""}
    while wanted:
        if (path := posixpath.normpath(f"/{wanted.pop()}").lstrip("/")) in tried:
            continue
        tried.add(path)
        if (node := root.get(path)) is None:
            continue
        found[path], group, attrs = node, posixpath.dirname(path), dict(node.attrs)
        wanted += [group, *(f"{path}/{level}" for level in ome.levels(attrs))]
        if isinstance(node, zarr.Group):
            wanted += [f"{path}/{name}" for name in stores.folders(url.joined(path))]
        else:
            names = [*metadata.dimensions(node), *grid_mapping.names(attrs), *_USUAL_COORDINATES]
            for owner in (attrs, (root[group] if group else root).attrs):
                names += text(owner, "coordinates").split()
            parts = group.split("/")
            wanted += [
                "/".join([*parts[:n], name]) for n in range(len(parts) + 1) for name in names
            ]
    if len(found) == 1 and variable is None:
        raise OSError(
            "it is a group without consolidated metadata, and the server lists no arrays; "
            "name one with `variable`, or run zarr.consolidate_metadata on the store"
        )
    return found


Get = Callable[[str, slice], Any]

if metadata.NEWEST_FORMAT == 2:

    class Store(zarr.storage.Store):  # type: ignore[name-defined]
        """What the zarr package needs of a store, in its version 2."""

        def __init__(self, url: Url, get: Get, put: Any = None) -> None:
            self._url, self._get, self._put = url, get, put

        def __getitem__(self, key: str) -> bytes:
            if (content := self._get(key, _WHOLE)) is None:
                raise KeyError(key)
            return bytes(content)

        def __setitem__(self, key: str, value: Any) -> None:
            self._put(key, bytes(value))

        def listdir(self, path: str = "") -> list[str]:
            return stores.folders(self._url.joined(path))

        def _unused(self, *_: object) -> Any:
            raise NotImplementedError

        __delitem__ = __iter__ = __len__ = _unused

else:
    from zarr.abc import store as abc

    class Store(abc.Store):  # type: ignore[no-redef]
        """What the zarr package needs of a store."""

        supports_writes = supports_listing = True
        supports_deletes = supports_partial_writes = False

        def __init__(self, url: Url, get: Get, put: Any = None) -> None:
            super().__init__(read_only=put is None)
            self._url, self._get, self._put = url, get, put

        def __eq__(self, other: object) -> bool:
            return self is other

        def __str__(self) -> str:
            return str(self._url.name)

        async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
            part = _WHOLE
            if isinstance(byte_range, abc.RangeByteRequest):
                part = slice(byte_range.start, byte_range.end)
            elif byte_range is not None:
                start = byte_range.offset if hasattr(byte_range, "offset") else -byte_range.suffix
                part = slice(start, None)
            content = await _on_a_thread(self._get, key, part)
            return None if content is None else prototype.buffer.from_bytes(content)

        async def exists(self, key: str) -> bool:
            return await _on_a_thread(self._get, key, _WHOLE) is not None

        async def set(self, key: str, value: Any) -> None:
            await _on_a_thread(self._put, key, value.to_bytes())

        async def list_dir(self, prefix: str) -> Any:
            for name in await _on_a_thread(stores.folders, self._url.joined(prefix)):
                yield name

        def _unused(self, *_: object) -> Any:
            raise NotImplementedError

        delete = get_partial_values = set_partial_values = list = list_prefix = _unused  # type: ignore[assignment]


async def _on_a_thread(request: Callable[..., Any], *arguments: Any) -> Any:
    stores.check_process()
    return await asyncio.wrap_future(stores.POOL.submit(request, *arguments))


def draft_store(draft: StoreDraft, folder: str) -> Any:
    """For a new array in a bucket. Its metadata stays in the draft's own folder until the end."""
    draft.upload.begin()
    array = _NewArray(draft, folder, {})
    return Store(draft.upload.url, array.get, array.put)


class _NewArray(NamedTuple):
    draft: StoreDraft
    folder: str
    described: dict[str, bytes]  # its metadata, for workers that cannot see the draft

    def get(self, key: str, _: slice) -> Any:
        if key in _METADATA:
            return self.described.get(key)
        return self.draft.upload.get(posixpath.join(self.folder, key))

    def put(self, key: str, content: bytes) -> None:
        if key not in _METADATA:
            return self.draft.upload.put(posixpath.join(self.folder, key), content)
        (home := self.draft.path / self.folder).mkdir(parents=True, exist_ok=True)
        (home / key).write_bytes(content)
        self.described[key] = content
