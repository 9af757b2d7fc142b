"""Request objects from S3, Google Cloud Storage and Azure, through obstore.

Every failure is an OSError that names its cause and holds no secret.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import obstore
from obstore import exceptions
from obstore.store import AzureStore, GCSStore, S3Store

from ...urls import Url, scrubbed
from ..files import WHOLE
from . import clouds, transfers
from .transfers import Answer, TransientError, Version

UPLOAD_SECONDS = 60  # The server is silent for as long as an object or a part takes to send.
_MOST_PARTS = 9000  # of one upload; S3 allows 10,000
_CUT_REPLY = r"Interrupted|kind: (Request|Body|Decode|Timeout)"
# obstore has one type of error for all of these, so only its text tells them apart.
_CAUSES = {
    r"redirect without LOCATION": "the bucket is in another region; set or unset AWS_REGION",
    r"InvalidCertificate": transfers.UNTRUSTED,
    r"kind: Connect\b": transfers.UNREACHABLE,
    r"kind: Timeout": transfers.STALLED,
    _CUT_REPLY: transfers.DROPPED,
}


def get(url: Url, part: slice = WHOLE) -> tuple[memoryview, Version]:
    """Return a slice of the object's bytes, and its version."""
    span: Any = (part.start, part.stop)
    if part.stop is None:
        span = {"suffix": -part.start} if part.start < 0 else {"offset": part.start}

    def request(store: Any, key: str) -> tuple[memoryview, Version]:
        reply = obstore.get(store, key, options={} if part == WHOLE else {"range": span})
        version, (start, stop) = _version(reply.meta), reply.range
        if len(content := memoryview(reply.bytes())) != stop - start:
            raise TransientError(transfers.DROPPED)
        return content, version

    return _sent(url, request)


def download(url: Url, file: BinaryIO, check_size: Callable[[int], None]) -> Version:
    """Copy all of it into `file`. Buckets send ranges, so only an empty object needs this."""
    content, version = get(url)
    file.write(content)
    return version


def version_of(url: Url) -> Version | None:
    """Return None if there is no such object."""
    with suppress(FileNotFoundError):
        return _version(_sent(url, obstore.head))
    return None


def _version(meta: Any) -> Version:
    """The date counts too: it reveals a store that was written again with equal metadata."""
    return Version(meta["size"], f"{meta['e_tag']}{meta['last_modified']}")


def put(url: Url, content: Any, *, replace: bool = True) -> None:
    """Upload bytes or a file. The object appears whole or not at all."""
    size = content.stat().st_size if isinstance(content, Path) else len(content)
    part = max(transfers.PIECE_BYTES, size // _MOST_PARTS)
    mode: Any = "overwrite" if replace or size > part else "create"  # "create" needs a single part
    upload = partial(obstore.put, file=content, mode=mode, chunk_size=part, max_concurrency=4)
    _sent(url, upload, UPLOAD_SECONDS)


def members(url: Url) -> Iterator[str]:
    """Yield the names of all objects under a prefix, relative to it."""
    last, listings = None, list[Any]()

    def next_page(store: Any, key: str) -> list[Any]:
        """A listing that has failed is not put back, so that a new one continues after `last`."""
        new = partial(obstore.list, store, key, offset=last, chunk_size=1000)
        page = next(listing := listings.pop() if listings else new(), [])
        listings.append(listing)
        return list(page)

    while page := _sent(url, next_page):
        last = page[-1]["path"]
        yield from (name for meta in page if (name := meta["path"][len(url.path) + 1 :]))


def folders(url: Url) -> list[str]:
    """Return the names of the prefixes directly under `url`."""
    prefixes = _sent(url, obstore.list_with_delimiter)["common_prefixes"]
    return [prefix.rpartition("/")[2] for prefix in prefixes]


def delete(urls: Sequence[Url]) -> None:
    """Delete objects of one bucket, which have to exist."""
    if urls:
        _sent(urls[0], lambda store, _: obstore.delete(store, [url.path for url in urls]))


def _sent(url: Url, request: Callable[[Any, str], Answer], patience: float = 0) -> Answer:
    """Call `request(store, key)`. obstore tries again itself, but not after every cut reply."""
    if _first_process() != os.getpid():  # a request would wait for threads that were not copied
        raise OSError(
            "this process was forked from one that had already used a bucket, so it cannot use "
            "any; start it with multiprocessing's 'spawn' or 'forkserver' method"
        )

    def attempt() -> Answer:
        bucket, seconds = url._replace(path=""), patience or transfers.STALL_SECONDS
        try:
            return request(_store(bucket, seconds, clouds.variables()), url.path)
        except (exceptions.BaseError, FileNotFoundError, ValueError) as error:
            failure = _failure(url, error)
        raise failure  # not from obstore's error, which quotes the query and the server's reply

    return transfers.retried(attempt)


_first_process = cache(os.getpid)


@lru_cache(256)  # each store has its own connections, and takes 10 ms to make
def _store(bucket: Url, patience: float, variables: tuple[tuple[str, str], ...]) -> Any:
    if not re.fullmatch(r"[\w.$-]+", bucket.host, re.ASCII):
        raise OSError(f"{bucket.host!r} is not the name of a bucket")
    timeouts = {"read_timeout": timedelta(seconds=patience), "timeout": timedelta(hours=1)}
    retry = {
        "max_retries": transfers.RETRIES,
        "retry_timeout": timedelta(seconds=transfers.RETRY_SECONDS),
        "backoff": {
            "init_backoff": timedelta(seconds=transfers.FIRST_PAUSE_SECONDS),
            "max_backoff": timedelta(seconds=transfers.LONGEST_PAUSE_SECONDS),
            "base": 3,
        },
    }
    kind: Any = {"s3": S3Store, "gs": GCSStore, "az": AzureStore}[bucket.scheme]
    settings = clouds.settings(bucket, dict(variables))
    client = {"allow_http": True, **timeouts}
    return kind(bucket.host, client_options=client, retry_config=retry, **settings)


def _failure(url: Url, error: Exception) -> OSError:
    text = str(error)
    if isinstance(error, exceptions.AlreadyExistsError):
        return FileExistsError()
    if re.search("/latest/(api|meta)|computeMetadata|/metadata/identity", text):
        return OSError(clouds.no_credentials(url))
    if status := re.search(r"status code: ((\d+)[\w ']*)", text):
        code = re.search(r"<Code>(\w+)</Code>", text)
        answer = status[1].strip() + (f" ({code[1]})" if code else "")
        again = ", also when asked again" if re.search(r"after \d+ retries", text) else ""
        kind = transfers.STATUS_ERRORS.get(int(status[2]), OSError)
        lacks_bucket = kind is FileNotFoundError and code and "Bucket" in code[1]
        return (OSError if lacks_bucket else kind)(f"the server answers {answer}{again}")
    known = (cause for sign, cause in _CAUSES.items() if re.search(sign, text))
    is_transient = re.search(_CUT_REPLY, text) and f"after {transfers.RETRIES} retries" not in text
    cause = next(known, None) or scrubbed(text.partition("\n")[0])[:300]
    return (TransientError if is_transient else OSError)(cause)
