"""Time pooling on Dask.

    arrays      Dask and xarray arrays in memory, beside `coarsen`
    planning    building the graph for an array of 10,000 chunks
    cluster     a Zarr store that is larger than the workers' memory

`cluster` needs Linux and 6 GB of disk. It alone takes --folder and --against.
"""

import sys
import warnings
from functools import partial

import dask
import dask.array as da
import numpy as np
import xarray as xr

import maxpool

from ..cluster import WORKER_MEMORY, WORKERS, on_cluster, on_separate_cluster, with_scheduler
from ..inputs import files_in, kept, workspace
from ..options import add_file_options, is_chosen, scaled
from ..tables import Table, factor
from ..timing import maxpool_command, median_seconds, timed
from ..versions import compare_versions

THREADS = 2


def milliseconds_to_compute(build):
    """Return the time to build a lazy array and compute it."""
    return 1000 * median_seconds(lambda: build().compute(), budget=0.5)


def cells_beside_peer(ours, theirs):
    np.testing.assert_array_equal(ours().compute(), theirs().compute())
    our_time, their_time = milliseconds_to_compute(ours), milliseconds_to_compute(theirs)
    return round(our_time), round(their_time), factor(their_time / our_time, 1)


def xarray_coarsen(x, k):
    return x.coarsen(y=k, x=k).max()


def corners(x, side):
    """Show Dask's own cost, with tasks that only take a view of the size of the result."""
    return x.map_blocks(lambda block: block[:side, :side], chunks=(side, side), meta=x._meta)


def arrays(options):
    dask.config.set(scheduler="threads", num_workers=THREADS)
    table = Table(
        *("Type, chunks", "Window", "Dask alone", "maxpool on Dask", "`da.coarsen`", "Speed-up"),
        *("maxpool on xarray", "`coarsen().max()`", "Speed-up"),
    )
    shape = 2048 * max(round(4 * options.scale), 1), 8192
    coords = {"y": np.arange(float(shape[0])), "x": np.arange(float(shape[1]))}
    for dtype, chunk in (("uint16", 2048), ("float32", 2048), ("float32", 1024), ("float32", 512)):
        if not is_chosen(name := f"{dtype}, {chunk}²", options):
            continue
        lazy = da.random.default_rng(0).integers(0, 4096, shape, chunks=chunk)
        lazy = lazy.astype(dtype).persist()
        labelled = xr.DataArray(lazy, coords, ("y", "x"))
        for k in (2, 8):
            dask_peer = partial(da.coarsen, np.max, lazy, {0: k, 1: k})
            xarray_peer = partial(xarray_coarsen, labelled, k)
            table.row(
                name,
                f"{k}×{k}",
                round(milliseconds_to_compute(partial(corners, lazy, chunk // k))),
                *cells_beside_peer(partial(maxpool.max_pool, lazy, k), dask_peer),
                *cells_beside_peer(partial(maxpool.max_pool, labelled, k), xarray_peer),
            )


def count_added_tasks(pool, x, *arguments):
    result = pool(x, *arguments)
    parts = result if isinstance(result, maxpool.Maxima) else [result]
    return len({key for part in parts for key in part.dask}) - len(x.dask)


def planning(options):
    table = Table("Call", "Seconds", "Tasks added a chunk")
    x = da.zeros((scaled(100, options.scale) * 10**4, 10**6), chunks=10**4, dtype="float32")
    for pool in (maxpool.max_pool, maxpool.argmax_pool):
        for k, stride in ((8, 8), (3, 2)):
            if is_chosen(name := f"`{pool.__name__}`, {k}×{k}/{stride}", options):
                elapsed, added = timed(partial(count_added_tasks, pool, x, k, stride))
                table.row(name, f"{elapsed:.1f}", f"{added / x.npartitions:.1f}")


def cluster(options):
    warnings.filterwarnings("ignore", "Consolidated metadata")
    shape = scaled(16, options.scale) * 2048, 32768
    noise = da.random.default_rng(0).random(shape, dtype="float32", chunks=2048)
    store = kept("noise.zarr", xr.Dataset({"heat": (("y", "x"), noise)}).to_zarr)
    commands = {
        f"`maxpool pool {flags}`": maxpool_command(f"pool {store} out.zarr --overwrite {flags}")
        for flags in ("-k 8", "-k 8 -s 4")
    }
    if options.against:
        compare_versions(commands.items(), options, on_separate_cluster)
        return
    stored = sum(file.stat().st_size for file in files_in(store))
    print(f"{noise.nbytes / 1e9:.1f} GB of float32 noise, {stored / 1e9:.1f} GB in the store;")
    print(f"{WORKERS} workers, each limited to {WORKER_MEMORY / 1e6:.0f} MB")

    def coarsen(address):
        xarray_coarsen(xr.open_zarr(store), 8).drop_encoding().to_zarr("out_peer.zarr")

    def only_read(address):
        heat = xr.open_zarr(store).heat.data
        heat.map_blocks(lambda block: block[:1, :1].copy(), chunks=(1, 1)).compute()

    def pool_lazily(address):
        maxpool.max_pool(xr.open_zarr(store).heat, 8, 4).to_zarr("out.zarr", mode="w")

    table = Table("Job", "Seconds", "MB/s a core", "Peak MB of a worker")

    def report(name, work):
        """Add a row unless --only excludes it, and say whether it ran."""
        if not is_chosen(name, options):
            return False
        usage, _ = on_cluster(work)
        rate = round(noise.nbytes / 1e6 / usage.seconds / WORKERS)
        table.row(name, f"{usage.seconds:.1f}", rate, usage.megabytes)
        return True

    plain, overlapping = commands
    ours_ran = report(plain, with_scheduler(commands[plain]))
    if report("xarray's `coarsen(y=8, x=8).max().to_zarr()`", coarsen) and ours_ran:
        xr.testing.assert_equal(xr.open_zarr("out.zarr"), xr.open_zarr("out_peer.zarr"))
    report("Reading the store with Dask, and nothing else", only_read)
    report(overlapping, with_scheduler(commands[overlapping]))
    report("`max_pool(heat, 8, 4).to_zarr()`", pool_lazily)


PARTS = {"arrays": arrays, "planning": planning, "cluster": cluster}


def add_arguments(parser):
    parser.add_argument("part", choices=PARTS)
    add_file_options(parser)


def run(options):
    if options.against and options.part != "cluster":
        sys.exit("only `cluster` runs file jobs, so only it takes --against")
    with workspace(options):
        PARTS[options.part](options)
