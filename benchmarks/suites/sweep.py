"""Look for slow cases: rank random large calls by their time over the memory limit."""

import math
from collections import defaultdict
from functools import cache, partial

import numpy as np

import maxpool

from ..arrays import uniform_noise
from ..tables import Table, factor
from ..timing import least_seconds

THREADS = 2
TYPES = ["float32"] * 4 + [
    "uint8",
    "uint8",
    "uint16",
    "int16",
    "int32",
    "int64",
    "float16",
    "float64",
    "bool",
]
LAYOUTS = ["plain"] * 6 + ["transposed", "cropped", "reversed", "gapped", "swapped", "masked"]
WINDOWS = [2, 2, 2, 3, 3, 3, 4, 5, 7, 8, 12, 16, 31, 100, 1000, 20_000]
FUNCTIONS = ["max_pool"] * 3 + ["argmax_pool"] * 2 + ["min_pool", "minmax_pool", "compact"]


@cache
def cells_of(dtype):
    """Return the cells that every array of this type is cut from."""
    if dtype == "bool":
        return uniform_noise(20_000_000) > 0.8
    return uniform_noise(20_000_000, dtype=dtype, high=250)


def laid_out(shape, dtype, layout):
    def array(shape, dtype=dtype):
        return cells_of(dtype)[: math.prod(shape)].reshape(shape)

    match layout:
        case "transposed":
            return array(shape[::-1]).T
        case "cropped":
            return array([size + (size > 4) for size in shape])[tuple(map(slice, shape))]
        case "reversed":
            return array(shape)[..., ::-1]
        case "gapped":
            return array([*shape[:-1], 2 * shape[-1]])[..., ::2]
        case "swapped":
            return array(shape).astype(np.dtype(dtype).newbyteorder())
        case "masked":
            return np.ma.MaskedArray(array(shape), array(shape, "bool"))
    return array(shape)


def draw(rng):
    """Draw a call. Return its function's name, the arguments of `laid_out`, and its options."""

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    cells, rank = one_of(1, 2, 4) * 1_000_000, one_of(1, 2, 2, 2, 3)
    channels = one_of(1, 1, 1, 1, 3, 3, 5, 16, 64)
    side = (cells / channels / one_of(1, 1, 1, 30, 3000)) ** (1 / rank)
    sizes = [max(int(side * rng.uniform(0.7, 1)), 4) for _ in range(rank)]
    shape = [-(-cells // (math.prod(sizes) * channels)), *sizes] + [channels] * (channels > 1)
    wanted, dilation = one_of(*WINDOWS), one_of(*[1] * 8, 2, 3)
    window = [max(min(wanted, size // 2 // dilation), 2) for size in sizes]
    stride = one_of(window, window, window, 1, 1, 2, 5, [max(k // 2, 1) for k in window])
    options = {"axes": tuple(range(1, rank + 1)), "nodata": one_of(*[None] * 5, 1)}
    name = one_of(*FUNCTIONS)
    if rng.random() < 0.1 and name in ("max_pool", "argmax_pool"):
        name = f"adaptive_{name}"
        options["size"] = [max(int(n / k * 0.9), 1) for n, k in zip(sizes, window, strict=True)]
    else:
        options |= {"window": window, "stride": stride, "dilation": dilation}
        options["padding"] = one_of(0, 0, "same")
    return name, (shape, one_of(*TYPES), one_of(*LAYOUTS)), options


def over_the_limit(name, x, options):
    """Divide a call's time by NumPy's for reading the input and filling the results, per thread."""
    compact = {"compact": True} if name == "compact" else {}
    function = getattr(maxpool, "argmax_pool" if compact else name)
    call = partial(function, x, **options, **compact, threads=THREADS)
    result = call()
    if isinstance(result, maxpool.Maxima):
        result = result.values, result.offsets if compact else result.indices
    written = sum(part.nbytes for part in (result if isinstance(result, tuple) else [result]))
    read = cells_of("float64").view(np.uint8)[: x.nbytes + np.ma.getmask(x).nbytes]
    limit = least_seconds(lambda: (read.max(), np.ones(written, np.uint8))) / THREADS
    return least_seconds(call) / limit


def kind_of(name, shape, dtype, layout, options):
    """Name the first of the costly features that this call has."""
    window, stride = options.get("window", [1]), options.get("stride", 1)
    overlap = np.prod(np.maximum(np.divide(window, stride), 1))
    has_positions, size = "arg" in name or name == "compact", np.dtype(dtype).itemsize
    kinds = {
        "positions of 8- and 16-bit cells": has_positions and size <= 2,
        "overlapping windows over three axes": overlap > 1 and len(window) == 3,
        "overlapping windows with positions": overlap > 1 and has_positions,
        "overlapping windows, values alone": overlap > 1,
        "adaptive windows": "size" in options,
        "windows apart, over a few channels": len(shape) > len(window) + 1 and shape[-1] < 32,
        "windows apart, in a view or masked": layout != "plain",
        "windows apart, others": True,
    }
    return next(kind for kind, applies in kinds.items() if applies)


def add_arguments(parser):
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", help="the numbers of the calls to time, as in 17,203")
    parser.add_argument("--worst", type=int, default=10, help="how many to list")


def run(options):
    rng, rows, kinds = np.random.default_rng(options.seed), [], defaultdict(list)
    for number, (name, array, keywords) in enumerate(draw(rng) for _ in range(options.count)):
        if not options.only or str(number) in options.only.split(","):
            ratio = over_the_limit(name, laid_out(*array), keywords)
            rows.append((ratio, f"#{number} {name} {array} {list(keywords.values())[1:]}"))
            kinds[kind_of(name, *array, keywords)].append(ratio)
    table = Table("Kind", "Calls", "Median", "Over 10×", "Worst")
    for kind, ratios in [*sorted(kinds.items()), ("all", [ratio for ratio, _ in rows])]:
        slow = sum(ratio > 10 for ratio in ratios)
        table.row(kind, len(ratios), factor(np.median(ratios), 1), slow, factor(max(ratios), 0))
    print()
    for ratio, call in sorted(rows, reverse=True)[: options.worst]:
        print(f"{ratio:6.1f}× {call}")
