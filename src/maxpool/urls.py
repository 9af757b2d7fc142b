"""URLs as text: their parts, and how their passwords and queries stay out of sight."""

from __future__ import annotations

import posixpath
import re
from typing import NamedTuple
from urllib.parse import quote, unquote

# A password may hold a slash, as cloud keys do. Digits before a slash are a port.
_USER = r"(?:[^/?#@\s]*:(?!\d*/)[^@\s]*@)?(?:[^/?#\s]*@)?"
_PARTS = re.compile(rf"(https?|s3|gs|az)://({_USER})([^/?#]*)/?(.*)", re.IGNORECASE | re.DOTALL)
_CREDENTIALS = re.compile(f"(?<=://){_USER}")
_QUERY_OF_NAME = re.compile(r"((?:://|/vsicurl)[^?]*)\?.*", re.DOTALL)
_QUERY_IN_TEXT = re.compile(r"((?:://|/vsicurl)[^?\s]*)\?\S*[^\s:,'\")]")


class Redacted(str):
    """A URL that prints without its password and query, so that no message or output has them."""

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
    """`name`, which if it is a URL prints without its secrets. `whole` gives them back."""
    shown = _QUERY_OF_NAME.sub(r"\1", _CREDENTIALS.sub("", name))
    if len(shown) == len(name):
        return name
    hidden = Redacted(shown)
    hidden.whole = name
    return hidden


def whole(name: str) -> str:
    return getattr(name, "whole", name)


def scrubbed(message: str) -> str:
    """A library's message, without the passwords and queries of the URLs in it."""
    return _QUERY_IN_TEXT.sub(r"\1", _CREDENTIALS.sub("", message))


class Url(NamedTuple):
    """Of a kind that the `cloud` extra reads."""

    scheme: str
    user: str  # with any password
    host: str  # or bucket
    path: str  # without slashes at its ends; escaped for HTTP, and literal in a bucket
    query: str

    @classmethod
    def parse(cls, name: str) -> Url | None:
        if not (found := _PARTS.fullmatch(whole(name))):
            return None
        scheme, user, host, rest = found[1].lower(), found[2], found[3], found[4]
        path, _, query = (rest.partition("#")[0] if "http" in scheme else rest).partition("?")
        if "http" not in scheme:  # a doubled slash, as "$PREFIX/$NAME" gives, counts as one
            path = "/".join(filter(None, path.split("/")))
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
        """As text, `redacted`."""
        user, query = self.user and f"{self.user}@", self.query and f"?{self.query}"
        return redacted(f"{self.scheme}://{user}{self.host}/{self.path}{query}")

    def __repr__(self) -> str:
        return str(self.name)

    def joined(self, relative: str) -> Url:
        """What lies inside it, or with `..` beside it. The query stays, for it may be a token."""
        path = f"/{self.path}/{relative if self.is_bucket else quote(relative)}"
        return self._replace(path=posixpath.normpath(path).lstrip("/"))

    def holds(self, other: Url) -> bool:
        """Whether `other` is this, or lies inside it."""
        is_inside = not self.path or f"{other.path}/".startswith(f"{self.path}/")
        return (self.scheme, self.host) == (other.scheme, other.host) and is_inside
