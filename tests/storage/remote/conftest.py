import os
import urllib.request
from importlib.util import find_spec
from pathlib import Path

import pytest
from servers import CLOSED_PROXY, Server, moto, s3_settings

obstore = pytest.importorskip("obstore")


@pytest.fixture(autouse=True)
def nowhere_else(monkeypatch, tmp_path):
    """No credentials of the user's, and an empty folder to work in."""
    from maxpool.storage.remote import claims, transfers

    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "GS_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "NETRC"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    for name, value in CLOSED_PROXY.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(transfers, "FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr(transfers, "LONGEST_PAUSE_SECONDS", 0.005)
    monkeypatch.setattr(claims, "TRUST_SECONDS", 0.2)
    monkeypatch.setattr(claims, "SILENCE_SECONDS", 0.1)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def web(tmp_path):
    """Serves the working directory."""
    with Server(tmp_path) as server:
        yield server


@pytest.fixture(scope="session")
def s3_address():
    if not find_spec("moto"):  # which is not imported here, since it is slow
        pytest.skip("needs moto")
    with moto() as address:
        yield address


class Bucket:
    """`server` stands between maxpool and S3. The methods go straight to S3."""

    def __init__(self, server):
        self.server, name = server, f"bucket-{os.urandom(4).hex()}"
        self.url, endpoint = f"s3://{name}", f"http://{server.upstream}"
        urllib.request.urlopen(urllib.request.Request(f"{endpoint}/{name}", method="PUT")).close()
        options = {"endpoint": endpoint, "client_options": {"allow_http": True}}
        keys = {"access_key_id": "dummy", "secret_access_key": "dummy"}
        self.store = obstore.store.S3Store(name, **options, **keys)

    def names(self):
        return sorted(meta["path"] for meta in self.store.list().collect())

    def upload(self, *names):
        for file in (file for name in map(Path, names) for file in (name, *name.rglob("*"))):
            if file.is_file():
                self.store.put(file.as_posix(), file)

    def download(self, folder="got"):
        for key in self.names():
            Path(folder, key).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, key).write_bytes(self.store.get(key).bytes())
        return Path(folder)


@pytest.fixture
def bucket(s3_address, nowhere_else, monkeypatch):
    with Server(upstream=s3_address) as server:
        for name, value in s3_settings(server.url).items():
            monkeypatch.setenv(name, value)
        yield Bucket(server)


@pytest.fixture
def fast_bucket(nowhere_else, monkeypatch):
    """The bucket s3://b, held in memory. It answers ten times as fast as moto."""
    with Server(objects={}) as server:
        for name, value in s3_settings(server.url).items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def run(run):
    return lambda line, status=0: run(line, status=status)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr("maxpool.execute.tiling._TILE_BYTES", 1 << 17)
