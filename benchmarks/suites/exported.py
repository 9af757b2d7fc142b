"""Time exported objects beside the library, the C source and a plain C loop.

It runs on one x86-64 thread, and needs gcc and clang.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import maxpool

from ..arrays import Case
from ..options import add_only, is_chosen
from ..tables import Table, factor
from ..timing import paired_seconds

C_TYPES = {"uint8": "uint8_t", "uint16": "uint16_t", "int16": "int16_t", "float32": "float"}
STUCK = 65535  # A saturated pixel has this value, which counts as missing.
DOWNLINK = f"--offsets --partial --nodata {STUCK}"


class Job(NamedTuple):
    """A kernel to export, and the shape of the frames that it pools."""

    dtype: str
    shape: tuple[int, int, int]
    window: int
    stride: int
    options: str = ""

    @property
    def name(self):
        (height, width, channels), k = self.shape, self.window
        size = f"{width}²" if height == width else f"{width}×{height}"
        stride = f"/{self.stride}" * (self.stride != k)
        return f"{self.dtype}{' RGB' * (channels == 3)} {size}, {k}×{k}{stride}"

    @property
    def titles(self):
        """Return the first two cells of this job's row."""
        return self.name, f"`{self.options}`" if self.options else ""

    def export(self, folder, output, *target):
        flags = ["--dtype", self.dtype, "-k", self.window, "-s", self.stride]
        flags += ["--channels", self.shape[2], *self.options.split(), "--overwrite", "-q"]
        command = [sys.executable, "-m", "maxpool", "export", output, *target, *flags]
        subprocess.run(list(map(str, command)), cwd=folder, check=True)


FRAMES = [
    Job("uint16", (2048, 2048, 1), 4, 4),
    Job("uint16", (512, 640, 1), 2, 2),
    Job("uint8", (1080, 1920, 3), 2, 2),
    Job("float32", (1000, 1000, 1), 2, 2),
    Job("float32", (2048, 2048, 1), 8, 8),
    Job("float32", (1000, 1000, 1), 3, 2),
    Job("int16", (512, 640, 1), 15, 1),
]
JOBS = [
    *FRAMES,
    *(FRAMES[i]._replace(options="--argmax") for i in (0, 3, 4, 6)),
    *(Job("uint16", (2048, 2048, 1), k, k, "--offsets") for k in (4, 5, 16)),
    Job("uint8", (1080, 1920, 3), 4, 4, "--offsets"),
    Job("float32", (2048, 2048, 1), 4, 4, "--offsets"),
    Job("uint16", (2001, 2001, 1), 16, 16, DOWNLINK),
]
COMPILERS = ("gcc", "clang")

# This is the loop that one would write by hand, with constant sizes and no rule for NaN.
PLAIN_LOOP = """
#include "pool.h"
static const int window = POOL_WINDOW_WIDTH, stride = POOL_STRIDE_WIDTH, channels = POOL_CHANNELS;

static inline __attribute__((always_inline)) CELL largest(
    const CELL *corner, int64_t row_stride, int rows, int columns, AT per_row, AT *where) {
    WIDE best = SKIPS ? -1 : *corner;
    AT at = 0;
    for (int y = 0; y < rows; y++)
        for (int x = 0; x < columns; x++) {
            CELL cell = corner[y * row_stride + x * channels];
            if (cell > best && !(SKIPS && cell == STUCK)) best = cell, at = y * per_row + x;
        }
    *where = at;
    return SKIPS && best < 0 ? STUCK : best;
}

int plain(const CELL *restrict src, int64_t height, int64_t width, int64_t row_stride,
          CELL *restrict values, POSITION *restrict positions) {
    for (int64_t top = 0; top <= height - (PARTIAL ? 1 : window); top += stride) {
        const CELL *row = src + top * row_stride;
        int64_t j = 0, whole = PARTIAL && top + window > height ? 0 : (width - window) / stride + 1;
        AT at, per_row = INDICES ? width : window;
        for (; j < whole; j++)
            for (int c = 0; c < channels; c++) {
                const CELL *corner = row + j * stride * channels + c;
                *values++ = largest(corner, row_stride, window, window, per_row, &at);
                if (POSITIONS) *positions++ = (INDICES ? top * width + j * stride : 0) + at;
            }
        for (; PARTIAL && j * stride < width; j++) {
            int rows = height - top < window ? height - top : window;
            int columns = width - j * stride < window ? width - j * stride : window;
            *values++ = largest(row + j * stride, row_stride, rows, columns, per_row, &at);
            *positions++ = at;
        }
    }
    return 0;
}
"""


