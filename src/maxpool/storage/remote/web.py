"""Request files from web servers, with redirects, cookies and logins from `.netrc`.

Every failure is an OSError that names its cause and holds no secret.
"""

from __future__ import annotations

import gzip
import io
import netrc
import os
import re
import ssl
import string
import urllib.request
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache
from http.client import HTTPException, HTTPResponse, InvalidURL, responses
from http.cookiejar import CookieJar
from typing import BinaryIO
from urllib.parse import quote, unquote, urljoin, urlsplit

from ...reporting import check_temporary_room
from ...urls import Url
from .. import scope
from ..files import WHOLE
from . import connections, transfers
from .transfers import NoRangesError, TransientError, Version, retried

_REDIRECTS, _MOST_REDIRECTS = (301, 302, 303, 307, 308), 20
# Up to this much of an error's body is read, so that the connection can be reused.
_LONGEST_REFUSAL_BYTES = 1 << 16
_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")
_LINK_TO_A_FOLDER = re.compile(r'href="(?:[^"]*/)?(\w[^"/?]*)/"', re.IGNORECASE)

_cookies = CookieJar()  # All requests share the cookies, so that one login serves all inputs.


def get(url: Url, part: slice = WHOLE) -> tuple[bytes, Version]:
    """Return a slice of the file's bytes, and its version."""
    last = "" if part.stop is None else part.stop - 1
    wanted = f"bytes={part.start}" if part.start < 0 else f"bytes={part.start}-{last}"

    def request() -> tuple[bytes, Version]:
        with _reply(url, None if part == WHOLE else wanted) as reply:
            if part == WHOLE:
                if not _encoding(reply):
                    return reply.read(), _version(reply)
                _copy(url, reply, decoded := io.BytesIO(), check_temporary_room)
                return decoded.getvalue(), _version(reply)
            sent = _CONTENT_RANGE.fullmatch(reply.headers.get("Content-Range", ""))
            if not sent or _encoding(reply):
                raise NoRangesError("the server has stopped sending parts of it")
            start, stop, _ = part.indices(int(sent[3]))
            if (int(sent[1]), int(sent[2]) + 1) != (start, stop):
                raise NoRangesError("the server sends other parts of it than were asked for")
            if len(content := reply.read()) != stop - start:
                raise TransientError(transfers.DROPPED)
            return content, _version(reply)

    return retried(request)


def download(url: Url, file: BinaryIO, check_size: Callable[[int], None]) -> Version:
    """Download the whole file into `file` in one request, and return its version."""

    def request() -> Version:
        with _reply(url) as reply:
            check_size((version := _version(reply)).size)
            file.seek(0)
            file.truncate()
            _copy(url, reply, file, check_size)
            return version

    return retried(request)


def _encoding(reply: HTTPResponse) -> str:
    return reply.headers.get("Content-Encoding", "").lower().removeprefix("identity")


def _copy(url: Url, reply: HTTPResponse, file: BinaryIO, check_size: Callable[[int], None]) -> None:
    """Copy an HTTP reply's body into `file`, decompressing it if its Content-Encoding is gzip.

    If the URL ends in .gz, the body is left compressed. Servers often send that header for such
    files too, but there the compression is part of the file.
    """
    encoding = "" if url.path.endswith(".gz") else _encoding(reply)
    if encoding not in ("", "gzip", "x-gzip"):
        raise OSError(f"the server sends it in the encoding {encoding!r}, which is not read")
    body = gzip.GzipFile(fileobj=reply) if encoding else reply
    while piece := body.read(transfers.PIECE_BYTES):
        check_size(file.tell() + len(piece))
        file.write(piece)
    if reply.length:
        raise TransientError(transfers.DROPPED)


def version_of(url: Url) -> Version | None:
    """Return the file's version, or None if it is absent. Signed URLs forbid HEAD, so use GET."""

    def request() -> Version:
        with _reply(url, "bytes=0-0") as reply:
            return _version(reply)

    with suppress(FileNotFoundError):
        return retried(request)
    return None


