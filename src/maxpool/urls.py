"""Split URLs into their parts, and keep their passwords and queries out of sight.

`urllib.parse.urlsplit` is not used, because it ends the host at a "/", "?" or "#" in a password, so
that messages would show the password. It also reads s3://b/a#1.tif as the object "a", and drops
the tabs from an object's name.
"""

from __future__ import annotations

import posixpath
import re
from typing import NamedTuple
from urllib.parse import quote, unquote

# This matches "user:password@". A password may hold a slash, but ":80/" is a port.
_USER = r"(?:[^/?#@\s]*:(?!\d*/)[^@\s]*@)?(?:[^/?#\s]*@)?"
_PARTS = re.compile(rf"(https?|s3|gs|az)://({_USER})([^/?#]*)/?(.*)", re.IGNORECASE | re.DOTALL)
_GDAL_PREFIX = re.compile(r"/vsi(curl|s3|gs|az)(?:_streaming)?/")
# A URL may be embedded in a longer GDAL dataset name.
GDAL_URL = re.compile(rf'{_GDAL_PREFIX.pattern}[^"}}]+')
_CREDENTIALS = re.compile(f"(?<=://){_USER}")
_QUERY_OF_NAME = re.compile(r"((?:://|/vsicurl)[^?]*)\?.*", re.DOTALL)
_QUERY_IN_TEXT = re.compile(r"((?:://|/vsicurl)[^?\s]*)\?\S*[^\s:,'\")]")


class Redacted(str):
    """A URL that prints without its password and query string, to keep them out of messages.

    The attribute `whole` holds the complete URL.
    """

    whole: str

    def __eq__(self, other: object) -> bool:
        return self.whole == getattr(other, "whole", other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.whole)

    def __reduce__(self) -> tuple[object, ...]:
        return redacted, (self.whole,)


def redacted(name: str) -> str:
    """Wrap a URL so that it prints without its password and query. `whole` gives them back."""
    shown = _QUERY_OF_NAME.sub(r"\1", _CREDENTIALS.sub("", name))
    if len(shown) == len(name):
        return name
    hidden = Redacted(shown)
    hidden.whole = name
    return hidden


def whole(name: str) -> str:
    """Return a name with the password and the query that `redacted` has hidden."""
    return getattr(name, "whole", name)


def scrubbed(message: str) -> str:
    """Remove the passwords and queries of the URLs in a library's message."""
    return _QUERY_IN_TEXT.sub(r"\1", _CREDENTIALS.sub("", message))


def _normalised(path: str) -> str:
    return posixpath.normpath(f"/{path}").lstrip("/")


class Url(NamedTuple):
    """The address of a file on a web server or of an object in a bucket."""

    scheme: str
    user: str  # the user name, with ":password" if there is one
    host: str  # the host name, or the name of the bucket
    path: str  # has no slash at either end; percent-escaped for HTTP, and literal in a bucket
    query: str

    @classmethod
    def parse(cls, name: str) -> Url | None:
        """Parse a URL or a GDAL name such as /vsis3/…. Return None if `name` is neither."""
        if prefix := _GDAL_PREFIX.match(name := whole(name)):
            name = ("" if prefix[1] == "curl" else f"{prefix[1]}://") + name[prefix.end() :]
        if not (parts := _PARTS.fullmatch(name)):
            return None
        scheme, user, host, rest = parts[1].lower(), parts[2], parts[3], parts[4]
        path, _, query = (rest.partition("#")[0] if "http" in scheme else rest).partition("?")
        if "http" not in scheme:  # a doubled slash, as "$PREFIX/$NAME" gives, counts as one
            path = _normalised(path)
        return cls(scheme, user[:-1], host, path.rstrip("/"), query)

    @property
    def is_bucket(self) -> bool:
        return "http" not in self.scheme

    @property
    def file_name(self) -> str:
        last = posixpath.basename(self.path)
        return last if self.is_bucket else posixpath.basename(unquote(last))

    @property
    def name(self) -> str:
        """The URL as text, which prints without its secrets."""
        user, query = self.user and f"{self.user}@", self.query and f"?{self.query}"
        return redacted(f"{self.scheme}://{user}{self.host}/{self.path}{query}")

    @property
    def resolved(self) -> Url:
        """The URL in a canonical spelling and without its secrets, for comparing URLs."""
        path = self.path if self.is_bucket else quote(_normalised(unquote(self.path)))
        return Url(self.scheme, "", self.host.lower(), path, "")

    def __repr__(self) -> str:
        return str(self.name)

    def joined(self, relative: str) -> Url:
        """Return this URL with the path `relative` appended.

        The query string is kept, since it may hold an access token.
        """
        relative = relative if self.is_bucket else quote(relative)
        return self._replace(path=_normalised(f"{self.path}/{relative}"))

    def holds(self, other: Url) -> bool:
        """Return True if `other` is this URL, or lies inside it."""
        is_inside = not self.path or f"{other.path}/".startswith(f"{self.path}/")
        return (self.scheme, self.host) == (other.scheme, other.host) and is_inside
