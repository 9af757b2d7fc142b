"""Files that depend on others, and servers with habits, give what a local copy gives."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
import zarr
from rasters import UTM, noise, save

from maxpool import scenes
from maxpool.storage.remote import clouds
from maxpool.urls import Url

X = noise((128, 192), high=60_000)
pytestmark = pytest.mark.filterwarnings("ignore")


def peaks(run, name):
    return run(f"peaks {name} --top 20").out


@pytest.mark.parametrize("library", ["earliest", "v110"])
@pytest.mark.parametrize(
    "largest", [(2, 128, 192), (None, 300, 500), (2, None, 192), (2, 128, None), (9, None, None)]
)
def test_every_index_of_hdf5_chunks(web, library, largest):
    cells = np.stack([X, X[::-1]])
    with h5py.File("in.h5", "w", libver=(library, "v110")) as file:
        file.create_dataset("x", data=cells, chunks=(1, 64, 64), maxshape=largest, compression=1)
    scenes.pool(f"{web.url}/in.h5", "out.npy", window=1)
    np.testing.assert_array_equal(np.load("out.npy"), cells)


@pytest.mark.parametrize("name", ["top.h5", "joined.nc"])
def test_links_that_lead_on_to_further_files(run, web, monkeypatch, name):
    os.mkdir("data")
    with h5py.File("data/frames.h5", "w") as file:
        file["x"] = X
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    layout[...] = h5py.VirtualSource("frames.h5", "x", X.shape)
    with h5py.File("data/joined.nc", "w") as file:
        file.create_virtual_dataset("x", layout)
    with h5py.File("data/top.h5", "w") as file:
        file["x"] = h5py.ExternalLink("joined.nc", "x")
    assert peaks(run, f"{web.url}/data/{name}") == peaks(run, f"data/{name}")
    os.remove("data/frames.h5")
    assert "frames.h5, which is not beside it" in run(f"peaks {web.url}/data/{name}", 1).err


@pytest.mark.parametrize("sidecar", ["in.XML", "in.xml"])
def test_rpcs_in_a_vendors_file(run, web, sidecar):
    tifffile.imwrite("in.TIF", X)
    numbers = {"LINEOFFSET": 64, "SAMPOFFSET": 96, "LATOFFSET": 50, "LONGOFFSET": 10}
    numbers |= {"LINESCALE": 64, "SAMPSCALE": 96, "LATSCALE": 0.1, "LONGSCALE": 0.1}
    numbers |= {"HEIGHTOFFSET": 0, "HEIGHTSCALE": 100, "ERRBIAS": 1, "ERRRAND": 1}
    model = "".join(f"<{key}>{value}</{key}>" for key, value in numbers.items())
    for key, term in (("LINENUM", 2), ("LINEDEN", 0), ("SAMPNUM", 1), ("SAMPDEN", 0)):
        terms = " ".join(map(str, np.eye(20)[term]))
        model += f"<{key}COEFList><{key}COEF>{terms}</{key}COEF></{key}COEFList>"
    parts = f"<IMD><IMAGE><SATID>WV02</SATID></IMAGE></IMD><RPB><IMAGE>{model}</IMAGE></RPB>"
    Path(sidecar).write_text(f'<?xml version="1.0"?>\n<isd>{parts}</isd>')
    assert "lon" in (expected := peaks(run, "in.TIF"))
    assert peaks(run, f"{web.url}/in.TIF") == expected


@pytest.mark.parametrize("name", ["in.npy", "in.zarr"])
def test_a_server_that_sends_gzip(run, web, name):
    np.save("in.npy", X)
    zarr.create_array("in.zarr", data=X, chunks=(64, 64))

    def compressed(handler, request):
        path = Path(request.path[1:])
        if not path.is_file():
            return 404, {}, b""
        return 200, {"content-encoding": "gzip"}, gzip.compress(path.read_bytes(), mtime=0)

    web.RequestHandlerClass = type("Gzip", (web.RequestHandlerClass,), {"file": compressed})
    assert peaks(run, f"{web.url}/{name}") == peaks(run, name)


def test_a_gateway_that_signs_only_for_get(run, web):
    zarr.create_array("in.zarr", data=X, chunks=(64, 64))
    web.fault = lambda r: (
        403 if r.method != "GET" else None if r.query else (302, {"location": f"{r.path}?sig=1"})
    )
    assert peaks(run, f"{web.url}/in.zarr") == peaks(run, "in.zarr")


def test_a_proxy_gets_its_own_login(run, web, monkeypatch):
    """The proxy answers for a server whose port is closed."""
    np.save("in.npy", X)
    monkeypatch.setenv("http_proxy", web.url.replace("//", "//me:hush@"))
    monkeypatch.setenv("no_proxy", "")
    web.fault = lambda request: 410
    assert "410 Gone" in run("peaks http://127.0.0.1:9/in.npy", 1).err
    assert web.requests[0].path == "http://127.0.0.1:9/in.npy"
    assert web.requests[0].headers["proxy-authorization"] == "Basic bWU6aHVzaA=="


@pytest.mark.parametrize(
    "name", ["s3://b/a.tif?versionId=1", "gs://me:hush@b/a.tif", "az://b/a.tif?snapshot=1&sig=hush"]
)
def test_a_part_of_a_url_that_is_not_honoured(run, fast_bucket, name):
    np.save("in.npy", X)
    for line in (f"peaks {name}", f"pool in.npy {name} -k 2"):
        message = run(line, 2).err
        assert "not honoured" in message
        assert "hush" not in message
    assert not fast_bucket.requests


@pytest.mark.parametrize("where", ["string", "url"])
def test_shards_on_azure_with_a_signature(run, web, monkeypatch, where):
    zarr.create_array("box/in.zarr", data=X, chunks=(32, 32), shards=(64, 64))
    secret = "SharedAccessSignature=sv=1&sig=a" if where == "string" else "AccountKey=ZHVtbXk="
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", f"blobendpoint={web.url};{secret}")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "ZHVtbXk=")
    web.fault = lambda r: None if "sig=a" in r.query and "authorization" not in r.headers else 403
    name = "az://box/in.zarr" + "?sv=1&sig=a" * (where == "url")
    assert peaks(run, name) == peaks(run, "box/in.zarr")


def settings(url, **variables):
    return clouds.settings(Url.parse(url), tuple(variables.items()))


def test_settings_never_fall_through_to_another_host_or_identity(monkeypatch):
    """These only work out the settings, and send no request."""
    account = "AccountName=me;AccountKey=ZHVtbXk=;EndpointSuffix=core.example.invalid"
    found = settings("az://b", AZURE_STORAGE_CONNECTION_STRING=account)
    assert found["endpoint"] == "https://me.blob.core.example.invalid"
    for url, variables, cause in (
        ("az://b", {"AZURE_STORAGE_CONNECTION_STRING": f"{account};Other=1"}, "unknown"),
        ("az://b", {"AZURE_STORAGE_CONNECTION_STRING": "BlobEndpoint=http://127.0.0.1:9"}, "no cr"),
        ("gs://b", {"CPL_GS_ENDPOINT": "http://127.0.0.1:9"}, "not honoured"),
    ):
        with pytest.raises(OSError, match=cause):
            settings(url, **variables)


def test_a_profile_in_the_config_file(run, web, monkeypatch):
    os.mkdir("b")
    np.save("b/in.npy", X)
    keys = "aws_access_key_id=mine\naws_secret_access_key=dummy\nregion=eu-west-3"
    sso = (
        "sso_start_url=http://127.0.0.1:9\nsso_region=eu-west-3\nsso_account_id=1\nsso_role_name=r"
    )
    endpoint = f"endpoint_url={web.url}"
    Path("config").write_text(f"[profile a]\n{keys}\n{endpoint}\n[profile b]\n{sso}\n{endpoint}")
    monkeypatch.setenv("AWS_CONFIG_FILE", "config")
    monkeypatch.setenv("AWS_PROFILE", "b")
    assert "SSO" in run("peaks s3://b/in.npy", 1).err
    assert not web.requests
    monkeypatch.setenv("AWS_PROFILE", "a")
    assert peaks(run, "s3://b/in.npy") == peaks(run, "b/in.npy")
    assert all("=mine/" in r.headers["authorization"] for r in web.requests)
    assert all("/eu-west-3/" in r.headers["authorization"] for r in web.requests)


@pytest.mark.skipif(sys.platform != "linux", reason="counts open files in /proc")
def test_a_job_leaves_no_socket_open(web, bucket):
    bucket.upload(save("in.tif", X, **UTM))
    program = """
import os, sys, time
from maxpool import scenes
def sockets():
    links = (f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd"))
    inodes = {os.readlink(link)[8:-1] for link in links if os.path.islink(link)}
    return sum(line.split()[9] in inodes for line in open("/proc/net/tcp"))
for url in sys.argv[1:]:
    scenes.peaks(url)
deadline = time.time() + 10  # obstore closes them on a thread of its own
while sockets() and time.time() < deadline:
    time.sleep(0.01)
print(sockets())
"""
    urls = [f"{bucket.url}/in.tif", *(f"{web.url}/in.tif?sig={number}" for number in range(3))]
    assert subprocess.check_output([sys.executable, "-c", program, *urls], text=True) == "0\n"
