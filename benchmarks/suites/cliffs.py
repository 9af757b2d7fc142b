"""Time unusual layouts and windows, each over the time of the nearest plain call."""

from functools import partial

import numpy as np

import maxpool

from ..arrays import noise
from ..options import add_only, is_chosen
from ..tables import Table, factor
from ..timing import paired_seconds

max_pool, min_pool, argmax_pool, minmax_pool = (
    partial(getattr(maxpool, name), threads=2)
    for name in ("max_pool", "min_pool", "argmax_pool", "minmax_pool")
)


def other_view(x, view, *arguments, **options):
    return [partial(max_pool, one, *arguments, **options) for one in (view, x)]


def masked(dtype="float32"):
    x = noise(4096, 4096, dtype=dtype)
    return other_view(x, np.ma.MaskedArray(x, noise(4096, 4096, dtype="uint8").T.copy() < 51), 4)


def frame(index):
    x = noise(2160, 3840, 3, dtype="uint8")
    return other_view(x, x[index], 2, axes=(0, 1))


def strided(x, window, stride, **options):
    return [partial(max_pool, x, window, step, **options) for step in (stride, 1)]


def small(*shape, window):
    x = noise(*shape)
    flat = x.reshape((2048, -1) if len(window) == 2 else -1)
    return [partial(max_pool, one, window) for one in (x, flat)]


def volume(dtype="float32"):
    x = noise(160, 160, 160, dtype=dtype)
    return [partial(pool, x, (15, 15, 15), 1) for pool in (argmax_pool, max_pool)]


def bottleneck():
    from bottleneck import move_argmax

    x = noise(20_000_000)
    return partial(argmax_pool, x, 2_000_000, 1), partial(move_argmax, x, 2_000_000)


def tsdownsample():
    from tsdownsample import MinMaxDownsampler

    x = noise(20_000_000)
    theirs = partial(MinMaxDownsampler().downsample, x, n_out=4000, parallel=True)
    return partial(minmax_pool, x, 10_000, positions=True), theirs


def polars():
    from polars import Series

    x = noise(5_000_000, dtype="float64")
    ours = partial(max_pool, x, 600, 1, padding=[(599, 0)], threads=1)
    return ours, partial(Series(x).rolling_max, 600, min_samples=1)


def running():
    x = noise(5_000_000, dtype="float64")
    ours = partial(max_pool, x, len(x), 1, padding=[(len(x) - 1, 0)], threads=1)
    return ours, partial(np.maximum.accumulate, x)


def scene():
    return noise(4096, 4096)


# Each key names a call and its reference, on either side of " | ". Its function returns both.
ROWS = {
    "Masked, a fifth hidden | the plain array": masked,
    "The same in uint8 | the plain array": partial(masked, "uint8"),
    "Other byte order | the plain array": lambda: other_view(scene(), scene().astype(">f4"), 4),
    "Columns reversed | the plain array": lambda: other_view(scene(), scene()[:, ::-1], 4),
    "4K frame, colours reversed | the frame": lambda: frame(np.s_[..., ::-1]),
    "4K frame, mirrored | the frame": lambda: frame(np.s_[:, ::-1]),
    "4K frame, one colour | all three": lambda: frame(np.s_[..., 1]),
    "`min_pool` | `max_pool`": lambda: [partial(f, scene(), 4) for f in (min_pool, max_pool)],
    "`minmax_pool` | `max_pool`": lambda: [partial(f, scene(), 4) for f in (minmax_pool, max_pool)],
    "Compact offsets, 2×2 | int64 indices": lambda: [
        partial(argmax_pool, scene(), 2, compact=compact) for compact in (True, False)
    ],
    "3,000,000 cells, window 100,000, stride 5 | stride 1": lambda: strided(
        noise(3_000_000), 100_000, 5
    ),
    "200,000×5, window of 20,000 rows, stride 2 | stride 1": lambda: strided(
        noise(200_000, 5), 20_000, 2, axes=0
    ),
    "2048², window of 200 rows, dilation 3 | no dilation": lambda: [
        partial(max_pool, noise(2048, 2048), 200, 1, dilation=d, axes=0) for d in (3, 1)
    ],
    "160³, window 15³, stride 1, with positions | values alone": volume,
    "The same volume in float16 | values alone": partial(volume, "float16"),
    "The same volume in uint16 | values alone": partial(volume, "uint16"),
    "The same volume in uint8 | values alone": partial(volume, "uint8"),
    "262,144 planes of 4×4, window 2 | one big plane": lambda: small(262_144, 4, 4, window=(2, 2)),
    "65,536 planes of 8×8, window 2 | one big plane": lambda: small(65_536, 8, 8, window=(2, 2)),
    "163,840 signals of 26, window 5 | one long signal": lambda: small(163_840, 26, window=(5,)),
    "Rolling `argmax_pool`: 20,000,000, window 2,000,000 | bottleneck's `move_argmax`": bottleneck,
    "`minmax_pool` of the same, window 10,000, positions | tsdownsample, in parallel": tsdownsample,
    "Rolling maximum of 5,000,000 float64, window 600, one thread | polars' `rolling_max`": polars,
    "Running maximum of the same, one thread | `numpy.maximum.accumulate`": running,
}  # fmt: skip


def add_arguments(parser):
    add_only(parser)


def run(options):
    table = Table("Call", "Reference", "ms", "Time ÷ reference")
    for name, make_calls in ROWS.items():
        if is_chosen(name, options):
            times, reference = paired_seconds(make_calls(), rounds=5, warm_up=0)
            milliseconds = f"{1000 * np.median(times):.3g}"
            table.row(*name.split(" | "), milliseconds, factor(np.median(times / reference)))
