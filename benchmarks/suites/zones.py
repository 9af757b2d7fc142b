"""Time `zones` as whole commands: on a scene beside its peers, and on a year beside decoding alone.

The peers are exactextract, and `gdal raster zonal-stats` with each of its strategies. That needs
GDAL 3.12 or later, on the PATH or named by `--gdal`. All give the maximum, its place and the count.
"""

import csv
import shutil
from importlib.util import find_spec

import numpy as np
import pyogrio.raw
import shapely

from ..inputs import (
    QUARTER_DEGREE,
    SCENE_SIDE,
    UTM,
    kept,
    large_scene,
    workspace,
    write_netcdf,
)
from ..options import add_file_options, add_threads, is_chosen, scaled, use_threads
from ..tables import Table, factor
from ..timing import maxpool_command, python_command, race_commands, remove_outputs
from ..versions import compare_versions

PEERS = ["GDAL raster", "GDAL feature", "exactextract"]
STATISTICS = ["max", "max_center_x", "max_center_y", "count"]
EXACTEXTRACT = f"""
import sys, exactextract, pyogrio.raw, rasterio, shapely
shapes = shapely.from_wkb(pyogrio.raw.read(sys.argv[2])[2])
zones = [dict(type="Feature", geometry=shape.__geo_interface__) for shape in shapes]
exactextract.exact_extract(
    rasterio.open(sys.argv[1]), zones, {STATISTICS},
    strategy="raster-sequential", output="pandas"
).to_csv("out_exact.csv")
"""
DECODING = """
import os, sys
from concurrent.futures import ThreadPoolExecutor
from maxpool.formats.registry import open_source
with open_source(sys.argv[1], print) as source:
    days, rows, cols = source.shape
    read = lambda day: source.read((slice(day, day + 1), slice(0, rows), slice(0, cols))).size
    with ThreadPoolExecutor(int(os.environ["MAXPOOL_NUM_THREADS"])) as threads:
        sum(threads.map(read, range(days)))
"""


def write_shapes(path, shapes, crs):
    names = np.array([f"zone {number}" for number in range(len(shapes))], object)
    pyogrio.raw.write(
        path, shapely.to_wkb(shapes), [names], ["name"], crs=crs, geometry_type="Polygon"
    )


def patchwork(count, box):
    """Return `count` irregular polygons that cover a box."""
    seeds = np.random.default_rng(count).uniform(box[:2], box[2:], (count, 2))
    cells = shapely.voronoi_polygons(shapely.multipoints(seeds), extend_to=shapely.box(*box))
    return shapely.intersection(shapely.get_parts(cells), shapely.box(*box))


def scene_box(scale):
    size, _, west, _, _, north = UTM["transform"][:6]
    return west, north - size * scaled(SCENE_SIDE, scale), west + size * SCENE_SIDE, north


def write_fields(path, count, scale):
    write_shapes(path, patchwork(count, scene_box(scale)), UTM["crs"])


def write_buildings(path, count, scale):
    """Write rectangles with sides of 10 to 60 m, at any angle."""
    rng, box = np.random.default_rng(count), scene_box(scale)
    centres = rng.uniform(box[:2], box[2:], (count, 2)) @ [1, 1j]
    width, height = rng.uniform(5, 30, (2, count, 1))
    corners = width * [-1, 1, 1, -1] + 1j * height * [-1, -1, 1, 1]
    corners = centres[:, None] + corners * np.exp(2j * np.pi * rng.random((count, 1)))
    write_shapes(path, shapely.polygons(np.stack([corners.real, corners.imag], -1)), UTM["crs"])


def write_countries(path, count):
    """Write polygons that cover the whole Earth, with a vertex every tenth of a degree."""
    write_shapes(path, shapely.segmentize(patchwork(count, (-180, -90, 180, 90)), 0.1), "EPSG:4326")


def write_year(path, days):
    write_netcdf(path, range(days), 2023, QUARTER_DEGREE, (1, *QUARTER_DEGREE), 1)


