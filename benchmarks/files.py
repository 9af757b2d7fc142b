"""Time jobs on compressed files. Prints Markdown tables.

python benchmarks/files.py reading    a warm `maxpool.scenes` call, beside only decoding its input
python benchmarks/files.py tools      whole commands, beside GDAL, CDO and xarray
python benchmarks/files.py growth     time and memory for a tenth of the data, and for all

Needs the `raster` and `dask` extras, 3 GB in `--folder`, and for `tools` GDAL 3.13's programs and
`cdo` on the PATH. Linux only.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from statistics import geometric_mean, median

import compressed
import netCDF4
import numpy as np
import rasterio
import zarr
from timing import race

from maxpool import scenes

SIDE, LAYERS, STEPS = 10980, 12, 120
MAXPOOL = f"{sys.executable} -m maxpool"

# A process starts with its parent's peak of memory, so the parent has to be a small one.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)
sys.exit(status != 0)
"""
XARRAY = """
import sys, xarray
source, job, output = sys.argv[1:]
heat = xarray.open_dataset(source, chunks={}, consolidated=False).heat if "zarr" in source else (
    xarray.open_dataset(source, chunks={}).heat)
sides = dict.fromkeys(heat.dims[1:], 4)
result = heat.max("time") if job == "max" else heat.coarsen(sides, boundary="pad").max()
if "zarr" in output:
    result.drop_encoding().to_zarr(output, consolidated=False)
else:
    result.to_netcdf(output, encoding={"heat": {"zlib": True, "complevel": 1}})
"""


