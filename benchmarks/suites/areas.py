"""Time `peaks` on a compressed 10980² scene with a box, or with a mask.

It needs Linux, and the `vector` and `dask` extras.
"""

import json
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from rasterio.warp import transform_bounds
from rasterio.windows import Window, from_bounds, intersect

from maxpool import scenes

from ..inputs import SCENE_SIDE, UTM, kept, large_scene, relief, workspace
from ..options import add_file_options, add_threads, is_chosen, scaled, use_threads
from ..tables import Table
from ..timing import maxpool_command, race_commands, remove_outputs
from ..versions import compare_versions

LON, LAT = -123.8, 48.25  # The coast passes here, a third of the way into the scene.
SEARCHES = {
    "by value": "",
    "by contrast": "--min-distance 30 --background 40 --min-contrast 12",
}


def shore(rng, count, x, y, radius, roughness):
    """Return a closed ring with bays of every size. Its east side passes through (x, y)."""
    waves = np.arange(1, count // 2 + 2) ** -1.3 * np.exp(2j * np.pi * rng.random(count // 2 + 1))
    bays = np.fft.irfft(waves, count)
    radii = radius * np.exp(roughness * (bays - bays[0]) / bays.std())
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    ring = np.c_[x - radius + radii * np.cos(angles), y + radii * np.sin(angles)]
    return np.vstack([ring, ring[:1]]).round(6)


def write_coastlines(path, scale):
    """Write a continent of 700,000 vertices, and 10,000 islands of 30. Twenty lie in the scene."""
    rng = np.random.default_rng(0)
    centres = rng.uniform((-179, -70), (179, 70), (20 + scaled(9980, scale), 2))
    centres[:20] = rng.uniform((LON + 0.2, LAT - 0.4), (LON + 0.9, LAT + 0.4), (20, 2))
    rings = [shore(rng, scaled(700_000, scale), LON, LAT, 22, 0.1)]
    rings += [shore(rng, 30, x, y, 0.01, 0.3) for x, y in centres]
    if path.endswith(".geojson"):
        shapes = [{"type": "Polygon", "coordinates": [ring.tolist()]} for ring in rings]
        features = [{"type": "Feature", "properties": {}, "geometry": shape} for shape in shapes]
        Path(path).write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    else:
        wkb = shapely.to_wkb([shapely.Polygon(ring) for ring in rings])
        pyogrio.raw.write(path, wkb, [], [], crs="EPSG:4326", geometry_type="Polygon")


def write_classes(path, side, crs, transform):
    """Write a map of classes, with patches of class 9 on about a fifth of the pixels."""
    cells = np.where(relief(np.arange(side), np.arange(side), 1, 0) > 0.5, 9, 4)
    profile = {"height": side, "width": side, "count": 1, "tiled": True, "compress": "deflate"}
    with rasterio.open(path, "w", dtype="uint8", crs=crs, transform=transform, **profile) as file:
        file.write(cells.astype("uint8"), 1)


def hundredth(scene, scale):
    """Return a box in degrees around a hundredth of the scene."""
    with rasterio.open(scene) as file:
        window = Window(5000, 5000 * scale, file.width / 10, file.height / 10)
        return transform_bounds(file.crs, "EPSG:4326", *file.window_bounds(window))


def bytes_read():
    """Return how many bytes this process has read from files so far."""
    return int(Path("/proc/self/io").read_text().partition("rchar:")[2].split()[0])


def report_blocks(scene, box):
    """Show that a search in a box reads only the blocks that the box touches."""
    with rasterio.open(scene) as file:
        window = from_bounds(*transform_bounds("EPSG:4326", file.crs, *box), file.transform)
        blocks = dict(file.block_windows(1))
        sizes = [file.block_size(1, *at) for at in blocks if intersect(blocks[at], window)]
    scenes.peaks(scene, bbox=box)  # The first call also reads the modules that it imports.
    before = bytes_read()
    scenes.peaks(scene, bbox=box)
    print(
        f"The box touches {len(sizes)} of {len(blocks)} blocks, which hold "
        f"{sum(sizes) / 1e6:.1f} MB. The search reads {(bytes_read() - before) / 1e6:.1f} MB."
    )


def area_flags(box, scale):
    """Make the masks, and return each row's flags."""
    gpkg, shp, geojson = (
        kept(f"world.{suffix}", write_coastlines, scale) for suffix in ("gpkg", "shp", "geojson")
    )
    twenty_metres = rasterio.Affine(20, 0, 400_000, 0, -20, 5_400_000)
    arc_second = rasterio.Affine(1 / 3600, 0, -124.4, 0, -1 / 3600, 48.8)
    in_metres = kept("twenty.tif", write_classes, SCENE_SIDE // 2, UTM["crs"], twenty_metres)
    in_degrees = kept("degrees.tif", write_classes, 6000, "EPSG:4326", arc_second)
    return {
        "Nothing": "",
        "A box over 1% of the scene": f"--bbox {','.join(map(str, box))}",
        "World coastline, GeoPackage": f"--mask {gpkg}",
        "World coastline, Shapefile": f"--mask {shp}",
        "World coastline, GeoJSON": f"--mask {geojson}",
        "Raster mask at 20 m": f"--mask {in_metres} --mask-values 9",
        "Raster mask in degrees": f"--mask {in_degrees} --mask-values 9",
    }


def time_areas(options):
    scene = large_scene(options.scale)
    box = hundredth(scene, options.scale)
    areas, commands = area_flags(box, options.scale), {}
    for area, flags in areas.items():
        for search, recipe in SEARCHES.items():
            line = f"peaks {scene} out{len(commands)}.csv {recipe} {flags}"
            commands[area, search] = maxpool_command(line)
    if options.against:
        compare_versions([(", ".join(key), command) for key, command in commands.items()], options)
        return
    report_blocks(scene, box)
    chosen = [area for area in areas if area == "Nothing" or is_chosen(area, options)]
    keys = [key for key in commands if key[0] in chosen]
    usages = race_commands([commands[key] for key in keys], options.rounds, remove_outputs)
    usage = dict(zip(keys, usages, strict=True))
    table = Table("With", "By value, s", "Ratio", "By contrast, s", "Ratio", "MB")
    for area in chosen:
        cells = []
        for search in SEARCHES:
            seconds = usage[area, search].seconds
            cells += [seconds, seconds / usage["Nothing", search].seconds]
        table.row(area, *cells, max(usage[area, search].megabytes for search in SEARCHES))


def add_arguments(parser):
    add_file_options(parser)
    add_threads(parser)


def run(options):
    use_threads(options.threads)
    with workspace(options):
        time_areas(options)
