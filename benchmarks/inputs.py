"""The files that the suites read. They are smooth, so they compress as real scenes do."""

import os
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import rasterio
import zarr
from rasterio.windows import Window

from .options import scaled

SCENE_SIDE = 10980  # This is the size of a Sentinel-2 tile.
QUARTER_DEGREE = 721, 1440
UTM = {"crs": "EPSG:32610", "transform": rasterio.Affine(10, 0, 400_000, 0, -10, 5_400_000)}


@contextmanager
def workspace(options: Namespace) -> Iterator[None]:
    """Work in an empty, temporary folder. Its parent holds the inputs, and `--folder` keeps it."""
    previous = Path.cwd()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(options.folder or temporary).resolve()
        if options.scale != 1:
            folder /= f"scale_{options.scale}"
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as outputs:
            os.chdir(outputs)
            try:
                yield
            finally:
                os.chdir(previous)


def kept(name: str, write: Callable[..., object], *arguments: Any, **options: Any) -> str:
    """Return the path of an input. If it is missing, `write(name, ...)` makes it first.

    The input is written in the workspace and then moved, so an interrupted run keeps no half.
    """
    path = f"../{name}"
    if not os.path.exists(path):
        write(name, *arguments, **options)
        companions = set(Path().glob(f"{Path(name).stem}.*")) - {Path(name)}  # of a Shapefile
        for file in [*companions, name]:
            shutil.move(file, f"../{file}")
        os.sync()  # Otherwise the first job would wait for the input to reach the disk.
    return path


def files_in(path: str) -> list[Path]:
    """Return the file at `path`, or all files of the folder there."""
    return [file for file in (Path(path), *Path(path).rglob("*")) if file.is_file()]


def relief(rows: np.ndarray, cols: np.ndarray, seed: int, noise: float) -> np.ndarray:
    """Return hills between about −1 and 1, plus noise of the given standard deviation."""
    y, x = np.float32(rows)[:, None], np.float32(cols)
    cells = np.sin(y / 310 + seed) * np.cos(x / 270 - seed) + np.sin(y / 37) * np.sin(x / 53) / 9
    rng = np.random.default_rng([seed, int(rows[0])])
    return cells + noise * rng.standard_normal(cells.shape, np.float32)


def temperatures(seed: int, grid: tuple[int, int] = QUARTER_DEGREE) -> np.ndarray:
    """Return one day's kelvins, rounded to the precision that a weather model keeps."""
    rows, cols = (np.arange(size) * QUARTER_DEGREE[1] // grid[1] for size in grid)
    return np.round((280 + 25 * relief(rows, cols, seed, 0.002)) * 256) / np.float32(256)


def write_geotiff(
    path: str, height: int, width: int, block: int, seeds: Sequence[int] = (0,), **options: Any
) -> None:
    """Write a uint16 band for each seed. Unless `options` differ, use DEFLATE and a predictor."""
    profile = {"height": height, "width": width, "count": len(seeds), "dtype": "uint16"}
    profile |= {"tiled": True, "blockxsize": block, "blockysize": block, "bigtiff": "if_safer"}
    profile |= {"compress": "deflate", "predictor": 2, "num_threads": "all_cpus", "nodata": 0}
    with rasterio.open(path, "w", "GTiff", **(profile | UTM | options)) as file:
        for top in range(0, height, block):
            rows = np.arange(top, min(top + block, height))
            bands = np.array([relief(rows, np.arange(width), seed, 0.008) for seed in seeds])
            cells = (3000 + 1500 * bands).astype("uint16")
            file.write(cells, window=Window(0, top, width, len(rows)))


def large_scene(scale: float) -> str:
    """Return the path of a GeoTIFF of 10980 columns, and as many rows at full scale."""
    rows = scaled(SCENE_SIDE, scale)
    return kept(f"scene_{rows}.tif", write_geotiff, rows, SCENE_SIDE, 1024)


def write_netcdf(
    path: str, seeds: range, year: int, grid: tuple[int, int], chunks: Sequence[int], level: int
) -> None:
    """Write a day of float32 temperatures for each seed, with shuffling and this level of zlib."""
    with netCDF4.Dataset(path, "w") as file:
        for name, values, units in (
            ("time", np.arange(len(seeds)), f"days since {year}-01-01"),
            ("lat", np.linspace(90, -90, grid[0]), "degrees_north"),
            ("lon", np.arange(grid[1]) * 360 / grid[1], "degrees_east"),
        ):
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name).units = units
            file[name][:] = values
        depth, dims = min(chunks[0], len(seeds)), ("time", "lat", "lon")
        heat = file.createVariable(
            "heat", "f4", dims, "zlib", level, chunksizes=(depth, *chunks[1:])
        )
        for first in range(0, len(seeds), depth):
            days = [temperatures(seed, grid) for seed in seeds[first : first + depth]]
            heat[first : first + len(days)] = np.stack(days)


def write_zarr(path: str, days: int) -> None:
    """Write float32 temperatures with Zstandard, in a chunk for each day."""
    layout = {"shape": (days, *QUARTER_DEGREE), "chunks": (1, *QUARTER_DEGREE), "dtype": "f4"}
    group = zarr.open_group(path, mode="w")
    heat = group.create_array("heat", **layout, dimension_names=("time", "y", "x"))
    for day in range(days):
        heat[day] = temperatures(day)


def write_old_zarr(path: str, days: int) -> None:
    """Write the same in format 2 with Blosc, in chunks whose rows no window divides."""
    group = zarr.open_group(path, mode="w", zarr_format=2)
    layout = {"shape": (days, *QUARTER_DEGREE), "chunks": (6, 361, 720), "dtype": "f4"}
    attributes = {"_ARRAY_DIMENSIONS": ["time", "y", "x"]}
    heat = group.create_array("heat", **layout, fill_value=np.nan, attributes=attributes)
    for first in range(0, days, 6):
        heat[first : first + 6] = [temperatures(day) for day in range(days)[first : first + 6]]


def read_cells(path: str) -> np.ndarray:
    """Read an output with its format's own library. Axes of length 1 are dropped."""
    if path.endswith(".tif"):
        with rasterio.open(path) as file:
            return np.squeeze(file.read())
    if path.endswith(".nc"):
        with netCDF4.Dataset(path) as file:
            return np.squeeze(file["heat"][:])
    return np.squeeze(zarr.open(path, mode="r")["heat"][...])
