"""Requests for objects. Each failure is an OSError that says its cause and holds no secret."""

from __future__ import annotations

import base64
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar
from urllib.parse import unquote

import obstore
from obstore import exceptions
from obstore.store import AzureStore, GCSStore, HTTPStore, S3Store

from ...reporting import ForkedError
from ...urls import Url, scrubbed
from . import clouds

STALL_SECONDS = 15  # of silence, after which a request is given up
RETRY_SECONDS = 25  # after its first try, no request starts again
UPLOAD_SECONDS = 60  # the server is silent for as long as an object or a part takes to send
IN_FLIGHT = 64  # requests, beside one for each tile
_RETRIES, _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 14, 0.1, 3
_RESTARTS = 4
_CUT = re.compile(r"Interrupted|kind: (Request|Body|Decode|Timeout)")
_LONGEST_REQUEST = timedelta(hours=1)
_PIECE_BYTES = 8 << 20
_MOST_PARTS = 9000  # of an upload; S3 allows 10,000
_UNUSUAL_SEGMENTS = re.compile(r"(?:.*(?:[^\w./~-]|//|/$)[^/]*)?", re.ASCII)
_LINK_TO_A_FOLDER = re.compile(r'href="(?:[^"]*/)?(\w[^"/?]*)/"', re.IGNORECASE)

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_POOL_NAME = "maxpool-request"
POOL = ThreadPoolExecutor(IN_FLIGHT, _POOL_NAME)
_first_user: list[int] = []  # the process that has started obstore's threads


class NoRangesError(OSError):
    """The server sends only whole objects."""


class PastTheEndError(OSError):
    """The range begins after the object's last byte."""


class Version(NamedTuple):
    """What tells an object from the one that replaces it."""

    size: int
    tag: str

    @classmethod
    def of(cls, url: Url, meta: Any) -> Version:
        """A web server may give any date. A bucket's tells a store that was written again."""
        tag = (meta["e_tag"] or "").removeprefix("W/")
        return cls(
            meta["size"], f"{tag}{meta['last_modified']}" if url.is_bucket or not tag else tag
        )


def get(url: Url, span: Any = None) -> tuple[memoryview, Version]:
    """The bytes from `span[0]` to `span[1]` or the end, or as obstore's `range` says, or all."""

    def request(store: Any, key: str) -> tuple[memoryview, Version]:
        reply = obstore.get(store, key, options={} if span is None else {"range": span})
        version, (start, stop) = Version.of(url, reply.meta), reply.range
        content = memoryview(reply.bytes())
        _check_length(len(content), stop - start)
        return content, version

    return _tried(url, request)


def download(url: Url, file: BinaryIO, check_size: Callable[[int], None]) -> Version:
    """In one request, for a server that has no ranges."""

    def request(store: Any, key: str) -> Version:
        reply = obstore.get(store, key)
        version = Version.of(url, reply.meta)
        check_size(version.size)
        file.seek(0)
        file.writelines(reply.stream(_PIECE_BYTES))
        _check_length(file.truncate(), version.size)
        return version

    return _tried(url, request)


def _check_length(received: int, promised: int) -> None:
    if received != promised:
        raise exceptions.GenericError("the reply was Interrupted")


def _tried(
    url: Url, request: Callable[[Any, str], Answer], patience: float | None = None
) -> Answer:
    """`request(store, key)`. obstore tries again, but not after every reply that is cut."""
    deadline, left = time.monotonic() + RETRY_SECONDS, _RESTARTS
    while True:
        try:
            return request(*_address(url, patience))
        except (exceptions.BaseError, FileNotFoundError, ValueError) as error:
            is_cut = _CUT.search(str(error)) and f"after {_RETRIES} retries" not in str(error)
            if not is_cut or (left := left - 1) < 0 or time.monotonic() > deadline:
                failure = _failure(url, error)
                break
    raise failure  # not from obstore's error, which quotes the query and whatever the server said


def version_of(url: Url) -> Version | None:
    """None if there is no such object."""
    try:
        return Version.of(url, _tried(url, obstore.head))
    except FileNotFoundError:
        return None


