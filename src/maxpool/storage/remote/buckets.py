"""Request objects from S3, Google Cloud Storage and Azure, through obstore.

Every failure is an OSError that names its cause and holds no secret.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import obstore
from obstore import exceptions
from obstore.store import AzureStore, GCSStore, S3Store

from ...signals import interruptible
from ...urls import Url, scrubbed
from .. import scope
from ..files import WHOLE
from . import clouds, transfers
from .transfers import Answer, TransientError, Version

UPLOAD_SECONDS = 60  # This timeout is long, since a server does not reply until an upload ends.
_COPY_SECONDS = 600
_MOST_PARTS = 9000  # An upload is cut into at most this many parts; S3 allows 10,000.
_ERRORS: dict[type[Exception], type[OSError]] = {
    FileNotFoundError: FileNotFoundError,
    exceptions.PermissionDeniedError: PermissionError,
    exceptions.UnauthenticatedError: PermissionError,
}
_METADATA_SERVICE = "/computeMetadata/v1/instance/|/metadata/identity/oauth2/token"
_CUT_REPLY = r"Interrupted|kind: (Request|Body|Decode|Timeout)"
# obstore raises the same exception type for all of these failures. So each is recognized by a
# regular expression on the error's text, and mapped to an explanation for the user.
_CAUSES = {
    r"redirect without LOCATION": "the bucket is in another region; set or unset AWS_REGION",
    r"InvalidCertificate": transfers.UNTRUSTED,
    r"kind: Connect\b": transfers.UNREACHABLE,
    r"kind: Timeout": transfers.STALLED,
    _CUT_REPLY: transfers.DROPPED,
}


def get(url: Url, part: slice = WHOLE) -> tuple[memoryview, Version]:
    """Return a slice of the object's bytes, and its version."""
    span: Any = (part.start, part.stop) if part.stop is not None else {"offset": part.start}
    if part.start < 0 and url.scheme == "az":  # Azure has no ranges that count from the end.
        span = {"offset": max(_sent(url, obstore.head)["size"] + part.start, 0)}
    elif part.start < 0:
        span = {"suffix": -part.start}

    def request(store: Any, key: str) -> tuple[memoryview, Version]:
        reply = obstore.get(store, key, options={} if part == WHOLE else {"range": span})
        version, (start, stop) = _version(reply.meta), reply.range
        if len(content := memoryview(reply.bytes())) != stop - start:
            raise TransientError(transfers.DROPPED)
        return content, version

    return _sent(url, request)


def download(url: Url, file: BinaryIO, check_size: Callable[[int], None]) -> Version:
    """Download the whole object into `file`, and return its version.

    This is the fallback for when range requests fail, which in a bucket happens only for an empty
    object. So `check_size` is not needed.
    """
    content, version = get(url)
    file.write(content)
    return version


def version_of(url: Url) -> Version | None:
    """Return the object's size, ETag and date, or None if there is no such object."""
    return (meta := head(url)) and _version(meta)


def head(url: Url) -> Any:
    """Return the object's metadata, or None if there is no such object."""
    with suppress(FileNotFoundError):
        return _sent(url, obstore.head)
    return None


def get_with_metadata(url: Url) -> tuple[bytes, Any]:
    def request(store: Any, key: str) -> tuple[bytes, Any]:
        meta = (reply := obstore.get(store, key)).meta
        return bytes(reply.bytes()), meta

    return _sent(url, request)


def _version(meta: Any) -> Version:
    """Return an object's size, ETag and modification time, from obstore's metadata.

    The time reveals that a Zarr store has been rewritten, even if the object that is being watched
    has the same content, and so the same ETag, as before.
    """
    return Version(
        meta["size"], (meta["e_tag"] or "").strip('"'), int(meta["last_modified"].timestamp())
    )


def put(url: Url, content: bytes) -> None:
    """Upload an object, which appears whole or not at all."""
    part = transfers.PIECE_BYTES
    _sent(
        url, partial(obstore.put, file=content, chunk_size=part, max_concurrency=4), UPLOAD_SECONDS
    )


def put_if(url: Url, content: bytes, over: Any) -> Any:
    """Write an object only if nobody has changed it since its metadata `over` was read.

    If `over` is None, write it only if it does not exist. Return the new version's metadata, or
    raise FileExistsError if the condition fails.
    """
    mode: Any = {key: over[key] for key in ("e_tag", "version") if over[key]} if over else "create"
    # Google Cloud Storage makes a write conditional on the object's generation (version number).
    # Some emulators report none, so write unconditionally there.
    if over and url.scheme == "gs" and not over["version"]:
        mode = "overwrite"
    try:
        return _sent(url, partial(obstore.put, file=content, mode=mode), UPLOAD_SECONDS)
    except FileNotFoundError:
        raise FileExistsError from None


