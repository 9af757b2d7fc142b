"""Work through the three text tasks. Then make a small radar scene, and find its ships.

python examples/demo.py [FOLDER]          needs the `raster` extra
python examples/demo.py --figure FILE     also draws the comparison, with matplotlib
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import rasterio
from rasterio.warp import transform_geom

import maxpool

TASKS = {
    "sum": "1 1 2 4\n5 6 7 8\n3 2 1 0\n1 2 3 4\n\n2\n",
    "grid": "4 2\n1 2 0.5 0.1\n3 4 1.5 1.1\n0 -1 5 2\n2 1 3 4\n",
    "argmax -k 2": "[[1, 3, 2, 0, 7], [4, 6, 5, 1, 8]]",
}
SIDE, WINDOW = 768, 16
LAND, SEA = 0.6, 0.01
CRS, CORNER, PIXEL = "EPSG:32610", (540_000, 5_280_000), 10
LONGEST, LEAST_CONTRAST = 30, 2.2
RECIPE = {"smooth": 3, "min_distance": LONGEST, "guard": 15, "background": 75}
# Row, column, length in pixels, heading in degrees, and brightness. All are fainter than the land.
SHIPS = [
    (118, 504, 1, 0, 0.24),
    (205, 661, 1, 0, 0.14),
    (310, 425, 3, 40, 0.3),
    (424, 598, 1, 0, 0.12),
    (566, 489, 8, 110, 0.16),
    (679, 694, 15, 20, 0.2),
    (450, 208, 22, 80, 0.22),
    (330, 700, 30, 0, 0.15),
    (690, 420, 30, 55, 0.26),
]


def coast(rows):
    """The column where the land ends."""
    return 230 + 70 * np.sin(rows / 95) + 25 * np.sin(rows / 31 + 1)


def hull(row, col, length, heading, _):
    """Which pixels a ship covers. It is a sixth as wide as it is long."""
    rows, cols = np.ogrid[-row : SIDE - row, -col : SIDE - col]
    sin, cos = np.sin(np.radians(heading)), np.cos(np.radians(heading))
    along, across = cols * cos + rows * sin, rows * cos - cols * sin
    return (-length / 2 <= along) & (along < length / 2) & (abs(across) <= max(length / 12, 0.5))


def make_scene():
    """Bright land, dark sea, and the speckle that radar has on both."""
    rng = np.random.default_rng(0)
    rows, cols = np.indices((SIDE, SIDE))
    land = LAND + 0.2 * np.sin(rows / 23) * np.sin((cols + rows / 2) / 37)
    scene = np.where(cols < coast(rows), land, SEA) * rng.gamma(4, 1 / 4, rows.shape)
    for ship in SHIPS:
        covered = hull(*ship)
        speckle = rng.uniform(0.7, 1, covered.sum())
        scene[covered] = ship[-1] * speckle / speckle.max()
    return scene.astype(np.float32)


def save(scene, folder):
    """The scene as a GeoTIFF, and its land as a polygon in degrees, 3 pixels out to sea."""
    transform = rasterio.Affine(PIXEL, 0, CORNER[0], 0, -PIXEL, CORNER[1])
    about = {"height": SIDE, "width": SIDE, "count": 1, "crs": CRS, "transform": transform}
    with rasterio.open(folder / "scene.tif", "w", dtype=scene.dtype, **about) as file:
        file.write(scene, 1)
    shore = [(coast(row) + 3, row) for row in range(-8, SIDE + 9, 4)]
    pixels = np.array([*shore, (-8, SIDE + 8), (-8, -8), shore[0]])
    land = {"type": "Polygon", "coordinates": [(CORNER + pixels * (PIXEL, -PIXEL)).tolist()]}
    (folder / "land.geojson").write_text(json.dumps(transform_geom(CRS, "EPSG:4326", land)))


def run(words, folder):
    print(f"\n$ maxpool {words}", flush=True)
    subprocess.run([sys.executable, "-m", "maxpool", *words.split()], cwd=folder, check=True)


def run_task(words, text):
    """Show a text task's input, its working and its result."""
    print(f"$ printf {text!r} | maxpool {words} --explain", flush=True)
    command = [sys.executable, "-m", "maxpool", *words.split(), "--explain"]
    subprocess.run(command, input=text, text=True, stderr=sys.stdout, check=True)
    print()


