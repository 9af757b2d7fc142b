"""From S3 to S3 on workers that have their own folder, endpoint and credentials."""

import filecmp
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from rasters import UTM, noise, save
from servers import Server, every_seventh, s3_settings

distributed = pytest.importorskip("distributed")

X = noise((600, 600), high=60_000)
PROGRAM = """
from maxpool.cli import main
from maxpool.execute import tiling
tiling._TILE_BYTES = 1 << 17
main()
"""
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def workers(s3_address, tmp_path_factory):
    """`server` is the workers' way to S3."""
    home = str(tmp_path_factory.mktemp("workers"))
    with Server(upstream=s3_address) as server:
        own = s3_settings(server.url) | {"AWS_ACCESS_KEY_ID": "worker", "TMPDIR": home}
        cluster = distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            env=own,
        )
        with cluster, distributed.Client(cluster, set_as_default=False) as client:
            client.server, client.home = server, Path(home)
            yield client


@pytest.fixture
def archive(bucket, workers, small_tiles, monkeypatch):
    monkeypatch.setattr("maxpool.scenes.halving._LONGEST_TILE", 256)
    save("in.tif", X, tiled=True, compress="deflate", **UTM)
    days = np.array(["2024-01-05", "2024-01-20", "2024-03-01"], "M8[ns]")
    cube = xr.Dataset({"heat": (("time", "y", "x"), noise((3, 300, 300), "f4"))}, {"time": days})
    cube.to_zarr("in.zarr", encoding={"heat": {"chunks": (1, 150, 150)}})
    cube.to_netcdf("in.nc")
    for day, cells in zip(("20240105", "20240120", "20240301"), np.split(X, 3, 1), strict=True):
        save(f"{day}.tif", cells, tiled=True, **UTM)
    bucket.upload(*os.listdir())
    os.mkdir("out")
    workers.wait_for_workers(2, timeout=60)
    workers.server.fault = lambda request: None
    workers.server.requests.clear()


def cells_of(path):
    """Each array of a store, by its path."""
    folders = (
        file.parent for file in Path(path).rglob("*") if file.name in ("zarr.json", ".zarray")
    )
    nodes = {folder.relative_to(path): zarr.open(str(folder), mode="r") for folder in folders}
    return {
        at: (node[...], dict(node.attrs)) for at, node in nodes.items() if hasattr(node, "shape")
    }


@pytest.mark.parametrize(
    "line",
    [
        "pool {0}in.tif {0}out/a.zarr -k 3 -s 2 --coords {0}out/b.zarr",
        "pool {0}in.nc {0}out/a.zarr -k 2",
        "composite {0}in.zarr -o {0}out/a.zarr --every month --when {0}out/b.zarr",
        "composite {0}20240105.tif {0}20240120.tif {0}20240301.tif -o {0}out/a.zarr --every month",
        "peaks {0}in.tif {0}out/a.csv --background 9 --mask {0}in.tif --mask-bits 0",
        "overviews {0}in.tif {0}out/a.zarr",
    ],
)
def test_the_local_result_though_requests_fail(run, bucket, workers, archive, line):
    run(line.format(""))
    workers.server.fault = every_seventh
    run(f"{line.format(bucket.url + '/')} --scheduler {workers.scheduler.address}")
    got = bucket.download() / "out"
    assert sorted(os.listdir(got)) == sorted(os.listdir("out"))
    if "peaks" in line:
        assert filecmp.cmp("out/a.csv", got / "a.csv", False)
    else:
        np.testing.assert_equal(cells_of(got), cells_of("out"))
    assert all(
        "=worker/" in request.headers["authorization"] for request in workers.server.requests
    )
    assert not any("/heat/c/" in r.path or "band_data/c/" in r.path for r in bucket.server.requests)
    assert not list(workers.home.glob("maxpool-*"))


def at_a_chunk(workers, action):
    """Do `action` once, when the workers have written a few chunks."""
    done = threading.Lock()

    def fault(request):
        written = sum(r.method == "PUT" for r in workers.server.requests)
        if request.method == "PUT" and written > 3 and done.acquire(False):
            action()

    workers.server.fault = fault
    return done


def test_a_killed_worker(run, bucket, workers, archive):
    run("overviews in.tif out/a.zarr")
    victim = next(iter(workers.run(os.getpid).values()))
    killed = at_a_chunk(workers, pytest.importorskip("psutil").Process(victim).kill)
    run(
        f"overviews {bucket.url}/in.tif {bucket.url}/a.zarr --scheduler {workers.scheduler.address}"
    )
    assert killed.locked()
    np.testing.assert_equal(cells_of(bucket.download() / "a.zarr"), cells_of("out/a.zarr"))


def test_a_killed_command_can_be_run_again(run, bucket, workers, archive):
    run("pool in.tif out/a.zarr -k 2")
    line = (
        f"pool {bucket.url}/in.tif {bucket.url}/a.zarr -k 2 --scheduler {workers.scheduler.address}"
    )
    with subprocess.Popen([sys.executable, "-c", PROGRAM, *line.split()]) as program:
        at_a_chunk(workers, program.kill)
    assert program.returncode not in (0, 1)
    while any(workers.processing().values()):
        time.sleep(0.05)
    assert cells_of(bucket.download("remains") / "a.zarr") == {}
    assert len(list(Path("remains/a.zarr").rglob("*"))) > 3
    run(line)
    np.testing.assert_equal(cells_of(bucket.download() / "a.zarr"), cells_of("out/a.zarr"))


def test_workers_read_the_version_that_the_command_saw(run, bucket, workers, archive):
    save("other.tif", X // 2, tiled=True, compress="deflate", **UTM)
    replaced = threading.Lock()

    def replace(request):
        if replaced.acquire(False):
            bucket.store.put("in.tif", Path("other.tif"))

    workers.server.fault = replace
    line = (
        f"pool {bucket.url}/in.tif {bucket.url}/a.zarr -k 2 --scheduler {workers.scheduler.address}"
    )
    assert "has changed during the job" in run(line, 1).err
    assert not any(key.startswith("a.zarr") for key in bucket.names())
