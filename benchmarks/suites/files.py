"""Time jobs on compressed files.

    reading    a warm `maxpool.scenes` call, beside only decoding its input
    tools      whole commands, beside GDAL, CDO and xarray
    growth     time and memory for a tenth of the data, and for all of it

It needs Linux, the `raster` and `dask` extras, and 3 GB of disk. The peers of `tools` need
GDAL 3.13's programs and `cdo` on the PATH.
"""

import json
from functools import partial

from maxpool import scenes

from ..inputs import (
    QUARTER_DEGREE,
    SCENE_SIDE,
    kept,
    large_scene,
    workspace,
    write_geotiff,
    write_netcdf,
    write_old_zarr,
    write_zarr,
)
from ..options import add_file_options, add_threads, is_chosen, scaled, use_threads
from ..peers.files import beside_peers, cdo, read_geotiffs, read_netcdf, read_old_zarr, read_zarr
from ..tables import Table, factor
from ..timing import (
    maxpool_command,
    python_command,
    race,
    race_commands,
    remove_outputs,
    run_command,
)
from ..versions import compare_versions

GEOTIFFS, DAYS = 12, 120

# This prints the time of a second call, so that `--against` can compare warm calls.
WARM_CALL = """
import functools, json, sys
from benchmarks.timing import race
from maxpool import scenes
function, keywords, *paths = sys.argv[1:]
inputs = paths if len(paths) > 1 else paths[0]
call = functools.partial(getattr(scenes, function), inputs, **json.loads(keywords))
print(race([call], 1)[0][0])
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


def make_inputs(scale):
    """Return the paths of a large GeoTIFF, twelve smaller ones, a NetCDF file and a Zarr store."""
    rows, days = scaled(SCENE_SIDE, scale), scaled(DAYS, scale)
    stack = [
        kept(f"day_{rows}_{seed}.tif", write_geotiff, rows // 2, SCENE_SIDE // 2, 512, [seed])
        for seed in range(GEOTIFFS)
    ]
    chunks = 1, *QUARTER_DEGREE
    cube = kept(f"cube_{days}.nc", write_netcdf, range(days), 2024, QUARTER_DEGREE, chunks, level=4)
    return large_scene(scale), stack, cube, kept(f"cube_{days}.zarr", write_zarr, days)


def run_warm_call(command, environment):
    usage = run_command(command, environment)
    return usage._replace(seconds=float(usage.output))


def reading(options):
    scene, stack, cube, store = make_inputs(options.scale)
    to_npy = {"output": "out.npy", "overwrite": True, "quiet": True}
    which = to_npy | {"which": "out_which.npy"}
    scene_alone, stack_alone = partial(read_geotiffs, [scene]), partial(read_geotiffs, stack)
    cube_alone, store_alone = partial(read_netcdf, cube), partial(read_zarr, store)
    days = scaled(DAYS, options.scale)
    old_store = kept(f"old_{days}.zarr", write_old_zarr, days)
    old_alone = partial(read_old_zarr, old_store)
    # Each row has a function of `scenes`, its input, its keywords, and a reader that only decodes.
    jobs = {
        "`pool`, GeoTIFF": ("pool", scene, to_npy | {"window": 8}, scene_alone),
        "`peaks`, GeoTIFF": ("peaks", scene, {}, scene_alone),
        "`composite --which`, GeoTIFFs": ("composite", stack, which, stack_alone),
        "`pool`, NetCDF": ("pool", cube, to_npy | {"window": 4}, cube_alone),
        "`composite --which`, NetCDF": ("composite", cube, which | {"over": "time"}, cube_alone),
        "`pool`, Zarr": ("pool", store, to_npy | {"window": 4}, store_alone),
        "`pool`, Zarr of format 2": ("pool", old_store, to_npy | {"window": 4}, old_alone),
    }
    if options.against:
        commands = {}
        for name, (function, inputs, keywords, _) in jobs.items():
            paths = [inputs] if isinstance(inputs, str) else inputs
            commands[name] = python_command(WARM_CALL, function, json.dumps(keywords), *paths)
        compare_versions(commands.items(), options, run_warm_call)
        return
    table = Table("Job", "maxpool, s", "Decoding alone, s", "Ratio")
    for name, (function, inputs, keywords, read) in jobs.items():
        if is_chosen(name, options):
            job = partial(getattr(scenes, function), inputs, **keywords)
            (ours, decoding), _ = race([job, partial(read, options.threads)], options.rounds)
            table.row(name, ours, decoding, factor(ours / decoding))


def tools(options):
    scene, stack, cube, store = make_inputs(options.scale)
    threads, listed = options.threads, " ".join(stack)
    # Each peer compresses as maxpool does, with the fastest DEFLATE: level 1, with a predictor.
    gtiff = ["COMPRESS=DEFLATE", "PREDICTOR=2", f"NUM_THREADS={threads}"]
    tiled = " ".join(f"--co {word}" for word in [*gtiff, "ZLEVEL=1", "TILED=YES"])
    cog = " ".join(f"-co {word}" for word in [*gtiff, "LEVEL=1", "RESAMPLING=NEAREST"])
    config = f"--config GDAL_NUM_THREADS {threads}"
    warp = f"gdalwarp -q {config} -r max -ovr NONE -multi -wo NUM_THREADS={threads} -tr 60 60"
    mosaic = f"gdal raster mosaic -q {config} --pixel-function max"
    jobs = [
        ("`pool -k 6`, GeoTIFF", f"pool {scene} -k 6 out.tif", "`gdalwarp -r max`",
         f"{warp} {tiled.replace('--co', '-co')} {scene} out_peer.tif".split()),
        ("`composite`, GeoTIFFs", f"composite {listed} -o out.tif", "`gdal raster mosaic`",
         f"{mosaic} {tiled} {listed} out_peer.tif".split()),
        ("`overviews`, GeoTIFF", f"overviews {scene} out.tif", "`gdal_translate -of COG`",
         f"gdal_translate -q {config} -of COG {cog} {scene} out_peer.tif".split()),
        ("`pool -k 4`, NetCDF", f"pool {cube} -k 4 out.nc", "`cdo gridboxmax`",
         cdo(threads, f"gridboxmax,4,4 {cube} out_peer.nc")),
        ("`composite`, NetCDF", f"composite {cube} --over time -o out.nc", "`cdo timmax`",
         cdo(threads, f"timmax {cube} out_peer.nc")),
        ("`pool -k 4`, Zarr", f"pool {store} -k 4 out.zarr", "xarray on Dask",
         python_command(XARRAY, store, "coarsen", "out_peer.zarr")),
    ]  # fmt: skip
    if options.against:
        compare_versions([(name, maxpool_command(line)) for name, line, *_ in jobs], options)
    else:
        beside_peers([job for job in jobs if is_chosen(job[0], options)], options.rounds)


def growth_commands(scale, out):
    """Return each row's command. The names of its outputs begin with `out`."""
    scene, stack, cube, store = make_inputs(scale)
    which = f"--which {out}_which.tif"
    lines = {
        "`pool`, GeoTIFF": f"pool {scene} {out}.tif -k 8",
        "`peaks`, GeoTIFF": f"peaks {scene} {out}.csv",
        "`overviews`, GeoTIFF": f"overviews {scene} {out}.tif",
        "`composite --which`, GeoTIFFs": f"composite {' '.join(stack)} -o {out}.tif {which}",
        "`pool`, NetCDF": f"pool {cube} {out}.nc -k 4",
        "`composite --which`, NetCDF": f"composite {cube} --over time -o {out}.nc {which}",
        "`pool`, Zarr": f"pool {store} {out}.zarr -k 4",
    }
    return {name: maxpool_command(line) for name, line in lines.items()}


def growth(options):
    tenth = growth_commands(options.scale / 10, "out_tenth")
    whole = growth_commands(options.scale, "out_all")
    if options.against:
        sizes = ("a tenth", tenth), ("all", whole)
        rows = [(f"{name}, {size}", commands[name]) for name in whole for size, commands in sizes]
        compare_versions(rows, options)
        return
    table = Table("Job", "A tenth, s", "MB", "All, s", "MB")
    for name in whole:
        if is_chosen(name, options):
            small, large = race_commands([tenth[name], whole[name]], options.rounds, remove_outputs)
            table.row(name, small.seconds, small.megabytes, large.seconds, large.megabytes)


PARTS = {"reading": reading, "tools": tools, "growth": growth}


def add_arguments(parser):
    parser.add_argument("part", choices=PARTS)
    add_file_options(parser)
    add_threads(parser)


def run(options):
    use_threads(options.threads)
    with workspace(options):
        PARTS[options.part](options)
