"""Time `maxpool pool -k 8` on large files beside gdalwarp, and measure its resident memory.

python benchmarks/large_files.py [--sides 6528 13056 26112] [--rounds 3] [--threads 2]

Needs the `raster` extra, `gdalwarp`, and 3 GB in the temporary folder. Linux only.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import rasterio
from rasterio.windows import Window

WINDOW, BLOCK = 8, 256

# A process starts with its parent's peak of memory, so the parent has to be a small one.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)
sys.exit(status != 0)
"""


def make_scene(side):
    """Write the same noise as scene.tif and scene.npy, and return its maxima."""
    rng, maxima = np.random.default_rng(0), []
    place = {"crs": "EPSG:32610", "transform": rasterio.Affine(10, 0, 400_000, 0, -10, 5_400_000)}
    layout = {"height": side, "width": side, "count": 1, "dtype": "uint16", "tiled": True}
    with rasterio.open("scene.tif", "w", **layout, **place) as tif, open("scene.npy", "wb") as npy:
        header = {"descr": "<u2", "fortran_order": False, "shape": (side, side)}
        np.lib.format.write_array_header_1_0(npy, header)
        for top in range(0, side, BLOCK):
            strip = rng.integers(0, 1 << 16, (min(BLOCK, side - top), side), "<u2")
            tif.write(strip, 1, window=Window(0, top, side, len(strip)))
            npy.write(strip)
            rows = strip.reshape(-1, WINDOW, side).max(axis=1)
            maxima.append(rows.reshape(len(rows), -1, WINDOW).max(axis=2))
    os.sync()  # or the writing would go on during the timings
    return np.concatenate(maxima)


def commands(side, threads):
    """Each contender's command line, which ends in its output."""
    pool = [sys.executable, "-m", "maxpool", "pool", "-k", WINDOW]
    warp = f"gdalwarp -q -r max -ovr NONE -multi -wo NUM_THREADS={threads} -ts".split()
    return {
        "gdalwarp, GeoTIFF": [*warp, side // WINDOW, side // WINDOW, "scene.tif", "out.tif"],
        "maxpool, GeoTIFF": [*pool, "scene.tif", "out.tif"],
        "maxpool, `.npy`": [*pool, "scene.npy", "out.npy"],
    }


def measure(command, expected):
    """The seconds and megabytes of one whole process, whose result must be right."""
    launch = [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)]
    figures = subprocess.run(launch, check=True, stdout=subprocess.PIPE).stdout.split()
    output = Path(command[-1])
    if output.suffix == ".npy":
        result = np.load(output)
    else:
        with rasterio.open(output) as file:
            result = file.read(1)
    output.unlink()
    if not np.array_equal(result, expected):
        sys.exit(f"wrong result from {command}")
    return tuple(map(float, figures))


def print_rows(side, rounds, threads):
    expected, contenders = make_scene(side), commands(side, threads)
    turns = [[measure(command, expected) for command in contenders.values()] for _ in range(rounds)]
    peer = median(turn[0][0] for turn in turns)
    for name, runs in zip(contenders, zip(*turns, strict=True), strict=True):
        seconds, memory = median(run[0] for run in runs), max(run[1] for run in runs)
        print(
            f"| {side}² | {name} | {seconds:.2f} | {seconds / side**2 * 1e9:.2f} "
            f"| {memory:.0f} | {peer / seconds:.1f}× |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sides", type=int, nargs="+", default=[6528, 13056, 26112])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    if any(side % WINDOW for side in args.sides):
        parser.error(f"each side must be a multiple of {WINDOW}")
    if not shutil.which("gdalwarp"):
        parser.error("gdalwarp is not on the PATH; Debian has it in gdal-bin")
    os.environ["MAXPOOL_NUM_THREADS"] = str(args.threads)
    print("| Pixels | Program | Seconds | ns a pixel | Peak MB | Speed against gdalwarp |")
    print("| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for side in args.sides:
            print_rows(side, args.rounds, args.threads)


if __name__ == "__main__":
    main()
