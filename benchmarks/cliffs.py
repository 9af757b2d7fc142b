"""One step aside from plain pooling: each call's time over that of its plain neighbour.

python benchmarks/cliffs.py [PART OF A ROW'S NAME ...]
"""

import sys
from functools import cache, partial

import numpy as np
from timing import median_seconds

import maxpool

max_pool, min_pool, argmax_pool, minmax_pool = (
    partial(getattr(maxpool, name), threads=2)
    for name in ("max_pool", "min_pool", "argmax_pool", "minmax_pool")
)


@cache
def noise(*shape, dtype="float32"):
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape, np.float32).astype(dtype, copy=False)
    return rng.integers(0, 256, shape, dtype)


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


def scene():
    return noise(4096, 4096)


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
    "Long window: 3,000,000 cells by 100,000, stride 5 | stride 1": lambda: strided(
        noise(3_000_000), 100_000, 5
    ),
    "Long window: 200,000×5 by 20,000, stride 2 | stride 1": lambda: strided(
        noise(200_000, 5), 20_000, 2, axes=0
    ),
    "Tall window: 2048² by 200 rows, dilation 3 | no dilation": lambda: [
        partial(max_pool, noise(2048, 2048), 200, 1, dilation=d, axes=0) for d in (3, 1)
    ],
    "Volume: 160³ by 15³, stride 1, positions | values alone": volume,
    "Volume, the same in float16 | values alone": partial(volume, "float16"),
    "Volume, the same in uint16 | values alone": partial(volume, "uint16"),
    "Volume, the same in uint8 | values alone": partial(volume, "uint8"),
    "Small planes: 262,144 of 4×4 by 2 | one plane": lambda: small(262_144, 4, 4, window=(2, 2)),
    "Small planes: 65,536 of 8×8 by 2 | one plane": lambda: small(65_536, 8, 8, window=(2, 2)),
    "Short signals: 163,840 of 26 by 5 | one signal": lambda: small(163_840, 26, window=(5,)),
    "Rolling `argmax_pool`: 20,000,000 by 2,000,000 | bottleneck's `move_argmax`": bottleneck,
    "Envelope: the same by 10,000, with positions | tsdownsample, in parallel": tsdownsample,
}  # fmt: skip


def main():
    print("| Call | Reference | ms | Ratio |\n| --- | --- | ---: | ---: |")
    for name, make in ROWS.items():
        if any(part in name for part in sys.argv[1:] or [""]):
            calls = make()
            times = np.array([[median_seconds(c, 0.02, 0) for c in calls] for _ in range(5)])
            ms, ratio = 1000 * np.median(times[:, 0]), np.median(times[:, 0] / times[:, 1])
            print(f"| {name} | {ms:.3g} | {ratio:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
