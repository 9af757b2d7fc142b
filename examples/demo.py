"""Make a small radar scene, shrink it, and find its ships.

python examples/demo.py [FOLDER]          needs the `raster` extra
python examples/demo.py --figure FILE     also draws the comparison, with matplotlib
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
import rasterio

import maxpool

SIDE, WINDOW = 768, 16
SHIP_THRESHOLD = 5
# Row, column and brightness. Each ship is a single pixel.
SHIPS = [
    (118, 504, 24),
    (205, 661, 12),
    (310, 425, 30),
    (424, 598, 9),
    (566, 489, 16),
    (679, 694, 20),
]


def make_scene():
    """Bright land, dark sea, and the speckle that radar has on both."""
    rng = np.random.default_rng(0)
    rows, cols = np.indices((SIDE, SIDE))
    coast = 230 + 70 * np.sin(rows / 95) + 25 * np.sin(rows / 31 + 1)
    land = 0.3 + 0.1 * np.sin(rows / 23) * np.sin((cols + rows / 2) / 37)
    scene = np.where(cols < coast, land, 0.03) * rng.gamma(4, 1 / 4, rows.shape)
    for row, col, brightness in SHIPS:
        scene[row, col] = brightness
    return scene.astype(np.float32)


def save(scene, path):
    """As a GeoTIFF with 10 m pixels."""
    place = {"crs": "EPSG:32610", "transform": rasterio.Affine(10, 0, 540_000, 0, -10, 5_280_000)}
    size = {"height": SIDE, "width": SIDE, "count": 1}
    with rasterio.open(path, "w", dtype=scene.dtype, **size, **place) as file:
        file.write(scene, 1)


def run(words, folder):
    print(f"\n$ maxpool {words}", flush=True)
    subprocess.run([sys.executable, "-m", "maxpool", *words.split()], cwd=folder, check=True)


def draw(panels, path):
    from matplotlib.colors import LogNorm
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.8), layout="constrained")
    plots = figure.subplots(1, len(panels))
    rows, cols, _ = zip(*SHIPS, strict=True)
    style = {"cmap": "inferno", "norm": LogNorm(0.02, 30), "extent": (0, SIDE, SIDE, 0)}
    for plot, (title, cells) in zip(plots, panels.items(), strict=True):
        image = plot.imshow(cells, **style)
        plot.scatter(cols, rows, s=330, facecolors="none", edgecolors="cyan", linewidths=0.8)
        plot.set_title(title)
        plot.set_axis_off()
    figure.colorbar(image, ax=plots, label="radar return", format="%g", shrink=0.9, pad=0.015)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("build/demo"))
    parser.add_argument("--figure", type=Path, help="draw max pooling beside averaging")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)

    scene = make_scene()
    save(scene, args.folder / "scene.tif")
    print(
        f"Made a radar scene of {SIDE} x {SIDE} pixels, with {len(SHIPS)} ships of one pixel each."
    )
    run(f"pool scene.tif small.tif -k {WINDOW} --preview small.png --overwrite", args.folder)
    run(f"peaks scene.tif --threshold {SHIP_THRESHOLD}", args.folder)

    maxima = maxpool.max_pool(scene, WINDOW)
    means = scene.reshape(len(maxima), WINDOW, -1, WINDOW).mean(axis=(1, 3))
    print(f"\nShrunk to {len(maxima)} x {len(maxima)} pixels:")
    for name, small in (("max pooling", maxima), ("averaging", means)):
        kept = np.count_nonzero(small >= SHIP_THRESHOLD)
        print(
            f"  {name} keeps {kept} of {len(SHIPS)} ships; its brightest pixel is {small.max():.2f}"
        )
    print(f"The files are in {args.folder}; small.png is a picture of the result.")

    if args.figure:
        panels = {
            "Scene: a one-pixel ship in each ring": scene,
            f"Mean of {WINDOW} × {WINDOW}: fainter than land": means,
            f"Max of {WINDOW} × {WINDOW}: all keep their value": maxima,
        }
        draw(panels, args.figure)


if __name__ == "__main__":
    main()
