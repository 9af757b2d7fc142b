"""Servers on loopback: one that counts requests and injects faults, and S3 behind it."""

import http.client
import os
import re
import socket
import subprocess
import sys
import threading
import time
import zlib
from contextlib import closing, contextmanager, suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

SECRET = "dummy-secret-key"
# A client that ignored its endpoint would find only a closed port.
CLOSED_PROXY = dict.fromkeys(("http_proxy", "https_proxy"), "http://127.0.0.1:9")
CLOSED_PROXY["no_proxy"] = "127.0.0.1"


class Request(NamedTuple):
    number: int
    method: str
    path: str
    query: str
    headers: dict


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        server = self.server
        path, _, query = self.path.partition("?")
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with server.lock:
            headers = {key.lower(): value for key, value in self.headers.items()}
            request = Request(len(server.requests), self.command, unquote(path), query, headers)
            server.requests.append(request)
        time.sleep(server.delay)
        fault = server.fault(request)
        if fault == "stall":
            server.closing.wait()
        if fault in ("stall", "drop"):
            self.close_connection = True
            return
        if isinstance(fault, int):
            fault = fault, {}
        if isinstance(fault, tuple):
            status, headers, body = *fault, b""
        elif server.objects is not None:
            with server.lock:
                status, headers, body = self.in_bucket(request, content)
        else:
            status, headers, body = self.forward(content) if server.upstream else self.file(request)
        if fault == "lose":
            self.close_connection = True
            return
        self.send_response(status)
        for key, value in ({"content-length": len(body)} | headers).items():
            self.send_header(key, str(value))
        self.end_headers()
        if fault in ("cut", "trickle"):
            body, self.close_connection = body[: len(body) // 2], True
        if self.command != "HEAD":
            with server.lock:
                server.sent += len(body)
            self.wfile.write(body)
        if fault == "trickle":
            server.closing.wait()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    def file(self, request):
        path = self.server.root / request.path.lstrip("/")
        if path.is_dir() and self.server.has_indexes and request.path.endswith("/"):
            links = (f'<a href="{p.name}{"/" * p.is_dir()}">' for p in path.iterdir())
            return 200, {}, f"<html>{''.join(links)}".encode()
        if not path.is_file():
            return 404, {}, b""
        with open(path, "rb") as file:
            found = os.fstat(file.fileno())
            size, headers = found.st_size, {}
            if self.server.has_versions:
                headers["etag"] = f'"{found.st_mtime_ns}-{size}"'
                headers["last-modified"] = formatdate(found.st_mtime, usegmt=True)
            wanted = re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers.get("range", ""))
            if not (wanted and self.server.has_ranges):
                return 200, headers, file.read()
            start = int(wanted[1]) if wanted[1] else max(size - int(wanted[2]), 0)
            stop = min(int(wanted[2]) + 1, size) if wanted[1] and wanted[2] else size
            if start >= size:
                return 416, {}, b""
            file.seek(start)
            headers["content-range"] = f"bytes {start}-{stop - 1}/{size}"
            return 206, headers, file.read(stop - start)

    def in_bucket(self, request, content):
        """Do as S3 does for whole objects, with conditions, copies, listings and deletions."""
        objects, key, query = self.server.objects, request.path[3:], dict(parse_qsl(request.query))
        if "list-type" in query:
            keys = [key for key in sorted(objects) if key.startswith(query.get("prefix", ""))]
            about = "<Size>1</Size><LastModified>2024-01-01T00:00:00Z</LastModified>"
            rows = (f"<Contents><Key>{key}</Key>{about}</Contents>" for key in keys)
            return 200, {}, f"<ListBucketResult>{''.join(rows)}</ListBucketResult>".encode()
        if request.method == "POST":
            for key in re.findall("<Key>(.*?)</Key>", content.decode()):
                objects.pop(key, None)
            return 200, {}, b"<DeleteResult><Deleted><Key>x</Key></Deleted></DeleteResult>"
        if request.method == "DELETE":
            return 404 if objects.pop(key, None) is None else 204, {}, b""
        if request.method == "PUT":
            if source := request.headers.get("x-amz-copy-source") or request.headers.get(
                "x-goog-copy-source"
            ):
                content = objects[unquote(source).lstrip("/")[2:]]
            wanted, etag = request.headers.get("if-match"), _etag(objects.get(key))
            if (wanted and wanted != etag) or ("if-none-match" in request.headers and etag):
                return 412, {}, b""
            objects[key] = content
            return 200, {"etag": _etag(content)}, b"<CopyObjectResult/>" if source else b""
        if key not in objects:
            return 404, {}, b""
        headers = {"etag": _etag(objects[key]), "last-modified": formatdate(1e9, usegmt=True)}
        return 200, headers, objects[key]

    def forward(self, content):
        with closing(http.client.HTTPConnection(self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, content, dict(self.headers))
            reply = upstream.getresponse()
            own = ("connection", "date", "server", "transfer-encoding")
            headers = {k.lower(): v for k, v in reply.getheaders() if k.lower() not in own}
            return reply.status, headers, reply.read()

    def log_message(self, *_):
        pass


def _etag(content):
    return None if content is None else f'"{zlib.crc32(content)}"'


class Server(ThreadingHTTPServer):
    """Serves the files under `root`, or is a bucket of `objects`, or passes on to `upstream`.

    `fault(request)` gives None, a status, a status and headers, "drop" (nothing is done), "lose"
    (it is done, but not answered), "cut" (half a reply), "stall" (silence) or "trickle" (half a
    reply, then silence).
    """

    request_queue_size = 256

    def __init__(self, root=None, upstream=None, objects=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.upstream = root and Path(root), upstream
        self.objects = objects
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock, self.closing = threading.Lock(), threading.Event()
        self.delay, self.has_ranges, self.has_versions = 0, True, True
        self.has_indexes = False
        self.fault = lambda request: None
        self.requests, self.sent = [], 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """A client may hang up."""

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


@contextmanager
def moto():
    """The address of a new S3 server."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | s3_settings(""), **quiet) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()


def s3_settings(endpoint):
    """With these, no client looks for credentials or a server anywhere else."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "dummy-id",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        **CLOSED_PROXY,
    }


def every_seventh(request):
    """A `fault` that passes, of each kind in turn."""
    kinds = 503, "cut", 429, "drop", 500
    return kinds[request.number // 7 % len(kinds)] if request.number % 7 == 1 else None
