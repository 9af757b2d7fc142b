"""A web server with TLS is read if its certificate is trusted, directly or through a proxy."""

import select
import socket
import socketserver
import ssl
import threading

import numpy as np
import pytest
from rasters import noise, save
from servers import Server

from maxpool import max_pool
from maxpool.storage.remote import connections

trustme = pytest.importorskip("trustme")


@pytest.fixture
def address(tmp_path):
    """Serve the working directory, with a certificate from the authority in `ca.pem`."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path("ca.pem")

    class SecureServer(Server):
        def server_activate(self):
            self.socket = context.wrap_socket(self.socket, server_side=True)
            super().server_activate()

    connections._trusted.cache_clear()
    with SecureServer(tmp_path) as server:
        yield f"https://127.0.0.1:{server.server_port}"
    connections._trusted.cache_clear()


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.lines += iter(self.rfile.readline, b"\r\n")
        port = int(self.server.lines[0].split()[1].rpartition(b":")[2])
        with socket.create_connection(("127.0.0.1", port)) as upstream:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {upstream: self.request, self.request: upstream}
            while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)


def test_only_a_trusted_certificate_is_accepted(run, address, monkeypatch):
    save("in.tif", x := noise((8, 8)))
    assert "certificate" in run(f"pool {address}/in.tif out.npy -k 2", status=1).err
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    connections._trusted.cache_clear()
    run(f"pool {address}/in.tif out.npy -k 2")
    np.testing.assert_array_equal(np.load("out.npy"), max_pool(x, 2))


def test_a_proxy_sees_its_own_login_and_not_the_request(run, address, monkeypatch):
    save("in.tif", x := noise((8, 8)))
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.lines, proxy.daemon_threads = [], True
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("https_proxy", f"http://me:pw@127.0.0.1:{proxy.server_address[1]}")
        monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
        monkeypatch.delenv("no_proxy")
        run(f"pool {address}/in.tif?token=secret out.npy -k 2")
        proxy.shutdown()
    np.testing.assert_array_equal(np.load("out.npy"), max_pool(x, 2))
    seen = b"".join(proxy.lines)
    assert seen.startswith(b"CONNECT") and b"Basic bWU6cHc=" in seen and b"secret" not in seen
