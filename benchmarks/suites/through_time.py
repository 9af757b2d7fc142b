"""Time whole `maxpool composite` commands with --every, --by and --mosaic, beside their peers.

It needs Linux, the `raster` and `dask` extras, and 5 GB of disk. Two rows need `cdo` on the PATH.
"""

from functools import partial

import rasterio

from ..inputs import UTM, kept, workspace, write_geotiff, write_netcdf
from ..options import add_file_options, add_threads, is_chosen, scaled, use_threads
from ..peers.files import beside_peers, cdo
from ..timing import maxpool_command, python_command
from ..versions import compare_versions

YEARS, DAYS = range(2011, 2021), 365
HALF_A_DEGREE, ONE_DEGREE = (360, 720), (181, 360)
SCENES, BANDS, SIDE = 12, 4, 3660

# This peer works block by block, as the manual of rasterio advises.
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
*paths, output = sys.argv[1:]
years = xarray.open_mfdataset(paths).heat.resample(time="YS").max()
years.to_netcdf(output, encoding={"heat": {"zlib": True, "complevel": 1}})
"""
MERGE = """
import sys, rasterio.merge
*paths, output = sys.argv[1:]
rasterio.merge.merge(paths, method="max", dst_path=output, dst_kwds={"zlevel": 1, "predictor": 2})
"""


def yearly_file(year, grid, chunks, scale):
    seeds = range(year * DAYS, year * DAYS + scaled(DAYS, scale))
    name = f"heat_{grid[0]}_{chunks[0]}_{year}.nc"
    return kept(name, write_netcdf, seeds, year, grid, chunks, level=1)


def scene(number, compress, scale, shift=0):
    """Return the path of a four-band scene. Four scenes `shift` pixels apart form a square."""
    height, down = scaled(SIDE, scale), round(shift * scale)
    moved = rasterio.Affine.translation(number % 2 * shift, number // 2 * down)
    profile = {"zlevel": 1} if compress else {"compress": "none", "predictor": 1}
    profile["transform"] = UTM["transform"] * moved
    name, seeds = (
        f"scene_{compress}_{shift}_{number}.tif",
        range(number * BANDS, (number + 1) * BANDS),
    )
    return kept(name, write_geotiff, height, SIDE, 512, seeds, **profile)


def yearly(grid, chunks, options):
    paths = [yearly_file(year, grid, chunks, options.scale) for year in YEARS]
    listed = " ".join(paths)
    line = f"composite {listed} --over time --every year --when out_when.nc -o out.nc"
    if chunks[0] > 1:  # CDO reads a day at a time, so it takes many times as long on such chunks.
        return line, "xarray on Dask", python_command(XARRAY, *paths, "out_peer.nc")
    peer = cdo(options.threads, f"yearmax -mergetime {listed} out_peer.nc")
    return line, "`cdo yearmax -mergetime`", peer


def greenest(compress, options):
    paths = [scene(number, compress, options.scale) for number in range(SCENES)]
    peer = python_command(GREENEST, *paths, "out_peer.tif")
    return f"composite {' '.join(paths)} --by 4,3 -o out.tif", "rasterio and NumPy", peer


def mosaic(options):
    paths = [scene(number, "deflate", options.scale, shift=3000) for number in range(4)]
    peer = python_command(MERGE, *paths, "out_peer.tif")
    return f"composite {' '.join(paths)} --mosaic -o out.tif", "`rasterio.merge`", peer


# Each function makes its inputs, and returns maxpool's arguments, the peer's name and its command.
JOBS = {
    "`--every year --when`, 0.5°": partial(yearly, HALF_A_DEGREE, (1, *HALF_A_DEGREE)),
    "`--every year --when`, 1°": partial(yearly, ONE_DEGREE, (1, *ONE_DEGREE)),
    "The same in chunks of 73×61×120": partial(yearly, ONE_DEGREE, (73, 61, 120)),
    "`--by 4,3`, DEFLATE": partial(greenest, "deflate"),
    "`--by 4,3`, uncompressed": partial(greenest, None),
    "`--mosaic`, DEFLATE": mosaic,
}


def add_arguments(parser):
    add_file_options(parser)
    add_threads(parser)


def run(options):
    use_threads(options.threads)
    with workspace(options):
        jobs = [(name, *make(options)) for name, make in JOBS.items() if is_chosen(name, options)]
        if options.against:
            compare_versions([(name, maxpool_command(line)) for name, line, *_ in jobs], options)
        else:
            beside_peers(jobs, options.rounds)