def ships_among(peaks):
    return sum(hull(*ship)[peaks.coords].any() for ship in SHIPS)


def draw(panels, by_value, by_contrast, path):
    from matplotlib.colors import LogNorm
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4), layout="constrained")
    plots = figure.subplots(1, len(panels))
    style = {"cmap": "inferno", "norm": LogNorm(SEA / 2, 3), "extent": (0, SIDE, SIDE, 0)}
    marks = {"s": 300, "facecolors": "none", "linewidths": 1.2}
    for plot, (title, cells) in zip(plots, panels.items(), strict=True):
        image = plot.imshow(cells, **style)
        rings = plot.scatter(*by_contrast.coords[::-1], edgecolors="c", **marks)
        plot.set_title(title)
        plot.set_axis_off()
    squares = plots[0].scatter(*by_value.coords[::-1], marker="s", edgecolors="royalblue", **marks)
    names = (
        "Strongest peaks by value: all on land",
        "By contrast with the sea around them: the ships",
    )
    figure.legend([squares, rings], names, loc="outside lower center", ncols=2, frameon=False)
    figure.colorbar(image, ax=plots, label="radar return", format="%g", shrink=0.9, pad=0.015)
    figure.savefig(path, dpi=92)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("build/demo"))
    parser.add_argument("--figure", type=Path, help="draw max pooling beside averaging")
    parser.add_argument("--files-only", action="store_true", help="make the scene and stop")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    scene = make_scene()
    save(scene, args.folder)
    if args.files_only:
        return

    for words, text in TASKS.items():
        run_task(words, text)

    count = len(SHIPS)
    print(f"Made a radar scene of {SIDE} x {SIDE}, with {count} ships of 1 to {LONGEST} pixels.")
    run(f"pool scene.tif small.tif -k {WINDOW} --preview small.png --overwrite", args.folder)
    search = " ".join(f"--{name.replace('_', '-')} {size}" for name, size in RECIPE.items())
    search += f" --min-contrast {LEAST_CONTRAST}"
    run(
        f"peaks scene.tif {search} --mask land.geojson --preview ships.png --overwrite", args.folder
    )

    by_value = maxpool.local_peaks(scene, top=count)
    rows, cols = np.indices(scene.shape)
    sea = np.ma.MaskedArray(scene, cols < coast(rows))
    by_contrast = maxpool.local_peaks(sea, top=count, **RECIPE)
    print(f"\nOf the {count} strongest peaks:")
    print(f"  by value, {ships_among(by_value)} are ships")
    print(f"  by contrast at sea, {ships_among(by_contrast)} are ships")

    maxima = maxpool.max_pool(scene, WINDOW)
    means = scene.reshape(len(maxima), WINDOW, -1, WINDOW).mean(axis=(1, 3))
    print(f"Shrunk to {len(maxima)} x {len(maxima)} pixels:")
    for name, small in (("max pooling", maxima), ("averaging", means)):
        kept = sum(small[row // WINDOW, col // WINDOW] >= 10 * SEA for row, col, *_ in SHIPS)
        print(f"  {name} keeps {kept} of {count} ships at ten times the sea's mean or more")
    print(f"The files are in {args.folder}; ships.png and small.png are pictures.")

    if args.figure:
        panels = {
            "Scene: faint ships of 1 to 30 pixels": scene,
            f"Mean of {WINDOW} × {WINDOW}: the small ones vanish": means,
            f"Max of {WINDOW} × {WINDOW}: all keep their value": maxima,
        }
        draw(panels, by_value, by_contrast, args.figure)


if __name__ == "__main__":
    main()
