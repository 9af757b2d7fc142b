"""Time `local_peaks` beside its own maximum filter and scikit-image."""

import sys
from functools import partial

import numpy as np
from skimage.feature import peak_local_max

import maxpool

from ..options import add_rounds, add_scale, add_threads, scaled, use_threads
from ..tables import Table, factor
from ..timing import race

SIDE, DISTANCE, TOP = 4096, 5, 100


def add_arguments(parser):
    add_rounds(parser, 15)
    add_threads(parser)
    add_scale(parser)


def run(options):
    use_threads(options.threads)
    x = np.random.default_rng(0).random((scaled(SIDE, options.scale), SIDE))
    x = (-np.log(1 - x)).astype(
        np.float32
    )  # This is radar speckle. Its strongest cells all differ.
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
    times, results = race(list(ours.values()), options.rounds)
    peer = partial(peak_local_max, x, DISTANCE, exclude_border=False, num_peaks=TOP)
    (peer_time,), (places,) = race([peer], 1)
    if not np.array_equal(places.T, results[1].coords):
        sys.exit("scikit-image lists other peaks")
    table = Table("Call", "ms", "Against the filter")
    names = [*ours, f"scikit-image's `peak_local_max`, `num_peaks={TOP}`"]
    for name, taken in zip(names, [*times, peer_time], strict=True):
        table.row(name, f"{1000 * taken:.1f}", factor(taken / times[0], 1))