def link(folder, job, results, cpu):
    (folder / "plain.c").write_text(PLAIN_LOOP)
    downlink, indices = job.options == DOWNLINK, job.options == "--argmax"
    cell, position = C_TYPES[job.dtype], f"{results[-1].dtype}_t" if job.options else "char"
    macros = {
        "CELL": cell, "WIDE": "int" if downlink else cell, "STUCK": STUCK, "POSITION": position,
        "AT": "int64_t" if indices else "int", "POSITIONS": len(results) - 1,
        "INDICES": int(indices), "PARTIAL": int(downlink), "SKIPS": int(downlink),
    }  # fmt: skip
    defines = [f"-D{name}={value}" for name, value in macros.items()]
    build, flags = (
        partial(subprocess.run, cwd=folder, check=True),
        ["-O3", f"-march={cpu}", "-fPIC"],
    )
    build(["gcc", *flags, *defines, "-c", "plain.c"])
    for compiler in COMPILERS:
        job.export(folder, f"{compiler}.c")
        build([compiler, *flags, "-c", f"{compiler}.c"])
    build(["gcc", "-shared", "plain.o", "gcc.o", "clang.o", "pool.o", "-o", "all.so"])
    return ctypes.CDLL(str(folder / "all.so"))


def in_the_library(job, x):
    """Return a call of the library that gives the same arrays as the exported function."""
    arguments = {"window": job.window, "stride": job.stride, "axes": (0, 1), "threads": 1}
    if job.options == DOWNLINK:
        arguments |= {"ceil_mode": True, "nodata": STUCK}

    def call():
        if not job.options:
            return [maxpool.max_pool(x, **arguments)]
        found = maxpool.argmax_pool(x, **arguments, compact=job.options != "--argmax")
        return [found.values, found.indices if job.options == "--argmax" else found.offsets]

    return call


def measure(folder, job, cpu):
    """Return the exported object's milliseconds, and each other contender's time over that."""
    x = Case(job.name, list(job.shape), job.dtype, [], [], 0, None).array()
    library = in_the_library(job, x)
    wanted = library()
    job.export(folder, "pool.o", "--target", "x86_64-linux-gnu", "--cpu", cpu)
    linked = link(folder, job, wanted, cpu)
    sizes = [ctypes.c_int64(n) for n in (*x.shape[:2], x[0].size)]
    scratch = np.empty(linked.pool_scratch_bytes(*sizes[:2]), np.uint8)

    def in_c(function):
        results = [np.empty(part.shape, part.dtype) for part in wanted]
        call = partial(function, x.ctypes, *sizes, *(r.ctypes for r in results), scratch.ctypes)
        call()
        assert all(map(np.array_equal, results, wanted))
        return call

    others = map(in_c, [linked.gcc, linked.clang, linked.plain])
    ours, *theirs = paired_seconds([in_c(linked.pool), library, *others])
    return f"{1000 * np.median(ours):.3f}", *(factor(np.median(times / ours)) for times in theirs)


def add_arguments(parser):
    parser.add_argument("--cpu", default="haswell", help="a name that both LLVM and gcc know")
    add_only(parser)


def run(options):
    os.environ["MAXPOOL_CPU"] = options.cpu
    table = Table(
        "Frame", "Options", "Object, ms", "Library", "Source, gcc", "Source, clang", "Plain loop"
    )
    for job in JOBS:
        if is_chosen(f"{job.name} {job.options}", options):
            with tempfile.TemporaryDirectory() as folder:
                table.row(*job.titles, *measure(Path(folder), job, options.cpu))
