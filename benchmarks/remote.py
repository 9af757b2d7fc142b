"""Jobs on URLs, against servers on loopback. Prints Markdown tables.

python benchmarks/remote.py latency    whole commands, with and without a delay for each request
python benchmarks/remote.py cluster    from S3 (moto) to S3 on two Dask workers

Needs the `raster`, `dask` and `cloud` extras, moto, and 2 GB in `--folder`. Linux only.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import urllib.request
import warnings
from collections import Counter
from pathlib import Path
from statistics import median

import compressed
import h5py
import numpy as np
import rasterio.shutil
import xarray as xr
import zarr
from files import LAUNCHER, MAXPOOL, header, row
from obstore.store import S3Store
from scale_out import on_cluster

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from servers import Server, moto, s3_settings

DELAY_SECONDS = 0.05
SIDE = 11264  # of the Cloud Optimized GeoTIFF, for about 130 MB


def files_in(name):
    return [file for file in (Path(name), *Path(name).rglob("*")) if file.is_file()]


def make_inputs():
    if not Path("cog.tif").exists():
        plain = compressed.geotiff("plain.tif", SIDE, SIDE, 512)
        options = {"compress": "deflate", "predictor": 2, "level": 1, "overviews": "none"}
        rasterio.shutil.copy(plain, "cog.tif", driver="COG", **options)
    if not Path("chunks.zarr").exists():
        cells = compressed.relief(np.arange(25 * 256), np.arange(40 * 256), 0, 8).astype("f4")
        zarr.create(store="chunks.zarr", shape=cells.shape, chunks=256, dtype="f4")[...] = cells
        with h5py.File("chunks.h5", "w") as file:
            file.create_dataset("x", data=cells, chunks=(256, 256), compression=1, shuffle=True)


def command(line):
    """Its seconds and megabytes."""
    words = [sys.executable, "-c", LAUNCHER, *f"{MAXPOOL} {line} -q --overwrite".split()]
    return tuple(map(float, subprocess.check_output(words).split()))


def latency(options):
    make_inputs()
    header(
        *("Job", "MB", "From disk, s", "No delay, s", "50 ms, s", "Ratio"),
        *("Requests", "Bytes ÷ file's", "Peak MB"),
    )
    for title, name, line in (
        ("`pool -k 8`, COG", "cog.tif", "pool {} out.tif -k 8"),
        ("`peaks`, COG", "cog.tif", "peaks {} out.csv"),
        ("`pool -k 8`, Zarr of 1,000 chunks", "chunks.zarr", "pool {} out.zarr -k 8"),
        ("`peaks`, the same", "chunks.zarr", "peaks {} out.csv"),
        ("`pool -k 8`, HDF5 of 1,000 chunks", "chunks.h5", "pool {} out.npy -k 8"),
    ):
        if options.only not in title:
            continue
        size, runs = sum(file.stat().st_size for file in files_in(name)), []
        with Server(".") as server:
            for _ in range(options.rounds):
                runs.append([command(line.format(name))])
                for server.delay in (0, DELAY_SECONDS):
                    server.requests, server.sent = [], 0
                    runs[-1].append(command(line.format(f"{server.url}/{name}")))
        disk, near, far = (median(each[at][0] for each in runs) for at in range(3))
        row(
            *(title, round(size / 1e6), disk, near, far, f"{far / near:.2f}×"),
            *(len(server.requests), f"{server.sent / size:.3f}", round(runs[-1][2][1])),
        )


def cluster(options):
    """The server shares the cores, so the rate is by the workers' own processor time."""
    warnings.filterwarnings("ignore", "Consolidated metadata")
    shape, chunks = (16, 4096, 4096), (1, 2048, 2048)
    if not Path("archive.zarr").exists():
        cells = np.random.default_rng(0).random(shape, "f4")
        days = np.datetime64("2024-01-01", "ns") + np.arange(16) * np.timedelta64(4, "D")
        archive = xr.Dataset({"heat": (("time", "y", "x"), cells)}, {"time": days})
        archive.to_zarr("archive.zarr", encoding={"heat": {"chunks": chunks}})
    with moto() as address, Server(upstream=address) as server:
        os.environ.update(s3_settings(server.url))
        urllib.request.urlopen(urllib.request.Request(f"{server.url}/data", method="PUT")).close()
        store = S3Store("data", client_options={"allow_http": True})
        for file in files_in("archive.zarr"):
            store.put(file.as_posix(), file.read_bytes(), use_multipart=False)
        header("Job", "Seconds", "MB/s a core", "GET", "PUT", "Others", "Peak MB of a worker")
        for title, line in (
            ("`pool -k 8`", "pool {0} s3://data/small.zarr -k 8"),
            ("`composite --every month`", "composite {0} -o s3://data/months.zarr --every month"),
            ("`peaks --band all`", "peaks {0} s3://data/peaks.csv --band all"),
            ("`overviews`", "overviews {0} s3://data/levels.zarr"),
        ):
            if options.only not in title:
                continue
            server.requests, server.delay = [], DELAY_SECONDS
            words = f"{MAXPOOL} {line.format('s3://data/archive.zarr')} -q --scheduler".split()
            took, memory, busy = on_cluster(
                lambda address, words=words: subprocess.run([*words, address], check=True)
            )
            counts = Counter(request.method for request in server.requests)
            reads, writes = counts.pop("GET", 0), counts.pop("PUT", 0)
            rate = round(4 * np.prod(shape) / 1e6 / busy)
            row(title, f"{took:.1f}", rate, reads, writes, counts.total(), round(memory / 1e6))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["latency", "cluster"])
    parser.add_argument("--folder", help="where the inputs are made, or lie from an earlier run")
    parser.add_argument("--only", default="", help="just the jobs with this in their titles")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(options.folder or scratch)
        {"latency": latency, "cluster": cluster}[options.part](options)
