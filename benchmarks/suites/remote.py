"""Time jobs on URLs, against servers on loopback.

    latency    whole commands over HTTP, with and without a delay for each request
    cluster    jobs from S3 (moto) to S3, on two Dask workers

It needs Linux, the `raster`, `dask` and `cloud` extras, moto, and 2 GB of disk.
"""

import os
import sys
import urllib.request
import warnings
from collections import Counter
from functools import partial

import h5py
import numpy as np
import rasterio.shutil
import xarray as xr
import zarr
from obstore.store import S3Store

from .. import REPOSITORY
from ..cluster import on_cluster, on_separate_cluster, with_scheduler
from ..inputs import files_in, kept, relief, workspace, write_geotiff
from ..options import add_file_options, is_chosen, scaled
from ..tables import Table, factor
from ..timing import maxpool_command, run_command, summary, take_turns
from ..versions import cache_inputs, compare_versions

sys.path.append(str(REPOSITORY / "tests"))
from servers import Server, moto, s3_settings

DELAY_SECONDS = 0.05
COG_SIDE = 11264  # The Cloud Optimized GeoTIFF then takes about 130 MB.
ARCHIVE = "s3://data/archive.zarr"

# Each row has its input's name, and a command with a gap for that input's path or URL.
LATENCY_JOBS = {
    "`pool -k 8`, COG": ("cog.tif", "pool {} out.tif -k 8"),
    "`peaks`, COG": ("cog.tif", "peaks {} out.csv"),
    "`pool -k 8`, Zarr of 1,000 chunks": ("chunks.zarr", "pool {} out.zarr -k 8"),
    "`peaks`, the same": ("chunks.zarr", "peaks {} out.csv"),
    "`pool -k 8`, HDF5 of 1,000 chunks": ("chunks.h5", "pool {} out.npy -k 8"),
}
CLUSTER_JOBS = {
    "`pool -k 8`": f"pool {ARCHIVE} s3://data/out/small.zarr -k 8",
    "`composite --every month`": (
        f"composite {ARCHIVE} -o s3://data/out/months.zarr --over time --every month"
    ),
    "`peaks --band all`": f"peaks {ARCHIVE} s3://data/out/peaks.csv --band all",
    "`overviews`": f"overviews {ARCHIVE} s3://data/out/levels.zarr",
}


def write_cog(path, scale):
    write_geotiff("plain.tif", scaled(COG_SIDE, scale), COG_SIDE, 512)
    profile = {"compress": "deflate", "predictor": 2, "level": 1, "overviews": "none"}
    rasterio.shutil.copy("plain.tif", path, driver="COG", **profile)


def write_chunks(path, scale):
    """Write 1,000 chunks of 256² float32 that hardly compress, as Zarr or as HDF5."""
    cells = relief(np.arange(scaled(25, scale) * 256), np.arange(40 * 256), 0, 8).astype("f4")
    if path.endswith(".zarr"):
        zarr.create(store=path, shape=cells.shape, chunks=256, dtype="f4")[...] = cells
    else:
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=cells, chunks=(256, 256), compression=1, shuffle=True)


def write_archive(path, shape):
    """Write float32 noise as Zarr, with a time step every four days."""
    cells = np.random.default_rng(0).random(shape, "f4")
    days = np.datetime64("2024-01-01", "ns") + np.arange(shape[0]) * np.timedelta64(4, "D")
    archive = xr.Dataset({"heat": (("time", "y", "x"), cells)}, {"time": days})
    archive.to_zarr(path, encoding={"heat": {"chunks": (1, 2048, 2048)}})


def latency(options):
    kept("cog.tif", write_cog, options.scale)
    for name in ("chunks.zarr", "chunks.h5"):
        kept(name, write_chunks, options.scale)
    with Server("..") as near, Server("..") as far:
        far.delay = DELAY_SECONDS
        roots = {"from disk": "..", "no delay": near.url, "50 ms": far.url}
        commands = {
            (title, route): maxpool_command(line.format(f"{root}/{name}") + " --overwrite")
            for title, (name, line) in LATENCY_JOBS.items()
            for route, root in roots.items()
        }
        if options.against:
            cache_inputs([f"../{name}" for name, _ in LATENCY_JOBS.values()])
            compare_versions([(", ".join(key), words) for key, words in commands.items()], options)
            return

        def trial(command):
            far.requests, far.sent = [], 0
            return run_command(command)

        table = Table(
            *("Job", "MB", "From disk, s", "No delay, s", "50 ms, s", "Ratio"),
            *("Requests", "Bytes ÷ file's", "Peak MB"),
        )
        for title, (name, _) in LATENCY_JOBS.items():
            if is_chosen(title, options):
                trials = [partial(trial, commands[title, route]) for route in roots]
                disk, prompt, delayed = map(summary, take_turns(trials, options.rounds))
                size = sum(file.stat().st_size for file in files_in(f"../{name}"))
                table.row(
                    *(title, round(size / 1e6), disk.seconds, prompt.seconds, delayed.seconds),
                    factor(delayed.seconds / prompt.seconds),
                    *(len(far.requests), f"{far.sent / size:.3f}", delayed.megabytes),
                )


def cluster(options):
    """The server shares the workers' cores, so the rate counts only their own processor time."""
    warnings.filterwarnings("ignore", "Consolidated metadata")
    shape = scaled(16, options.scale), 4096, 4096
    archive = kept("archive.zarr", write_archive, shape)
    commands = {title: maxpool_command(line) for title, line in CLUSTER_JOBS.items()}
    with moto() as address, Server(upstream=address) as server:
        os.environ.update(s3_settings(server.url))
        urllib.request.urlopen(urllib.request.Request(f"{server.url}/data", method="PUT")).close()
        store = S3Store("data", client_options={"allow_http": True})
        for file in files_in(archive):
            store.put(file.relative_to("..").as_posix(), file.read_bytes(), use_multipart=False)
        server.delay = DELAY_SECONDS

        def without_old_outputs(command, environment):
            store.delete([entry["path"] for entry in store.list("out").collect()])
            return on_separate_cluster(command, environment)

        if options.against:
            compare_versions(commands.items(), options, without_old_outputs)
            return
        table = Table(
            "Job", "Seconds", "MB/s a core", "GET", "PUT", "Others", "Peak MB of a worker"
        )
        for title, command in commands.items():
            if is_chosen(title, options):
                server.requests = []
                usage, processor_seconds = on_cluster(with_scheduler(command))
                counts = Counter(request.method for request in server.requests)
                requests = counts.pop("GET", 0), counts.pop("PUT", 0), counts.total()
                rate = round(4 * np.prod(shape) / 1e6 / processor_seconds)
                table.row(title, f"{usage.seconds:.1f}", rate, *requests, usage.megabytes)


PARTS = {"latency": latency, "cluster": cluster}


def add_arguments(parser):
    parser.add_argument("part", choices=PARTS)
    add_file_options(parser)


def run(options):
    with workspace(options):
        PARTS[options.part](options)
