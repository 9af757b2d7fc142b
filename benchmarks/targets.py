"""Ratios that the workloads do not show: large windows, nodata, start-up, small calls, scaling.

python benchmarks/targets.py
"""

import os
import subprocess
import sys
import tracemalloc
from functools import partial

import numpy as np
from timing import in_turns, race

import maxpool

THREADS = 2
POOLS = maxpool.max_pool, maxpool.argmax_pool

FIRST_CALL = """
import sys, numpy as np, maxpool
maxpool.{}(np.ones((1000, 1000), np.float32), {}, threads=2)
assert "llvmlite" in sys.modules
"""

SMALL_CALLS = """
import numpy as np, maxpool
types = "uint8 int8 uint16 int16 int32 int64 float16 float32 float64".split()
for i in range({}):
    x = np.ones((20 + i % 41, 20 + i % 43), types[i % 9])
    (maxpool.argmax_pool if i % 2 else maxpool.max_pool)(x, (2 + i % 5, 2 + i % 7))
"""
MEMORY = "import psutil; print(psutil.Process().memory_info().rss >> 20)"


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def ratio(call, yardstick):
    return np.median(np.divide(*in_turns([call, yardstick]).T))


def process(code):
    """Users' Pythons keep their bytecode."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    return partial(subprocess.check_output, [sys.executable, "-c", code], env=environment)


def in_imports_of_numpy(code):
    (ours, importing), _ = race([process(code), process("import numpy")], 9)
    return ours / importing


def scratch_rows(pool, x, *arguments):
    """Memory beyond the results, in rows of the input for each thread."""
    pool(x, *arguments, threads=THREADS)
    tracemalloc.start()
    _results = pool(x, *arguments, threads=THREADS)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return (peak - kept) / x[0].nbytes / THREADS


def for_each_function():
    x, large, larger = noise(2048, 2048), noise(4096, 4096), noise(12952, 12952)

    def calls(pool, *cases):
        return [partial(pool, *arguments, **more, threads=THREADS) for arguments, more in cases]

    def timed(*cases):
        return [f"{ratio(*calls(pool, *cases)):.2f}×" for pool in POOLS]

    def started(arguments):
        codes = (FIRST_CALL.format(pool.__name__, arguments) for pool in POOLS)
        return [f"{in_imports_of_numpy(code):.2f}×" for code in codes]

    same = {"padding": "same"}
    yield (
        "Window 255 over window 31 (2048², stride 1)",
        timed(((x, 255, 1), same), ((x, 31, 1), same)),
    )
    yield "`nodata` over none (2048², window 4)", timed(((x, 4), {"nodata": -9999}), ((x, 4), {}))
    yield "The same at stride 1", timed(((x, 4, 1), {"nodata": -9999}), ((x, 4, 1), {}))
    yield (
        "Ten times the cells (12952² over 4096², window 8)",
        timed(((larger, 8), {}), ((large, 8), {})),
    )
    for name, arguments in (
        ("2", "2"),
        ("3, stride 2", "3, 2, padding=1"),
        ("255, stride 1", "255, 1"),
    ):
        yield f"A fresh process over `import numpy` (1000², window {name})", started(arguments)
    for window in (3, 31):
        rows = (scratch_rows(pool, large, window, 1) for pool in POOLS)
        yield (
            f"Scratch in rows a thread (4096², window {window}, stride 1)",
            [f"{n:.0f}" for n in rows],
        )


def main():
    print("| | `max_pool` | `argmax_pool` |\n| --- | ---: | ---: |")
    for name, cells in for_each_function():
        print(f"| {name} | {' | '.join(cells)} |")
    tiny = noise(8, 8)
    repeated = ratio(
        lambda: maxpool.max_pool(tiny, 2), lambda: tiny.reshape(4, 2, 4, 2).max(axis=(1, 3))
    )
    print(f"| A repeated call on 8×8 over NumPy's `reshape` and `max` | {repeated:.2f}× | |")
    few, many = (int(process(SMALL_CALLS.format(count) + MEMORY)()) for count in (1000, 10_000))
    print(
        f"\nA process that makes 1,000 small calls, each of another shape, window and type, takes "
        f"{in_imports_of_numpy(SMALL_CALLS.format(1000)):.1f}× `import numpy`. "
        f"It ends with {few} MB resident; after 10,000 calls, {many} MB."
    )


if __name__ == "__main__":
    main()