def folders(url: Url) -> list[str] | None:
    """Return the folders that the server's index page links to, or None if it has no such page."""
    with suppress(OSError):
        page = get(url._replace(path=f"{url.path}/"))[0].decode(errors="replace")
        return [unquote(name) for name in _LINK_TO_A_FOLDER.findall(page)]
    return None


def _version(reply: HTTPResponse) -> Version:
    """Read a reply's size and ETag, or its date if it has no ETag. An unknown size is -1."""
    headers = reply.headers
    size = headers.get("Content-Range", "").partition("/")[2] or headers.get("Content-Length", "")
    etag, modified = headers.get("ETag", "").removeprefix("W/").strip('"'), 0
    if not etag and (date := parsedate_tz(headers.get("Last-Modified", ""))):
        modified = mktime_tz(date)
    return Version(int(size) if size.isdigit() else -1, etag, modified)


@contextmanager
def _reply(url: Url, byte_range: str | None = None) -> Iterator[HTTPResponse]:
    """Send a GET, follow its redirects, and give the successful reply with its body unread."""
    address = f"{url.scheme}://{url.host}/{url.path}{url.query and '?'}{url.query}"
    try:
        for _ in range(_MOST_REDIRECTS):
            with connections.get(request := _request(url, address, byte_range)) as reply:
                if "Set-Cookie" in reply.headers:
                    _cookies.extract_cookies(reply, request)
                if (status := reply.status) in (200, 206):
                    yield reply
                    return
                reply.read(_LONGEST_REFUSAL_BYTES)
            if status not in _REDIRECTS or "Location" not in reply.headers:
                raise _refusal(status)
            address = urljoin(
                address, quote(reply.headers["Location"], string.punctuation, "latin-1")
            )
    except (InvalidURL, ValueError):  # Hide the original message, which would quote the query.
        raise OSError("its address, or one that it redirects to, is malformed") from None
    except TimeoutError:
        raise TransientError(transfers.STALLED) from None
    except (ConnectionError, EOFError, HTTPException, ssl.SSLError):
        raise TransientError(transfers.DROPPED) from None
    except zlib.error:
        raise OSError("the server sends damaged gzip") from None
    raise OSError("the server redirects without end; it may want a login in .netrc")


def _refusal(status: int) -> OSError:
    answer = f"the server answers {status} {responses.get(status, '')}".rstrip()
    if status in (408, 429) or status >= 500:
        return TransientError(f"{answer}, also when asked again")
    return transfers.STATUS_ERRORS.get(status, OSError)(answer)


def _request(url: Url, address: str, byte_range: str | None) -> urllib.request.Request:
    """Build a request for `address`, with only the cookies and the login of its own host."""
    headers = {"User-Agent": "maxpool"} | ({"Range": byte_range} if byte_range else {})
    request = urllib.request.Request(quote(address, string.punctuation), headers=headers)
    if request.type not in ("http", "https") or "@" in request.host:
        raise InvalidURL
    login = _logins(os.environ.get("NETRC")).get(urlsplit(address).hostname)
    if url.user and (request.type, request.host) == (url.scheme, url.host):
        login = unquote(url.user if ":" in url.user else f"{url.user}:")
    # Never send a login after a redirect from HTTPS to HTTP.
    if login and (request.type == "https" or url.scheme == "http"):
        request.add_header("Authorization", connections.basic(login))
    if len(_cookies):
        _cookies.add_cookie_header(request)
    return request


@lru_cache
def _logins(path: str | None) -> dict[str | None, str]:
    """Return "user:password" for each host that the `.netrc` file names."""
    try:
        return {host: f"{entry[0]}:{entry[2]}" for host, entry in netrc.netrc(path).hosts.items()}
    except OSError:
        return {}
    except netrc.NetrcParseError:  # Hide the original message, which may quote a password.
        raise OSError("the .netrc file is malformed, or other users can read it") from None


scope.when_idle.append(_logins.cache_clear)