def scene_rows(options):
    scene = large_scene(options.scale)
    for kind, write, count in [
        ("fields", write_fields, 10_000),
        ("fields", write_fields, 100_000),
        ("buildings", write_buildings, 20_000),
        ("buildings", write_buildings, 200_000),
    ]:
        if is_chosen(name := f"Scene, {count:,} {kind}", options):
            zones = kept(f"{kind}_{count}.gpkg", write, scaled(count, options.scale), options.scale)
            yield name, scene, zones


def year_rows(options):
    for days, count in [(36, 250), (365, 250), (365, 2500)]:
        if is_chosen(name := f"{days} days, {count:,} polygons", options):
            year = kept(f"days_{days}.nc", write_year, scaled(days, options.scale))
            yield name, year, kept(f"countries_{count}.gpkg", write_countries, count)


def ours(source, zones, flags=""):
    return maxpool_command(f"zones {source} --zones {zones} -o out.csv {flags}")


def peers(scene, zones, options):
    commands = {}
    for strategy in ("raster", "feature") if (gdal := shutil.which(options.gdal)) else ():
        words = f"raster zonal-stats -q --zones {zones} --strategy {strategy} --stat".split()
        output = f"out_{strategy}.csv"
        commands[f"GDAL {strategy}"] = [gdal, *words, ",".join(STATISTICS), scene, output]
    if find_spec("exactextract"):
        commands["exactextract"] = python_command(EXACTEXTRACT, scene, zones)
    return {name: command for name, command in commands.items() if name not in options.without}


def check_against_gdal():
    """GDAL gives no maximum for a polygon that holds no centre, so those are not compared."""
    with open("out.csv") as our_file, open("out_feature.csv") as their_file:
        theirs = [row["max"] for row in csv.DictReader(their_file)]
        pairs = zip((row["value"] for row in csv.DictReader(our_file)), theirs, strict=True)
        if any(other and float(one) != float(other) for one, other in pairs):
            raise ValueError("the maxima differ from GDAL's")


def time_scene(options):
    table = Table("Job", "maxpool, s", "MB", *(f"{peer}, s" for peer in PEERS), "Speed-up")
    for name, scene, zones in scene_rows(options):
        others = peers(scene, zones, options)
        commands = [ours(scene, zones), *others.values()]
        mine, *usages = race_commands(commands, options.rounds, remove_outputs)
        times = {peer: usage.seconds for peer, usage in zip(others, usages, strict=True)}
        if "GDAL feature" in times:
            check_against_gdal()
        ratio = factor(min(times.values()) / mine.seconds) if times else "–"
        cells = (times.get(peer, "–") for peer in PEERS)
        table.row(name, mine.seconds, mine.megabytes, *cells, ratio)


def time_year(options):
    """Start-up is the same command on a file of two days."""
    table = Table(
        "Job", "maxpool, s", "MB", "Decoding, s", "Start-up, s", "(maxpool − start-up) ÷ decoding"
    )
    for name, year, zones in year_rows(options):
        short = kept("days_2.nc", write_year, 2)
        commands = [ours(file, zones, "--every month --overwrite") for file in (year, short)]
        commands += [python_command(DECODING, file) for file in (year, short)]
        mine, start, whole, opening = race_commands(commands, options.rounds, remove_outputs)
        decoding = whole.seconds - opening.seconds
        ratio = factor((mine.seconds - start.seconds) / decoding)
        table.row(name, mine.seconds, mine.megabytes, decoding, start.seconds, ratio)


def add_arguments(parser):
    add_file_options(parser)
    add_threads(parser)
    parser.add_argument("--gdal", default="gdal", metavar="PATH", help="GDAL's `gdal` program")
    explanation = "skip this peer; repeatable"
    parser.add_argument("--without", action="append", default=[], choices=PEERS, help=explanation)


def run(options):
    use_threads(options.threads)
    with workspace(options):
        if options.against:
            rows = [*scene_rows(options), *year_rows(options)]
            compare_versions([(name, ours(*files)) for name, *files in rows], options)
        else:
            time_scene(options)
            time_year(options)
