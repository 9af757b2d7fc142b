"""Filters, coordinates and unpooling, each as its time over that of a reference.

python benchmarks/filters.py [WORD]     only the rows that hold WORD
"""

import os
import sys
from functools import partial

import cv2
import numpy as np
import scipy.ndimage
from timing import race

import maxpool
from maxpool.ndimage import maximum_filter

THREADS = 2


def noise(shape, dtype="float32"):
    return (np.random.default_rng(0).random(shape, np.float32) * 255).astype(dtype)


def disk(radius):
    rows, columns = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return (rows**2 + columns**2 <= radius**2).astype(np.uint8)


def against_dilate(radius, dtype, shape=(2048, 2048)):
    x, footprint = noise(shape, dtype), disk(radius)
    options = {"footprint": footprint, "axes": (0, 1), "mode": "constant"}
    return partial(maximum_filter, x, **options), partial(cv2.dilate, x, footprint)


def against_scipy(shape, **window):
    x = noise(shape)
    return partial(maximum_filter, x, **window), partial(scipy.ndimage.maximum_filter, x, **window)


def against_pooling(size, dtype, mode="reflect"):
    x = noise((2048, 2048), dtype)
    pool = partial(maxpool.max_pool, x, size, 1, padding="same")
    return partial(maximum_filter, x, size, mode=mode), pool


def against_indices(form, compact=False, dtype="float32", side=4096):
    x = noise((side, side), dtype)
    return (
        lambda: getattr(maxpool.argmax_pool(x, 2, compact=compact), form),
        partial(maxpool.argmax_pool, x, 2),
    )


def against_assignment():
    x = noise((4096, 4096))
    values, indices = maxpool.argmax_pool(x, 2)

    def assign():
        cells = np.zeros(x.size, x.dtype)
        cells[indices.ravel()] = values.ravel()
        return cells.reshape(x.shape)

    return partial(maxpool.max_unpool, values, indices, x.shape), assign


DILATE, POOL, SCIPY = "OpenCV's `dilate`", '`max_pool` with `"same"`', "SciPy"
INDICES = "`argmax_pool(x, 2)`"

# The call, its reference, and the function and arguments that make both.
ROWS = [
    ("Disk of radius 15", DILATE, against_dilate, 15, "float32"),
    ("The same, uint8", DILATE, against_dilate, 15, "uint8"),
    ("The same, a 1080p colour frame", DILATE, against_dilate, 15, "uint8", (1080, 1920, 3)),
    ("Disk of radius 1", DILATE, against_dilate, 1, "float32"),
    ("Disk of radius 1, uint8", DILATE, against_dilate, 1, "uint8"),
    ("Size 3", POOL, against_pooling, 3, "float32"),
    ("Size 31", POOL, against_pooling, 31, "float32"),
    ("Size 3, uint8", POOL, against_pooling, 3, "uint8"),
    ('Size 31, `"wrap"`', POOL, against_pooling, 31, "float32", "wrap"),
    ("Disk of radius 5, 512²", SCIPY, partial(against_scipy, (512, 512), footprint=disk(5))),
    ("Size 3, 512²", SCIPY, partial(against_scipy, (512, 512), size=3)),
    ("Size 3, 16²", SCIPY, partial(against_scipy, (16, 16), size=3)),
    ("Disk of radius 1, 16²", SCIPY, partial(against_scipy, (16, 16), footprint=disk(1))),
    ("`argmax_pool(x, 2).coords`", INDICES, against_indices, "coords"),
    ("The same `coords`, uint16", INDICES, against_indices, "coords", False, "uint16"),
    ("The same `coords`, uint8", INDICES, against_indices, "coords", False, "uint8"),
    ("The same `coords`, uint16 2048²", INDICES, against_indices, "coords", False, "uint16", 2048),
    ("The same `coords`, uint8 2048²", INDICES, against_indices, "coords", False, "uint8", 2048),
    ("`argmax_pool(x, 2).offsets`", INDICES, against_indices, "offsets"),
    ("`argmax_pool(x, 2, compact=True).indices`", INDICES, against_indices, "indices", True),
    ("`max_unpool` of that", "`zeros`, then indexed assignment", against_assignment),
]


def main(word=""):
    os.environ["MAXPOOL_NUM_THREADS"] = str(THREADS)
    cv2.setNumThreads(THREADS)
    print("| Call | ms | Reference | Ratio |\n| --- | --- | --- | --- |")
    for name, reference, make, *arguments in ROWS:
        if word in name:
            calls = make(*arguments)
            slowest = max(race(calls, 3)[0])
            (ours, theirs), results = race(calls, int(np.clip(300 // slowest, 7, 200)))
            if reference not in (INDICES, POOL):
                np.testing.assert_array_equal(*results)
            print(f"| {name} | {ours:.2g} | {reference} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
