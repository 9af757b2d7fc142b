"""Time whole `maxpool composite` commands with --every, --by and --mosaic, beside their peers.

python benchmarks/through_time.py [--folder INPUTS] [--only NAME] [--rounds 3] [--threads 2]

Needs the `raster` and `dask` extras, `cdo` on the PATH, and 5 GB in the folder. Linux only.
"""

import argparse
import os
import sys
import tempfile
from functools import partial

import netCDF4
import numpy as np
import rasterio
from compressed import UTM, relief
from files import MAXPOOL, header, measure, row

YEARS, DAYS = range(2011, 2021), 365
HALF_A_DEGREE, ONE_DEGREE = (360, 720), (181, 360)
SCENES, BANDS, SIDE = 12, 4, 3660

# Block by block, as rasterio's manual does it.
GREENEST = """
import sys, numpy as np, rasterio
*paths, output = sys.argv[1:]
files = [rasterio.open(path) for path in paths]
profile = files[0].profile | ({"zlevel": 1, "predictor": 2} if files[0].compression else {})
with rasterio.open(output, "w", **profile) as out, np.errstate(all="ignore"):
    for _, window in out.block_windows(1):
        top = np.full((window.height, window.width), -np.inf)
        best = np.zeros((out.count, *top.shape), out.dtypes[0])
        for file in files:
            x = file.read(window=window)
            nir, red = x[3].astype(float), x[2].astype(float)
            score = (nir - red) / (nir + red)
            wins = (score > top) & (x[3] != 0) & (x[2] != 0)
            np.copyto(top, score, where=wins)
            np.copyto(best, x, where=wins)
        out.write(best, window=window)
"""
XARRAY = """
import sys, xarray
years = xarray.open_mfdataset(sys.argv[1:]).heat.resample(time="YS").max()
years.to_netcdf("out_peer.nc", encoding={"heat": {"zlib": True, "complevel": 1}})
"""
MERGE = """
import sys, rasterio.merge
*paths, output = sys.argv[1:]
rasterio.merge.merge(paths, method="max", dst_path=output, dst_kwds={"zlevel": 1, "predictor": 2})
"""


def yearly_file(year, grid, chunks):
    """Daily float32, with zlib and shuffle. A file that is there already is kept."""
    if not os.path.exists(path := f"heat_{grid[0]}_{chunks[0]}_{year}.nc"):
        with netCDF4.Dataset(f"{path}.new", "w") as file:
            for name, values, units in (
                ("time", np.arange(DAYS), f"days since {year}-01-01"),
                ("lat", np.linspace(90, -90, grid[0]), "degrees_north"),
                ("lon", np.arange(grid[1]) * 360 / grid[1], "degrees_east"),
            ):
                file.createDimension(name, len(values))
                file.createVariable(name, "f8", name).units = units
                file[name][:] = values
            rows, cols = (np.arange(size) * 1440 // grid[1] for size in grid)
            days = [relief(rows, cols, year * DAYS + day, 0.002) for day in range(DAYS)]
            dims = "time", "lat", "lon"
            heat = file.createVariable("heat", "f4", dims, "zlib", 1, chunksizes=chunks)
            heat[:] = np.round((280 + 25 * np.array(days)) * 256) / 256
        os.rename(f"{path}.new", path)
    return path


def scene(number, compress, shift=0):
    """Four bands of uint16 in 512² blocks, `shift` pixels east and south for each `number`."""
    if not os.path.exists(path := f"scene_{compress}_{shift}_{number}.tif"):
        moved = rasterio.Affine.translation(number % 2 * shift, number // 2 * shift)
        options = {"tiled": True, "blockxsize": 512, "blockysize": 512, "nodata": 0}
        options |= {"compress": compress, "predictor": 2, "zlevel": 1} if compress else {}
        place = UTM | {"transform": UTM["transform"] * moved}
        layout = f"{path}.new", "w", "GTiff", SIDE, SIDE, BANDS
        with rasterio.open(*layout, dtype="uint16", **place, **options) as file:
            cells = np.arange(SIDE)
            bands = [relief(cells, cells, number * BANDS + band, 0.008) for band in range(BANDS)]
            file.write((3000 + 1500 * np.array(bands)).astype("uint16"))
        os.rename(f"{path}.new", path)
    return path


def yearly(grid, chunks, threads):
    paths = " ".join(yearly_file(year, grid, chunks) for year in YEARS)
    words = f"{paths} --every year --when out_when.nc -o out.nc"
    if chunks[0] > 1:  # CDO takes many times as long, since it reads a day at a time
        return words, "xarray on Dask", [sys.executable, "-c", XARRAY, *paths.split()]
    cdo = f"cdo -s -P {threads} -f nc4 -z zip_1 yearmax -mergetime {paths} out_peer.nc"
    return words, "`cdo yearmax -mergetime`", cdo


def greenest(compress, _):
    paths = [scene(number, compress) for number in range(SCENES)]
    loop = [sys.executable, "-c", GREENEST, *paths, "out_peer.tif"]
    return f"{' '.join(paths)} --by 4,3 -o out.tif", "rasterio and NumPy", loop


def mosaic(_):
    paths = [scene(number, "deflate", 3000) for number in range(4)]
    merge = [sys.executable, "-c", MERGE, *paths, "out_peer.tif"]
    return f"{' '.join(paths)} --mosaic -o out.tif", "`rasterio.merge`", merge


JOBS = {
    "`--every year --when`, 0.5°": partial(yearly, HALF_A_DEGREE, (1, *HALF_A_DEGREE)),
    "`--every year --when`, 1°": partial(yearly, ONE_DEGREE, (1, *ONE_DEGREE)),
    "The same in chunks of 73×61×120": partial(yearly, ONE_DEGREE, (73, 61, 120)),
    "`--by 4,3`, DEFLATE": partial(greenest, "deflate"),
    "`--by 4,3`, uncompressed": partial(greenest, None),
    "`--mosaic`, DEFLATE": mosaic,
}


def cells(path):
    if path.endswith(".nc"):
        with netCDF4.Dataset(path) as file:
            return file["heat"][:]
    with rasterio.open(path) as file:
        return file.read()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folder", help="where the inputs are kept for the next run")
    parser.add_argument("--only", default="", help="the rows whose name contains this")
    parser.add_argument("--rounds", type=int, default=3, help="0 only makes the inputs")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    os.environ["MAXPOOL_NUM_THREADS"] = os.environ["DASK_NUM_WORKERS"] = str(options.threads)
    header("Job", "maxpool, s", "MB", "Peer", "s", "MB", "Speed-up")
    with tempfile.TemporaryDirectory() as folder:
        os.makedirs(options.folder or folder, exist_ok=True)
        os.chdir(options.folder or folder)
        for name in filter(lambda name: options.only in name, JOBS):
            words, peer, command = JOBS[name](options.threads)
            if options.rounds:
                own, other = measure([f"{MAXPOOL} -q composite {words}", command], options.rounds)
                output = words.split()[-1]
                np.testing.assert_array_equal(cells(output), cells(output.replace(".", "_peer.")))
                ratio = f"{other[0] / own[0]:.1f}×"
                row(name, own[0], round(own[1]), peer, other[0], round(other[1]), ratio)


if __name__ == "__main__":
    main()