def put(url: Url, content: Any, *, replace: bool = True) -> None:
    """Bytes or a file. Either way the object appears whole or not at all."""
    size = content.stat().st_size if isinstance(content, Path) else len(content)
    part = max(_PIECE_BYTES, size // _MOST_PARTS)
    mode: Any = "overwrite" if replace or size > part else "create"  # which needs a single part
    upload = partial(obstore.put, file=content, mode=mode, chunk_size=part, max_concurrency=4)
    _tried(url, upload, UPLOAD_SECONDS)


def members(url: Url) -> Iterator[str]:
    """The names of all objects under a prefix, counted from it."""
    last, pages = None, list[Any]()

    def next_page(store: Any, key: str) -> list[Any]:
        listing = pages.pop() if pages else obstore.list(store, key, offset=last, chunk_size=1000)
        page = next(listing, [])
        pages.append(listing)  # unless it has failed
        return list(page)

    while page := _tried(url, next_page):
        last = page[-1]["path"]
        yield from (name for meta in page if (name := meta["path"][len(url.path) + 1 :]))


def folders(url: Url) -> list[str]:
    """The names of those right under `url`. A web server has at most a page of links to them."""
    if not url.is_bucket:
        try:
            page = bytes(get(url._replace(path=f"{url.path}/"))[0]).decode(errors="replace")
        except OSError:
            return []
        return [unquote(name) for name in _LINK_TO_A_FOLDER.findall(page)]
    found = _tried(url, obstore.list_with_delimiter)["common_prefixes"]
    return [prefix.rpartition("/")[2] for prefix in found]


def delete(urls: Sequence[Url]) -> None:
    """Objects of one bucket, which have to exist."""
    if urls:
        _tried(urls[0], lambda store, _: obstore.delete(store, [url.path for url in urls]))


def together(request: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """`request` for each of the `items`, with many in flight."""
    items = list(items)
    check_process()
    is_alone = len(items) < 2 or threading.current_thread().name.startswith(_POOL_NAME)
    return list(map(request, items) if is_alone else POOL.map(request, items))


def check_process() -> None:
    """A fork copies none of obstore's threads, so a request in the child would wait for ever."""
    if not _first_user:
        _first_user.append(os.getpid())
    if _first_user[0] != os.getpid():
        raise ForkedError(
            "this process was forked from one that had already used a URL, so it cannot use any; "
            "start it with multiprocessing's 'spawn' or 'forkserver' method"
        )


def _address(url: Url, patience: float | None = None) -> tuple[Any, str]:
    """A store and a key. obstore would spell an unusual path anew, which may break a signature."""
    check_process()
    root = "" if url.is_bucket else _UNUSUAL_SEGMENTS.match(url.path)[0]  # type: ignore[index]
    store = _store(url._replace(path=root), patience or STALL_SECONDS, clouds.variables())
    return store, url.path[len(root) :].lstrip("/")


@lru_cache(256)  # each has its own connections, and takes 10 ms to make
def _store(root: Url, patience: float, variables: tuple[tuple[str, str], ...]) -> Any:
    wait = timedelta(seconds=patience)
    client = {"allow_http": root.scheme != "https", "read_timeout": wait}
    client |= {"timeout": _LONGEST_REQUEST}
    pauses = {
        "init_backoff": timedelta(seconds=_FIRST_PAUSE_SECONDS),
        "max_backoff": timedelta(seconds=_LONGEST_PAUSE_SECONDS),
        "base": 3,
    }
    retry = {"max_retries": _RETRIES, "retry_timeout": timedelta(seconds=RETRY_SECONDS)}
    options: Any = {"client_options": client, "retry_config": {**retry, "backoff": pauses}}
    if root.is_bucket:
        if not re.fullmatch(r"[\w.$-]+", root.host, re.ASCII):
            raise OSError(f"{root.host!r} is not the name of a bucket")
        kind: Any = {"s3": S3Store, "gs": GCSStore, "az": AzureStore}[root.scheme]
        return kind(root.host, config=clouds.settings(root, dict(variables)), **options)
    if root.user:
        login = unquote(root.user if ":" in root.user else f"{root.user}:").encode()
        client["default_headers"] = {"Authorization": f"Basic {base64.b64encode(login).decode()}"}
    query = root.query and f"?{root.query}"
    return HTTPStore(f"{root.scheme}://{root.host}/{root.path}{query}", **options)


def _failure(url: Url, error: Exception) -> OSError:
    text = str(error)
    if url.is_bucket and re.search("/latest/(api|meta)|computeMetadata|/metadata/identity", text):
        return OSError(clouds.no_credentials(url))
    if isinstance(error, exceptions.AlreadyExistsError):
        return FileExistsError()
    if "Range request not supported" in text or "Received non-partial response" in text:
        return NoRangesError("the server has stopped sending parts of it")
    if status := re.search(r"status code: ((\d+)[\w ']*)", text):
        code = re.search(r"<Code>(\w+)</Code>", text)
        kinds = {"401": PermissionError, "403": PermissionError, "416": PastTheEndError}
        kinds |= {} if code and "Bucket" in code[1] else {"404": FileNotFoundError}
        answer = status[1].strip() + (f" ({code[1]})" if code else "")
        again = ", also when asked again" if re.search(r"after \d+ retries", text) else ""
        return kinds.get(status[2], OSError)(f"the server answers {answer}{again}")
    causes = {
        r"redirect without LOCATION": "the bucket is in another region; set or unset AWS_REGION",
        r"InvalidCertificate": "the server's certificate is not trusted",
        r"kind: Connect\b": "the server cannot be reached",
        r"kind: Timeout": "the server has stalled, and the request timed out",
        _CUT.pattern: "the connection is dropped, also when tried again",
        r"Content-Length Header missing": "the server does not say how long it is; download it",
    }
    known = (cause for sign, cause in causes.items() if re.search(sign, text))
    return OSError(next(known, None) or scrubbed(text.partition("\n")[0])[:300])
