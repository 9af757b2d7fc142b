"""Time `peaks` on a compressed 10980² scene with a box, or with a mask. Prints Markdown tables.

python benchmarks/areas.py [--folder FOLDER] [--only WORD]    needs the `vector` and `dask` extras
"""

import argparse
import json
import os
import tempfile
from unittest import mock

import compressed
import numpy as np
import pyogrio.raw
import rasterio
import shapely
from files import MAXPOOL, SIDE, header, measure, row
from rasterio.warp import transform_bounds

from maxpool import scenes
from maxpool.formats.rasters.reading import Reader

BLOCK = 1024
LON, LAT = -123.8, 48.25  # the coast passes here, a third of the way into the scene
RECIPE = "--min-distance 30 --background 40 --min-contrast 12"


def shore(rng, count, x, y, radius, roughness):
    """A closed ring with bays of every size, whose easternmost part passes through (x, y)."""
    waves = np.arange(1, count // 2 + 2) ** -1.3 * np.exp(2j * np.pi * rng.random(count // 2 + 1))
    bays = np.fft.irfft(waves, count)
    radii = radius * np.exp(roughness * (bays - bays[0]) / bays.std())
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    ring = np.c_[x - radius + radii * np.cos(angles), y + radii * np.sin(angles)]
    return np.vstack([ring, ring[:1]]).round(6)


def coastlines():
    """A continent of 700,000 vertices, and 10,000 islands of 30. Twenty lie in the scene."""
    rng = np.random.default_rng(0)
    places = rng.uniform((-179, -70), (179, 70), (10_000, 2))
    places[:20] = rng.uniform((LON + 0.2, LAT - 0.4), (LON + 0.9, LAT + 0.4), (20, 2))
    rings = [shore(rng, 700_000, LON, LAT, 22, 0.1)]
    rings += [shore(rng, 30, x, y, 0.01, 0.3) for x, y in places]
    shapes = [{"type": "Polygon", "coordinates": [ring.tolist()]} for ring in rings]
    features = [{"type": "Feature", "properties": {}, "geometry": shape} for shape in shapes]
    with open("world.geojson", "w") as file:
        json.dump({"type": "FeatureCollection", "features": features}, file)
    wkb = shapely.to_wkb([shapely.Polygon(ring) for ring in rings])
    for name in ("world.shp", "world.gpkg"):
        pyogrio.raw.write(name, wkb, [], [], crs="EPSG:4326", geometry_type="Polygon")


def classes(path, side, **place):
    """Class 9 in patches, on about a fifth of the pixels."""
    cells = np.where(compressed.relief(np.arange(side), np.arange(side), 1, 0) > 0.5, 9, 4)
    options = {"height": side, "width": side, "count": 1, "tiled": True, "compress": "deflate"}
    with rasterio.open(path, "w", dtype="uint8", **options, **place) as file:
        file.write(cells.astype("uint8"), 1)


def hundredth(scene):
    with rasterio.open(scene) as file:
        window = rasterio.windows.Window(5000, 5000, SIDE / 10, SIDE / 10)
        return transform_bounds(file.crs, "EPSG:4326", *file.window_bounds(window))


def count_blocks(scene, box):
    touched = np.zeros((SIDE // BLOCK + 1,) * 2, int)

    def counting(self, cells, read=Reader.__call__):
        touched[tuple(slice(s.start // BLOCK, -(-s.stop // BLOCK)) for s in cells)] += 1
        return read(self, cells)

    with mock.patch.object(Reader, "__call__", counting):
        scenes.peaks(scene, bbox=box)
    print(f"The box touches {np.count_nonzero(touched)} of {touched.size} blocks,", end=" ")
    print(f"and {touched.sum()} are decoded.")


def run(options):
    scene = compressed.geotiff(f"scene_{SIDE}.tif", SIDE, SIDE, BLOCK)
    if not os.path.exists("degrees.tif"):
        coastlines()
        twenty = rasterio.Affine(20, 0, 400_000, 0, -20, 5_400_000)
        classes("twenty.tif", SIDE // 2, crs=compressed.UTM["crs"], transform=twenty)
        second = rasterio.Affine(1 / 3600, 0, -124.4, 0, -1 / 3600, 48.8)
        classes("degrees.tif", 6000, crs="EPSG:4326", transform=second)
    count_blocks(scene, box := hundredth(scene))
    flags = {
        "A box of a hundredth": f"--bbox {','.join(map(str, box))}",
        "World coastline, GeoPackage": "--mask world.gpkg",
        "World coastline, Shapefile": "--mask world.shp",
        "World coastline, GeoJSON": "--mask world.geojson",
        "Classes at 20 m": "--mask twenty.tif --mask-values 9",
        "Classes in degrees": "--mask degrees.tif --mask-values 9",
    }
    flags = {"Nothing": ""} | {name: own for name, own in flags.items() if options.only in name}
    commands = [
        f"{MAXPOOL} -q peaks {scene} out{number}{len(search)}.csv {search} {own}"
        for number, own in enumerate(flags.values())
        for search in ("", RECIPE)
    ]
    found = np.reshape(measure(commands, options.rounds), (-1, 2, 2))
    header("With", "By value, s", "Ratio", "By contrast, s", "Ratio", "MB")
    for name, own in zip(flags, found, strict=True):
        seconds, ratios = own[:, 0], own[:, 0] / found[0, :, 0]
        cells = (cell for pair in zip(seconds, ratios, strict=True) for cell in pair)
        row(name, *cells, round(own[:, 1].max()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folder", help="where the inputs are kept for the next run")
    parser.add_argument("--only", default="", help="the rows whose name contains this")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.environ["MAXPOOL_NUM_THREADS"] = "2"
    with tempfile.TemporaryDirectory() as folder:
        os.makedirs(options.folder or folder, exist_ok=True)
        os.chdir(options.folder or folder)
        run(options)


if __name__ == "__main__":
    main()
