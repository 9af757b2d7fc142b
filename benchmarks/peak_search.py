"""Time `local_peaks` beside its own maximum filter and scikit-image; or `maxpool peaks` on files.

python benchmarks/peak_search.py [--threads 2] [--rounds 15]
python benchmarks/peak_search.py --sides 6528 13056 26112      needs what large_files.py needs
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from statistics import median

import numpy as np
from timing import race

import maxpool

SIDE, DISTANCE, TOP = 4096, 5, 100


def on_an_array(rounds):
    from skimage.feature import peak_local_max

    x = np.random.default_rng(0).random((SIDE, SIDE))
    x = (-np.log(1 - x)).astype(np.float32)  # radar speckle, whose strongest cells all differ
    peaks, window = partial(maxpool.local_peaks, x, DISTANCE), 2 * DISTANCE + 1
    ours = {
        f"{window}×{window} maximum filter": partial(
            maxpool.max_pool, x, window, 1, padding="same"
        ),
        f"`top={TOP}`": partial(peaks, top=TOP),
        "every peak": peaks,
        **{
            f"`top={TOP}, background={radius}`": partial(peaks, top=TOP, background=radius)
            for radius in (15, 60)
        },
        f"`top={TOP}, wrap=1`": partial(peaks, top=TOP, wrap=1),
        **{
            f'`top={TOP}, flats="{flats}"`': partial(peaks, top=TOP, flats=flats)
            for flats in ("all", "tops")
        },
    }
    times, results = race(list(ours.values()), rounds)
    peer = partial(peak_local_max, x, DISTANCE, exclude_border=False, num_peaks=TOP)
    (peer_time,), (places,) = race([peer], 1)
    if not np.array_equal(places.T, results[1].coords):
        sys.exit("scikit-image lists other peaks")
    print("| Call | ms | Against the filter |\n| --- | --- | --- |")
    names = [*ours, f"scikit-image's `peak_local_max`, `num_peaks={TOP}`"]
    for name, taken in zip(names, [*times, peer_time], strict=True):
        print(f"| {name} | {taken:.1f} | {taken / times[0]:.1f}× |")


def on_files(sides, rounds):
    from large_files import LAUNCHER, make_scene

    command = [sys.executable, "-m", "maxpool", "peaks", "scene.tif", "out.csv", "--overwrite"]
    launch = [sys.executable, "-S", "-c", LAUNCHER, *command, "--background", "10"]
    print("| Pixels | Seconds | ns a pixel | Peak MB |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for side in sides:
            make_scene(side)
            runs = [subprocess.check_output(launch).split() for _ in range(rounds)]
            seconds, memory = median(float(run[0]) for run in runs), max(float(r[1]) for r in runs)
            print(f"| {side}² | {seconds:.2f} | {seconds / side**2 * 1e9:.1f} | {memory:.0f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sides", type=int, nargs="+", help="of uint16 GeoTIFFs")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    os.environ["MAXPOOL_NUM_THREADS"] = str(args.threads)
    if args.sides:
        on_files(args.sides, args.rounds or 3)
    else:
        on_an_array(args.rounds or 15)


if __name__ == "__main__":
    main()
