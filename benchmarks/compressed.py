"""Smooth, compressible files for the benchmarks, and how long merely decoding them takes."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import h5py
import imagecodecs
import netCDF4
import numcodecs
import numpy as np
import rasterio
import zarr
from rasterio.windows import Window

GRID = 721, 1440
UTM = {"crs": "EPSG:32610", "transform": rasterio.Affine(10, 0, 400_000, 0, -10, 5_400_000)}


def relief(rows, cols, seed, noise):
    """Hills within about ±1, and a little noise."""
    y, x = np.float32(rows)[:, None], np.float32(cols)
    cells = np.sin(y / 310 + seed) * np.cos(x / 270 - seed) + np.sin(y / 37) * np.sin(x / 53) / 9
    rng = np.random.default_rng([seed, int(rows[0])])
    return cells + noise * rng.standard_normal(cells.shape, np.float32)


def geotiff(path, height, width, block, seed=0):
    """uint16, with DEFLATE and a predictor. A file that is there already is kept."""
    if not os.path.exists(path):
        options = {"tiled": True, "blockxsize": block, "blockysize": block, "bigtiff": "if_safer"}
        options |= {"compress": "deflate", "predictor": 2, "num_threads": "all_cpus"}
        size = {"height": height, "width": width, "count": 1, "dtype": "uint16", "nodata": 0}
        with rasterio.open(f"{path}.new", "w", "GTiff", **size, **UTM, **options) as file:
            for top in range(0, height, block):
                rows = np.arange(top, min(top + block, height))
                cells = 3000 + 1500 * relief(rows, np.arange(width), seed, 0.008)
                file.write(cells.astype("uint16"), 1, window=Window(0, top, width, len(rows)))
        os.rename(f"{path}.new", path)
    return str(path)


def temperatures(step):
    """With the digits that a weather model keeps."""
    kelvins = 280 + 25 * relief(np.arange(GRID[0]), np.arange(GRID[1]), step, 0.002)
    return np.round(kelvins * 256) / np.float32(256)


def netcdf(path, steps):
    """float32, with zlib and shuffle, a chunk for each day."""
    if not os.path.exists(path):
        with netCDF4.Dataset(f"{path}.new", "w") as file:
            for name, values, units in (
                ("time", np.arange(steps), "days since 2024-01-01"),
                ("lat", np.linspace(90, -90, GRID[0]), "degrees_north"),
                ("lon", np.arange(GRID[1]) / 4, "degrees_east"),
            ):
                file.createDimension(name, len(values))
                file.createVariable(name, "f8", name).units = units
                file[name][:] = values
            dims = "time", "lat", "lon"
            heat = file.createVariable("heat", "f4", dims, "zlib", chunksizes=(1, *GRID))
            for step in range(steps):
                heat[step] = temperatures(step)
        os.rename(f"{path}.new", path)
    return str(path)


def zarr_store(path, steps, **options):
    """The same, with Zstandard."""
    if not os.path.exists(path):
        layout = {"shape": (steps, *GRID), "chunks": (1, *GRID), "dtype": "f4", **options}
        group = zarr.open_group(f"{path}.new", mode="w")
        heat = group.create_array("heat", **layout, dimension_names=("time", "y", "x"))
        depth = (heat.shards or heat.chunks)[0]
        for first in range(0, steps, depth):
            days = range(first, min(first + depth, steps))
            heat[first : first + depth] = np.stack(list(map(temperatures, days)))
        os.rename(f"{path}.new", path)
    return str(path)


def on_threads(function, items, threads):
    with ThreadPoolExecutor(threads) as executor:
        for _ in executor.map(function, items):
            pass


def read_geotiffs(paths, threads):
    """Block by block, each thread with its own handle."""

    def read(item):
        path, part = item
        with rasterio.Env(GDAL_CACHEMAX=16 << 20), rasterio.open(path) as file:
            for _, window in list(file.block_windows(1))[part::threads]:
                file.read(1, window=window)

    on_threads(read, product(paths, range(threads)), threads)


def read_netcdf(path, threads):
    """Raw chunks through libdeflate, into a buffer that each thread keeps. No unshuffling."""
    own = threading.local()
    with h5py.File(path) as file:
        heat = file["heat"]

        def read(step):
            if not hasattr(own, "buffer"):
                own.buffer = np.empty(4 * GRID[0] * GRID[1], "uint8")
            imagecodecs.deflate_decode(heat.id.read_direct_chunk((step, 0, 0))[1], out=own.buffer)

        on_threads(read, range(len(heat)), threads)


def read_zarr(path, threads):
    """Raw chunks through the codec."""
    chunks = [file for file in Path(path, "heat", "c").rglob("*") if file.is_file()]
    on_threads(lambda file: numcodecs.Zstd().decode(file.read_bytes()), chunks, threads)
