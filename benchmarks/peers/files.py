"""The peers of file jobs: other programs, and readers that do nothing but decode an input."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import h5py
import imagecodecs
import numcodecs
import numpy as np
import rasterio

from ..inputs import read_cells
from ..tables import Table, factor, mean_factor
from ..timing import maxpool_command, race_commands, remove_outputs


def beside_peers(jobs, rounds):
    """Time whole commands beside their peers, and check that both write the same cells.

    A job is a name, maxpool's arguments, the peer's name and its command. The last word of each
    command is its output.
    """
    table, speed_ups = Table("Job", "maxpool, s", "MB", "Peer", "s", "MB", "Speed-up"), []
    for name, line, peer, peer_command in jobs:
        commands = maxpool_command(line), peer_command
        ours, theirs = race_commands(commands, rounds, remove_outputs)
        np.testing.assert_array_equal(*(read_cells(command[-1]) for command in commands))
        speed_ups.append(theirs.seconds / ours.seconds)
        figures = ours.seconds, ours.megabytes, peer, theirs.seconds, theirs.megabytes
        table.row(name, *figures, factor(speed_ups[-1], 1))
    table.row("**geometric mean**", *[""] * 5, mean_factor(speed_ups, 1))


def cdo(threads, line):
    """Return a CDO command that compresses as maxpool does, with level 1 of zlib."""
    return f"cdo -s -P {threads} -f nc4 -z zip_1 {line}".split()


def on_threads(function, items, threads):
    with ThreadPoolExecutor(threads) as executor:
        for _ in executor.map(function, items):
            pass


def read_geotiffs(paths, threads):
    """Decode the files block by block. Each thread opens its own handle."""

    def read(item):
        path, part = item
        with rasterio.Env(GDAL_CACHEMAX=16 << 20), rasterio.open(path) as file:
            for _, window in list(file.block_windows(1))[part::threads]:
                file.read(1, window=window)

    on_threads(read, product(paths, range(threads)), threads)


def read_netcdf(path, threads):
    """Decode raw chunks with libdeflate, into a buffer for each thread, without unshuffling."""
    local = threading.local()
    with h5py.File(path) as file:
        heat = file["heat"]

        def read(step):
            if not hasattr(local, "buffer"):
                local.buffer = np.empty(4 * heat.shape[1] * heat.shape[2], "uint8")
            imagecodecs.deflate_decode(heat.id.read_direct_chunk((step, 0, 0))[1], out=local.buffer)

        on_threads(read, range(len(heat)), threads)


def read_old_zarr(path, threads):
    """Decode raw chunks with Blosc."""
    chunks = list(Path(path, "heat").glob("[0-9]*"))
    on_threads(lambda file: numcodecs.Blosc().decode(file.read_bytes()), chunks, threads)


def read_zarr(path, threads):
    """Decode raw chunks with Zstandard."""
    chunks = [file for file in Path(path, "heat", "c").rglob("*") if file.is_file()]
    on_threads(lambda file: numcodecs.Zstd().decode(file.read_bytes()), chunks, threads)
