"""Time `local_peaks` beside its own maximum filter and scikit-image.

python benchmarks/peak_search.py [--threads 2] [--rounds 15]
"""

import argparse
import os
import sys
from functools import partial

import numpy as np
from timing import race

import maxpool

SIDE, DISTANCE, TOP = 4096, 5, 100


def compare(rounds):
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


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    os.environ["MAXPOOL_NUM_THREADS"] = str(args.threads)
    compare(args.rounds)


if __name__ == "__main__":
    main()