def inputs(share=1):
    """The files, with `share` of their rows or days."""
    rows, steps = round(SIDE * share), round(STEPS * share)
    scene = compressed.geotiff(f"scene_{rows}.tif", rows, SIDE, 1024)
    days = [
        compressed.geotiff(f"day_{rows}_{n}.tif", rows // 2, SIDE // 2, 512, n)
        for n in range(LAYERS)
    ]
    cube = compressed.netcdf(f"cube_{steps}.nc", steps)
    return scene, days, cube, compressed.zarr_store(f"cube_{steps}.zarr", steps)


def row(*cells):
    print(
        "|",
        " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def reading(options):
    scene, days, cube, store = inputs()
    quiet = {"overwrite": True, "quiet": True}
    pool = partial(scenes.pool, output="out.npy", **quiet)
    composite = partial(scenes.composite, output="out.npy", which="which.npy", **quiet)
    tiff = partial(compressed.read_geotiffs, [scene])
    jobs = {
        "`pool`, GeoTIFF": (partial(pool, scene, window=8), tiff),
        "`peaks`, GeoTIFF": (partial(scenes.peaks, scene), tiff),
        "`composite --which`, GeoTIFFs": (
            partial(composite, days),
            partial(compressed.read_geotiffs, days),
        ),
        "`pool`, NetCDF": (partial(pool, cube, window=4), partial(compressed.read_netcdf, cube)),
        "`composite --which`, NetCDF": (
            partial(composite, cube),
            partial(compressed.read_netcdf, cube),
        ),
        "`pool`, Zarr": (partial(pool, store, window=4), partial(compressed.read_zarr, store)),
    }
    header("Job", "maxpool, s", "Decoding alone, s", "Ratio")
    for name, (job, read) in jobs.items():
        if options.only in name:
            (ours, floor), _ = race([job, partial(read, options.threads)], options.rounds)
            row(name, ours / 1000, floor / 1000, f"{ours / floor:.2f}×")


def measure(commands, rounds):
    """Each command's median seconds and most megabytes. They take turns. Outputs begin `out`."""
    runs = [[] for _ in commands]
    for _ in range(rounds):
        for name in os.listdir():
            if name.startswith("out"):
                (shutil.rmtree if os.path.isdir(name) else os.unlink)(name)
        for command, taken in zip(commands, runs, strict=True):
            words = command.split() if isinstance(command, str) else command
            launch = [sys.executable, "-S", "-c", LAUNCHER, *words]
            taken.append(list(map(float, subprocess.check_output(launch).split()[-2:])))
    return [(median(run[0] for run in own), max(run[1] for run in own)) for own in runs]


def cells(path):
    if path.endswith(".tif"):
        with rasterio.open(path) as file:
            return file.read(1)
    if path.endswith(".nc"):
        with netCDF4.Dataset(path) as file:
            return np.squeeze(file["heat"][:])
    return zarr.open(path, mode="r")["heat"][...]


def tools(options):
    scene, days, cube, store = inputs()
    n, listed = options.threads, " ".join(days)
    # Each peer writes the fastest DEFLATE that maxpool's own files have: level 1, with a predictor.
    gtiff = ["COMPRESS=DEFLATE", "PREDICTOR=2", f"NUM_THREADS={n}"]
    tiled = " ".join(f"--co {word}" for word in [*gtiff, "ZLEVEL=1", "TILED=YES"])
    cog = " ".join(f"-co {word}" for word in [*gtiff, "LEVEL=1", "RESAMPLING=NEAREST"])
    config, cdo = f"--config GDAL_NUM_THREADS {n}", f"cdo -s -P {n} -f nc4 -z zip_1"
    warp = f"gdalwarp -q {config} -r max -ovr NONE -multi -wo NUM_THREADS={n} -tr 60 60"
    mosaic = f"gdal raster mosaic -q {config} --pixel-function max"
    python = [sys.executable, "-c", XARRAY]
    jobs = [
        ("`pool -k 6`, GeoTIFF", f"pool {scene} -k 6", "`gdalwarp -r max`",
         f"{warp} {tiled.replace('--co', '-co')} {scene} out_peer.tif"),
        ("`composite`, GeoTIFFs", f"composite {listed} -o", "`gdal raster mosaic`",
         f"{mosaic} {tiled} {listed} out_peer.tif"),
        ("`overviews`, GeoTIFF", f"overviews {scene}", "`gdal_translate -of COG`",
         f"gdal_translate -q {config} -of COG {cog} {scene} out_peer.tif"),
        ("`pool -k 4`, NetCDF", f"pool {cube} -k 4", "`cdo gridboxmax`",
         f"{cdo} gridboxmax,4,4 {cube} out_peer.nc"),
        ("`composite`, NetCDF", f"composite {cube} -o", "`cdo timmax`",
         f"{cdo} timmax {cube} out_peer.nc"),
        ("`pool -k 4`, Zarr", f"pool {store} -k 4", "xarray on Dask",
         [*python, store, "coarsen", "out_peer.zarr"]),
    ]  # fmt: skip
    header("Job", "maxpool, s", "MB", "Peer", "s", "MB", "Speed-up")
    ratios = []
    for name, words, peer, command in jobs:
        if options.only in name:
            theirs = (command.split() if isinstance(command, str) else command)[-1]
            ours = theirs.replace("_peer", "")
            own, other = measure([f"{MAXPOOL} -q {words} {ours}", command], options.rounds)
            np.testing.assert_array_equal(cells(ours), cells(theirs))
            ratios.append(other[0] / own[0])
            row(name, own[0], round(own[1]), peer, other[0], round(other[1]), f"{ratios[-1]:.1f}×")
    row("**geometric mean**", *[""] * 5, f"**{geometric_mean(ratios):.1f}×**")


def growth(options):
    def commands(share):
        scene, days, cube, store = inputs(share)
        out, which = f"out{share}", f"--which out{share}_which.tif"
        return {
            "`pool`, GeoTIFF": f"pool {scene} {out}.tif -k 8",
            "`peaks`, GeoTIFF": f"peaks {scene} {out}.csv",
            "`overviews`, GeoTIFF": f"overviews {scene} {out}.tif",
            "`composite --which`, GeoTIFFs": f"composite {' '.join(days)} -o {out}.tif {which}",
            "`pool`, NetCDF": f"pool {cube} {out}.nc -k 4",
            "`composite --which`, NetCDF": f"composite {cube} -o {out}.nc {which}",
            "`pool`, Zarr": f"pool {store} {out}.zarr -k 4",
        }

    tenth, whole = commands(0.1), commands(1)
    header("Job", "A tenth, s", "MB", "All, s", "MB")
    for name in filter(lambda name: options.only in name, whole):
        small, large = measure([f"{MAXPOOL} -q {c[name]}" for c in (tenth, whole)], options.rounds)
        row(name, small[0], round(small[1]), large[0], round(large[1]))


def main():
    tables = {"reading": reading, "tools": tools, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", choices=tables)
    parser.add_argument("--folder", help="where the inputs are kept for the next run")
    parser.add_argument("--only", default="", help="the rows whose name contains this")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    os.environ["MAXPOOL_NUM_THREADS"] = os.environ["DASK_NUM_WORKERS"] = str(options.threads)
    with tempfile.TemporaryDirectory() as folder:
        os.makedirs(options.folder or folder, exist_ok=True)
        os.chdir(options.folder or folder)
        tables[options.table](options)


if __name__ == "__main__":
    main()
