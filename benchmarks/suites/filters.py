"""Time filters, coordinates and unpooling, each over the time of a reference."""

from functools import partial

import cv2
import numpy as np
import scipy.ndimage

import maxpool
from maxpool.ndimage import maximum_filter

from ..arrays import uniform_noise
from ..options import add_only, is_chosen, use_threads
from ..tables import Table
from ..timing import race

THREADS = 2


def disk(radius):
    rows, columns = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return (rows**2 + columns**2 <= radius**2).astype(np.uint8)


def against_dilate(radius, dtype, shape=(2048, 2048)):
    x, footprint = uniform_noise(*shape, dtype=dtype, high=255), disk(radius)
    options = {"footprint": footprint, "axes": (0, 1), "mode": "constant"}
    return partial(maximum_filter, x, **options), partial(cv2.dilate, x, footprint)


def against_scipy(shape, **window):
    x = uniform_noise(*shape, high=255)
    return partial(maximum_filter, x, **window), partial(scipy.ndimage.maximum_filter, x, **window)


def against_pooling(size, dtype, mode="reflect"):
    x = uniform_noise(2048, 2048, dtype=dtype, high=255)
    pool = partial(maxpool.max_pool, x, size, 1, padding="same")
    return partial(maximum_filter, x, size, mode=mode), pool


def against_indices(form, compact=False, dtype="float32", side=4096, width=None):
    x = uniform_noise(side, width or side, dtype=dtype, high=255)
    return (
        lambda: getattr(maxpool.argmax_pool(x, 2, compact=compact), form),
        partial(maxpool.argmax_pool, x, 2),
    )


def against_assignment():
    x = uniform_noise(4096, 4096, high=255)
    values, indices = maxpool.argmax_pool(x, 2)

    def assign():
        cells = np.zeros(x.size, x.dtype)
        cells[indices.ravel()] = values.ravel()
        return cells.reshape(x.shape)

    return partial(maxpool.max_unpool, values, indices, x.shape), assign


DILATE, POOL, SCIPY = "OpenCV's `dilate`", '`max_pool` with `padding="same"`', "SciPy"
INDICES = "`argmax_pool(x, 2)`"

# Each row names a call and its reference. A function and its arguments, which make both, follow.
ROWS = [
    ("Disk of radius 15", DILATE, against_dilate, 15, "float32"),
    ("The same, uint8", DILATE, against_dilate, 15, "uint8"),
    ("The same, a 1080p colour frame", DILATE, against_dilate, 15, "uint8", (1080, 1920, 3)),
    ("Disk of radius 1", DILATE, against_dilate, 1, "float32"),
    ("Disk of radius 1, uint8", DILATE, against_dilate, 1, "uint8"),
    ("3×3", POOL, against_pooling, 3, "float32"),
    ("31×31", POOL, against_pooling, 31, "float32"),
    ("3×3, uint8", POOL, against_pooling, 3, "uint8"),
    ('31×31, `mode="wrap"`', POOL, against_pooling, 31, "float32", "wrap"),
    ("Disk of radius 5, 512²", SCIPY, partial(against_scipy, (512, 512), footprint=disk(5))),
    ("3×3, 512²", SCIPY, partial(against_scipy, (512, 512), size=3)),
    ("3×3, 16²", SCIPY, partial(against_scipy, (16, 16), size=3)),
    ("Disk of radius 1, 16²", SCIPY, partial(against_scipy, (16, 16), footprint=disk(1))),
    ("`argmax_pool(x, 2).coords`", INDICES, against_indices, "coords"),
    ("The same `coords`, uint16", INDICES, against_indices, "coords", False, "uint16"),
    ("The same `coords`, uint8", INDICES, against_indices, "coords", False, "uint8"),
    ("The same `coords`, uint16 2048²", INDICES, against_indices, "coords", False, "uint16", 2048),
    ("The same `coords`, uint8 2048²", INDICES, against_indices, "coords", False, "uint8", 2048),
    ("`coords`, uint16 3000×5001", INDICES, against_indices, "coords", False, "uint16", 3000, 5001),
    ("`argmax_pool(x, 2).offsets`", INDICES, against_indices, "offsets"),
    ("`argmax_pool(x, 2, compact=True).indices`", INDICES, against_indices, "indices", True),
    ("`max_unpool`, window 2", "`zeros`, then indexed assignment", against_assignment),
]


def add_arguments(parser):
    add_only(parser)


def run(options):
    use_threads(THREADS)
    cv2.setNumThreads(THREADS)
    table = Table("Call", "ms", "Reference", "Time ÷ reference")
    for name, reference, make_calls, *arguments in ROWS:
        if is_chosen(name, options):
            calls = make_calls(*arguments)
            slowest = max(race(calls, 3)[0])
            (ours, theirs), results = race(calls, int(np.clip(0.3 // slowest, 7, 200)))
            if reference not in (INDICES, POOL):
                np.testing.assert_array_equal(*results)
            table.row(name, f"{1000 * ours:.2g}", reference, ours / theirs)