def put_file(url: Url, path: Path, check: Callable[[], None], *, replace: bool = True) -> None:
    """Upload a file, calling `check` just before the request that makes the object appear."""
    size = path.stat().st_size
    if size > transfers.PIECE_BYTES:
        _put_in_parts(url, path, max(transfers.PIECE_BYTES, size // _MOST_PARTS), check, replace)
        return
    check()
    content = path.read_bytes()
    try:
        put(url, content) if replace else put_if(url, content, None)
    except FileExistsError:
        # The upload may have been retried after a success whose reply was lost. If the existing
        # object has exactly the uploaded content, take it for that and report no error.
        if get(url)[0] != content:
            raise


def _put_in_parts(
    url: Url, path: Path, part: int, check: Callable[[], None], replace: bool
) -> None:
    """Upload a file as a multipart upload, in parts of `part` bytes.

    obstore cannot make the request that completes the upload conditional. So just before that
    request, call `check`, and unless `replace` is set, raise FileExistsError if the object exists.
    """

    def check_again() -> None:
        check()
        with suppress(PermissionError):
            if not replace and head(url):
                raise FileExistsError

    def pieces() -> Generator[bytes]:
        with open(path, "rb") as file, interruptible():
            yield from iter(partial(file.read, part), b"")
        # obstore runs this generator during its upload, and cannot start another request on the
        # same thread. So send the requests of `check_again` from a second thread.
        with ThreadPoolExecutor(1) as other:
            other.submit(check_again).result()

    def upload(store: Any, key: str) -> None:
        with closing(pieces()) as content:
            obstore.put(store, key, content, chunk_size=part, max_concurrency=4)

    _sent(url, upload, UPLOAD_SECONDS)


def copy(source: Url, target: Url) -> None:
    """Copy an object within its bucket, where the server does the work."""
    _sent(source, lambda store, key: obstore.copy(store, key, target.path), _COPY_SECONDS)


def members(url: Url) -> Iterator[str]:
    """Yield the names of all objects under a prefix, relative to it."""
    last, listings = None, list[Any]()

    def next_page(store: Any, key: str) -> list[Any]:
        """Fetch the next page of object names and metadata.

        If the previous attempt failed, start a new listing after the last name received.
        """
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
    """Delete objects that lie in one bucket, ignoring those that do not exist.

    S3 deletes them all in one request. The other services get one request for each object.
    """

    def delete_all(some: Sequence[Url]) -> None:
        with suppress(FileNotFoundError):
            _sent(some[0], lambda store, _: obstore.delete(store, [url.path for url in some]))

    transfers.together(delete_all, [urls] if urls[0].scheme == "s3" else ([url] for url in urls))


def _sent(url: Url, request: Callable[[Any, str], Answer], patience: float = 0) -> Answer:
    """Return `request(store, key)` for `url`, with retries.

    obstore retries too, but not after every interrupted reply. `patience` is the read timeout in
    seconds.
    """
    # In a forked child, a request would wait for obstore's threads, which the child lacks.
    if _first_process() != os.getpid():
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
        # Raise outside the `except` block, so that no traceback shows obstore's own error. That
        # error quotes the URL's query string and the server's reply, which may hold secrets.
        raise failure

    return transfers.retried(attempt)


_first_process = cache(os.getpid)  # returns the id of the process that first used a bucket


@lru_cache(8)  # Cache the stores, since each has its own connections and takes 10 ms to make.
def _store(bucket: Url, patience: float, variables: clouds.Variables) -> Any:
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
    settings = clouds.settings(bucket, variables)
    client = {"allow_http": True, **timeouts, **settings.pop("client_options", {})}
    return kind(bucket.host, client_options=client, retry_config=retry, **settings)


scope.when_idle.append(_store.cache_clear)


def _failure(url: Url, error: Exception) -> OSError:
    """Convert an obstore error to the OSError that fits its status, without any secret."""
    text = str(error)
    if isinstance(error, exceptions.AlreadyExistsError | exceptions.PreconditionError):
        return FileExistsError()
    kind = next((ours for its, ours in _ERRORS.items() if isinstance(error, its)), None)
    if not kind and re.search(_METADATA_SERVICE, text):
        return OSError(clouds.no_credentials(url))
    if status := re.search(r"status code: ((\d+)[\w ']*)", text):
        code = re.search(r"<Code>(\w+)</Code>", text)
        answer = status[1].strip() + (f" ({code[1]})" if code else "")
        again = ", also when asked again" if re.search(r"after \d+ retries", text) else ""
        if code and code[1] in ("NoSuchBucket", "ContainerNotFound"):
            kind = OSError
        kind = kind or transfers.STATUS_ERRORS.get(int(status[2]), OSError)
        is_pattern = status[2] == "404" and "*" in url.path
        advice = "; a * in a URL is not expanded, so name each object" if is_pattern else ""
        return kind(f"the server answers {answer}{again}{advice}")
    known = (cause for sign, cause in _CAUSES.items() if re.search(sign, text))
    is_transient = re.search(_CUT_REPLY, text) and f"after {transfers.RETRIES} retries" not in text
    cause = next(known, None) or scrubbed(text.partition("\n")[0])[:300]
    return (kind or (TransientError if is_transient else OSError))(cause)
