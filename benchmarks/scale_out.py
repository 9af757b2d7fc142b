"""Dask and xarray pooling against `coarsen`, the cost of planning, and Zarr on a cluster.

    python benchmarks/scale_out.py arrays | planning | cluster [--folder DIR]

Prints Markdown tables. `cluster` needs Linux and 6 GB of disk, and listens on loopback only.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import distributed
import numpy as np
import xarray as xr
from timing import median_seconds

import maxpool

THREADS = 2
WORKER_MEMORY = 10**9


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def table(*titles):
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def computing(build):
    """The time of building a lazy array and computing it."""
    return median_seconds(lambda: build().compute(), budget=0.5)


def race(ours, theirs):
    np.testing.assert_array_equal(ours().compute(), theirs().compute())
    mine, peer = computing(ours), computing(theirs)
    return f"{1000 * mine:.0f}", f"{1000 * peer:.0f}", f"{peer / mine:.1f}×"


def xarray_coarsen(x, k):
    return x.coarsen(y=k, x=k).max()


def corners(x, side):
    """Dask's own cost: a result of the same size, from tasks that only take a view."""
    return x.map_blocks(lambda block: block[:side, :side], chunks=(side, side), meta=x._meta)


def arrays():
    dask.config.set(scheduler="threads", num_workers=THREADS)
    table(
        *("Type, chunks", "Window", "Dask alone", "maxpool on Dask", "`da.coarsen`", "Ratio"),
        *("maxpool on xarray", "`coarsen().max()`", "Ratio"),
    )
    for dtype, chunk in (("uint16", 2048), ("float32", 2048), ("float32", 1024), ("float32", 512)):
        lazy = da.random.default_rng(0).integers(0, 4096, (8192, 8192), chunks=chunk)
        lazy = lazy.astype(dtype).persist()
        labelled = xr.DataArray(lazy, dict.fromkeys("yx", np.arange(8192.0)), ("y", "x"))
        for k in (2, 8):
            coarsen = partial(da.coarsen, np.max, lazy, {0: k, 1: k})
            row(
                f"{dtype}, {chunk}²",
                f"{k}×{k}",
                f"{1000 * computing(partial(corners, lazy, chunk // k)):.0f}",
                *race(partial(maxpool.max_pool, lazy, k), coarsen),
                *race(partial(maxpool.max_pool, labelled, k), partial(xarray_coarsen, labelled, k)),
            )


def planning():
    table("Call", "Seconds", "Tasks added a chunk")
    x = da.zeros((10**6, 10**6), chunks=10**4, dtype="float32")
    for pool in (maxpool.max_pool, maxpool.argmax_pool):
        for k, stride in ((8, 8), (3, 2)):
            start = time.perf_counter()
            result = pool(x, k, stride)
            parts = result if isinstance(result, maxpool.Maxima) else [result]
            added = len({key for part in parts for key in part.dask}) - len(x.dask)
            took = time.perf_counter() - start
            row(f"`{pool.__name__}`, {k}×{k}/{stride}", f"{took:.1f}", f"{added / 10**4:.1f}")


def peak_bytes():
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def on_cluster(work):
    """The time of `work(address)` on fresh workers, the most memory of one, and their CPU time."""
    workers = distributed.LocalCluster(
        n_workers=THREADS,
        threads_per_worker=1,
        memory_limit=WORKER_MEMORY,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with workers, distributed.Client(workers) as client:
        before = sum(client.run(time.process_time).values())
        took = seconds(lambda: work(workers.scheduler_address))
        busy = sum(client.run(time.process_time).values()) - before
        return took, max(client.run(peak_bytes).values()), busy


def cluster(folder):
    warnings.filterwarnings("ignore", "Consolidated metadata")
    given, made, peers = (str(folder / f"{name}.zarr") for name in ("in", "out", "peer"))
    noise = da.random.default_rng(0).random((32768, 32768), dtype="float32", chunks=2048)
    xr.Dataset({"heat": (("y", "x"), noise)}).to_zarr(given)
    os.sync()  # or the first job would pay for writing the store
    stored = sum(path.stat().st_size for path in Path(given).rglob("*"))
    print(f"{noise.nbytes / 1e9:.1f} GB of float32 noise, {stored / 1e9:.1f} GB in the store;")
    print(f"{THREADS} workers, each limited to {WORKER_MEMORY / 1e6:.0f} MB\n")

    def ours(flags, address):
        command = [sys.executable, "-m", "maxpool", "pool", given, made, "--overwrite"]
        subprocess.run([*command, *flags.split(), "--scheduler", address], check=True)

    def theirs(address):
        xarray_coarsen(xr.open_zarr(given), 8).drop_encoding().to_zarr(peers)

    def only_read(address):
        heat = xr.open_zarr(given).heat.data
        heat.map_blocks(lambda b: b[:1, :1].copy(), chunks=(1, 1)).compute()

    def lazily(address):
        maxpool.max_pool(xr.open_zarr(given).heat, 8, 4).to_zarr(made, mode="w")

    def report(name, work):
        took, memory, _ = on_cluster(work)
        rate = noise.nbytes / 1e6 / took / THREADS
        row(name, f"{took:.1f}", f"{rate:.0f}", f"{memory / 1e6:.0f}")

    table("Job", "Seconds", "MB/s a core", "Peak MB of a worker")
    report("`maxpool pool -k 8`", partial(ours, "-k 8"))
    report("xarray's `coarsen(y=8, x=8).max().to_zarr()`", theirs)
    xr.testing.assert_equal(xr.open_zarr(made), xr.open_zarr(peers))
    report("Reading the store with Dask, and nothing else", only_read)
    report("`maxpool pool -k 8 -s 4`", partial(ours, "-k 8 -s 4"))
    report("`max_pool(heat, 8, 4).to_zarr()`", lazily)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["arrays", "planning", "cluster"])
    parser.add_argument("--folder", help="where the cluster's stores go")
    options = parser.parse_args()
    if options.part == "cluster":
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            cluster(Path(folder))
    else:
        {"arrays": arrays, "planning": planning}[options.part]()
