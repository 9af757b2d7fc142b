"""Bytes sent against peaks kept: maxima with offsets, beside averaging and JPEG 2000.

python benchmarks/downlink.py SCENE.tif... [--windows 4 8 16] [--nodata 0]

Each scene is one band of uint16. The peers get at least as many bytes. Needs the `raster` extra.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import rasterio

import maxpool
from maxpool import scenes

TOP, DISTANCE = 100, 3


def strongest(x, nodata, distance=DISTANCE):
    return np.column_stack(maxpool.local_peaks(x, distance, top=TOP, nodata=nodata).coords)


def with_offsets(scene, window, nodata, folder):
    """The bytes sent, the scene as the ground sees it, and the rows and columns of its peaks."""
    values, offsets, back = (folder / f"{name}.npy" for name in ("values", "offsets", "back"))
    options = {"window": window, "nodata": nodata, "overwrite": True, "quiet": True}
    scenes.pool(scene, values, offsets=offsets, **options)
    scenes.unpool(values, offsets, back, like=scene, **options)
    seen = np.load(back)
    return np.load(values).nbytes + np.load(offsets).nbytes, seen, strongest(seen, nodata)


def averaged(x, budget, nodata):
    """A peak of the means stands for every pixel of its window."""

    def lengths(window):
        return [-(-size // window) for size in x.shape]

    window = max(k for k in range(1, max(x.shape)) if np.prod(lengths(k)) * x.itemsize >= budget)
    rows, cols = lengths(window)
    padded = np.ma.masked_all((rows * window, cols * window), x.dtype)
    padded[: len(x), : x.shape[1]] = np.ma.masked_equal(x, nodata)
    means = padded.reshape(rows, window, cols, window).mean(axis=(1, 3)).round().filled(nodata)
    peaks = strongest(means, nodata, -(-DISTANCE // window))
    pixels = (peaks[:, None] * window + list(np.ndindex(window, window))).reshape(-1, 2)
    seen = means.repeat(window, 0).repeat(window, 1)[: len(x), : x.shape[1]]
    return means.size * x.itemsize, seen, pixels


def jpeg_2000(x, budget, nodata, folder):
    """A bare codestream of one tile, with the irreversible wavelet."""
    path, quality = folder / "scene.j2k", 100 * budget / x.nbytes
    layout = {"height": len(x), "width": x.shape[1], "count": 1, "dtype": x.dtype}
    coding = {"codec": "J2K", "reversible": False, "blockysize": len(x), "blockxsize": x.shape[1]}
    while quality <= 100:
        with rasterio.open(path, "w", "JP2OpenJPEG", **layout, **coding, quality=quality) as file:
            file.write(x, 1)
        if path.stat().st_size >= budget:
            break
        quality *= 1.01
    with rasterio.open(path) as file:
        seen = np.where(x == nodata, x, file.read(1))  # the missing pixels cost it no bytes
    return path.stat().st_size, seen, strongest(seen, nodata)


def score(x, peaks, seen, found):
    """How many `peaks` are found nearby, in place, and in value too; the median error there."""
    apart = np.abs(peaks[:, None] - found).max(axis=2).min(axis=1)
    errors = np.abs(seen[tuple(peaks.T)] / x[tuple(peaks.T)] - 1)
    kept = apart <= DISTANCE, apart == 0, (apart == 0) & (errors == 0)
    return *np.sum(kept, axis=1), np.median(errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenes", nargs="+", type=Path)
    parser.add_argument("--windows", type=int, nargs="+", default=[4, 8, 16])
    parser.add_argument("--nodata", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    with tempfile.TemporaryDirectory() as name:
        for scene in args.scenes:
            with rasterio.open(scene) as file:
                x = file.read(1)
            peaks = strongest(x, args.nodata)
            print(f"\n{scene.name}, {x.nbytes:,} bytes\n")
            print("| Sent | Bytes | Smaller by | Nearby | In place | Exact | Median error |")
            print("| --- " * 7 + "|")
            for window in args.windows:
                ours = with_offsets(scene, window, args.nodata, Path(name))
                for method, (size, seen, found) in {
                    f"Maxima and offsets, {window}×{window}": ours,
                    "Means": averaged(x, ours[0], args.nodata),
                    "JPEG 2000": jpeg_2000(x, ours[0], args.nodata, Path(name)),
                }.items():
                    print(
                        f"| {method} | {size:,} | {x.nbytes / size:.0f}× "
                        + "| {} | {} | {} | {:.1%} |".format(*score(x, peaks, seen, found))
                    )


if __name__ == "__main__":
    main()
