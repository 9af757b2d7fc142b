"""Count the peaks that survive a downlink as maxima with offsets, as means, or as JPEG 2000.

Each scene is one band of uint16. The peers may send at least as many bytes as maxpool does.
It needs the `raster` extra.
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import rasterio

import maxpool
from maxpool import scenes

from ..tables import Table, factor

TOP, DISTANCE = 100, 3


def strongest(x, nodata, distance=DISTANCE):
    return np.column_stack(maxpool.local_peaks(x, distance, top=TOP, nodata=nodata).coords)


def with_offsets(scene, window, nodata, folder):
    """Return the bytes sent, the scene as it is received, and the positions of its peaks."""
    values, offsets, back = (folder / f"{name}.npy" for name in ("values", "offsets", "back"))
    options = {"window": window, "nodata": nodata, "overwrite": True, "quiet": True}
    scenes.pool(scene, values, offsets=offsets, **options)
    scenes.unpool(values, offsets, back, like=scene, stored=True, **options)
    seen = np.load(back)
    return np.load(values).nbytes + np.load(offsets).nbytes, seen, strongest(seen, nodata)


def averaged(x, budget, nodata):
    """Send the windows' means. A peak among them counts for every pixel of its window."""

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
    """Send a JPEG 2000 codestream of one tile, with the irreversible wavelet."""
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
        seen = np.where(x == nodata, x, file.read(1))  # It is told the missing pixels for free.
    return path.stat().st_size, seen, strongest(seen, nodata)


def score(x, peaks, seen, found):
    """Count the `peaks` found nearby, in place, and with their value. Add the median error."""
    apart = np.abs(peaks[:, None] - found).max(axis=2).min(axis=1)
    errors = np.abs(seen[tuple(peaks.T)] / x[tuple(peaks.T)] - 1)
    kept = apart <= DISTANCE, apart == 0, (apart == 0) & (errors == 0)
    return *np.sum(kept, axis=1), f"{np.median(errors):.1%}"


def add_arguments(parser):
    parser.add_argument("scenes", nargs="+", type=Path)
    parser.add_argument("--windows", type=int, nargs="+", default=[4, 8, 16])
    parser.add_argument("--nodata", type=int, default=0)


def run(options):
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    with tempfile.TemporaryDirectory() as name:
        for scene in options.scenes:
            with rasterio.open(scene) as file:
                x = file.read(1)
            peaks = strongest(x, options.nodata)
            print(f"\n{scene.name}, {x.nbytes:,} bytes")
            table = Table(
                "Sent", "Bytes", "Smaller by", "Nearby", "In place", "Exact", "Median error"
            )
            for window in options.windows:
                ours = with_offsets(scene, window, options.nodata, Path(name))
                for method, (size, seen, found) in {
                    f"Maxima and offsets, {window}×{window}": ours,
                    "Means": averaged(x, ours[0], options.nodata),
                    "JPEG 2000": jpeg_2000(x, ours[0], options.nodata, Path(name)),
                }.items():
                    shrinkage = factor(x.nbytes / size, 0)
                    table.row(method, f"{size:,}", shrinkage, *score(x, peaks, seen, found))
