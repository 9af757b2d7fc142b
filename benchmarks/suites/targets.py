"""Measure what the workloads do not show: large windows, nodata, start-up and small calls."""

import tracemalloc
from functools import partial

import numpy as np

import maxpool

from ..arrays import noise
from ..options import add_only, is_chosen
from ..tables import Table, factor
from ..timing import paired_seconds, python_command, race_commands, run_command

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


def over_numpy_import(code):
    """Return the time of a process that runs `code`, over that of one that only imports NumPy."""
    commands = python_command(code), python_command("import numpy")
    race_commands(commands, 1)  # This round caches their bytecode.
    ours, importing = race_commands(commands, 9)
    return ours.seconds / importing.seconds


def time_ratio(call, reference):
    return factor(np.median(np.divide(*paired_seconds([call, reference]))))


def large_window(pool):
    call = partial(pool, noise(2048, 2048), stride=1, padding="same", threads=THREADS)
    return time_ratio(partial(call, 255), partial(call, 31))


def with_nodata(pool, stride=None):
    call = partial(pool, noise(2048, 2048), 4, stride, threads=THREADS)
    return time_ratio(partial(call, nodata=-9999), call)


def ten_times_the_cells(pool):
    return time_ratio(*(partial(pool, noise(n, n), 8, threads=THREADS) for n in (12952, 4096)))


def first_call(pool, arguments):
    return factor(over_numpy_import(FIRST_CALL.format(pool.__name__, arguments)))


def scratch_rows(pool, window):
    """Return the memory that a call takes beyond its results, in input rows for each thread."""
    x = noise(4096, 4096)
    pool(x, window, 1, threads=THREADS)
    tracemalloc.start()
    _results = pool(x, window, 1, threads=THREADS)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return round((peak - kept) / x[0].nbytes / THREADS)


def repeated_call(pool):
    if pool is not maxpool.max_pool:
        return ""
    x = noise(8, 8)
    return time_ratio(lambda: pool(x, 2), lambda: x.reshape(4, 2, 4, 2).max(axis=(1, 3)))


def report_small_calls():
    commands = (python_command(SMALL_CALLS.format(count) + MEMORY) for count in (1000, 10_000))
    few, many = (int(run_command(command).output) for command in commands)
    print(
        f"\nA process that makes 1,000 small calls, each of another shape, window and type, takes "
        f"{over_numpy_import(SMALL_CALLS.format(1000)):.1f}× `import numpy`. "
        f"It ends with {few} MB resident; after 10,000 calls, {many} MB."
    )


FRESH = "A new process that pools once ÷ one that imports NumPy (1000², window {})"
SCRATCH = "Scratch memory of each thread, in rows (4096², window {}, stride 1)"

# Each function takes `max_pool` or `argmax_pool`, and returns its cell of the table.
ROWS = {
    "Window 255 ÷ window 31 (2048², stride 1)": large_window,
    "With `nodata` ÷ without (2048², window 4)": with_nodata,
    "The same at stride 1": partial(with_nodata, stride=1),
    "Ten times the cells (12952² ÷ 4096², window 8)": ten_times_the_cells,
    FRESH.format("2"): partial(first_call, arguments="2"),
    FRESH.format("3, stride 2"): partial(first_call, arguments="3, 2, padding=1"),
    FRESH.format("255, stride 1"): partial(first_call, arguments="255, 1"),
    SCRATCH.format(3): partial(scratch_rows, window=3),
    SCRATCH.format(31): partial(scratch_rows, window=31),
    "A repeated call on 8×8 ÷ NumPy's `reshape` and `max`": repeated_call,
}


def add_arguments(parser):
    add_only(parser)


def run(options):
    table = Table("", "`max_pool`", "`argmax_pool`")
    for name, measure in ROWS.items():
        if is_chosen(name, options):
            table.row(name, *map(measure, POOLS))
    if is_chosen("1,000 small calls", options):
        report_small_calls()
