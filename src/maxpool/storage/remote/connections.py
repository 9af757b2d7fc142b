"""Connections to web servers, directly or through the proxy that the environment names.

The connections come from `http.client`. urllib3 takes twice the processor time for each request,
which slows a job on small chunks by a third, and obstore's web client has no cookies or logins.
"""

from __future__ import annotations

import base64
import os
import ssl
import threading
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection
from urllib.parse import SplitResult, unquote, urlsplit

import certifi

from .. import scope
from . import transfers

# Idle connections, each with its (scheme, host), oldest first.
_idle: list[tuple[tuple[str, str], HTTPConnection]] = []
_lock = threading.Lock()


@contextmanager
def get(request: urllib.request.Request) -> Iterator[HTTPResponse]:
    """Send one GET. If its reply is read to the end, the connection serves a later request."""
    server, headers = (request.type, request.host), dict(request.header_items())
    target = request.selector
    if request.type == "http" and (proxy := _proxy(*server)):
        target, headers = f"http://{request.host}{target}", headers | _proxy_login(proxy)
    while True:
        connection = (reused := _take(server)) or _connect(*server)
        try:
            connection.request("GET", target, headers=headers)
            reply = connection.getresponse()
            break
        except BaseException as error:
            connection.close()
            # A server may have closed an idle connection, so retry in that case only.
            if not (reused and isinstance(error, ConnectionError)):
                raise
    surplus: HTTPConnection | None = connection
    try:
        yield reply
        if reply.isclosed() and not reply.length and connection.sock:
            with _lock:
                _idle.append((server, connection))
                surplus = _idle.pop(0)[1] if len(_idle) > transfers.IN_FLIGHT else None
    finally:
        reply.close()
        if surplus:
            surplus.close()


def _take(server: tuple[str, str]) -> HTTPConnection | None:
    with _lock:
        for at in reversed(range(len(_idle))):
            if _idle[at][0] == server:
                return _idle.pop(at)[1]
    return None


def _connect(scheme: str, host: str) -> HTTPConnection:
    proxy, seconds = _proxy(scheme, host), transfers.STALL_SECONDS
    address = proxy.netloc.rpartition("@")[2] if proxy else host
    connection = HTTPConnection(address, timeout=seconds)
    if scheme == "https":
        connection = HTTPSConnection(address, timeout=seconds, context=_trusted())
        if proxy:
            connection.set_tunnel(host, headers=_proxy_login(proxy))
    try:
        connection.connect()
    except ssl.SSLCertVerificationError:
        raise OSError(transfers.UNTRUSTED) from None
    except OSError:
        connection.close()
        raise transfers.TransientError(transfers.UNREACHABLE) from None
    return connection


@cache
def _trusted() -> ssl.SSLContext:
    """Return a TLS context that trusts the system's certificate authorities and Mozilla's.

    Mozilla's are added because Python on macOS finds no authorities of its own.
    """
    context = ssl.create_default_context()
    context.load_verify_locations(os.environ.get("CURL_CA_BUNDLE") or certifi.where())
    return context


@lru_cache(64)
def _proxy(scheme: str, host: str) -> SplitResult | None:
    proxies = {} if urllib.request.proxy_bypass(host) else urllib.request.getproxies()
    if not (address := proxies.get(scheme) or proxies.get("all")):
        return None
    if (proxy := urlsplit(address if "://" in address else f"http://{address}")).scheme != "http":
        raise OSError(f"the proxy's address has to begin with http://, not {proxy.scheme}://")
    return proxy


def _proxy_login(proxy: SplitResult) -> dict[str, str]:
    login = unquote(proxy.netloc.rpartition("@")[0])
    return {"Proxy-Authorization": basic(login)} if login else {}


def basic(login: str) -> str:
    """Encode "user:password" as the value of a Basic authorization header."""
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def _close_idle() -> None:
    _proxy.cache_clear()
    with _lock:
        while _idle:
            _idle.pop()[1].close()


def _after_fork() -> None:
    """Reset a forked child's lock and connections, which it must not share with its parent."""
    global _lock
    _lock = threading.Lock()
    _close_idle()


scope.when_idle.append(_close_idle)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
