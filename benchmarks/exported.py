"""Time exported kernels beside the library and a plain C loop: one x86-64 thread, one processor.

python benchmarks/exported.py [--cpu haswell]        needs gcc and binutils
"""

import argparse
import ctypes
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from cases import Case
from timing import in_turns

import maxpool

FRAMES = [
    Case("uint16 2048², 4×4", [2048, 2048, 1], "uint16", [4, 4], [4, 4], 0, [0, 1]),
    Case("uint16 640×512, 2×2", [512, 640, 1], "uint16", [2, 2], [2, 2], 0, [0, 1]),
    Case("uint8 RGB 1920×1080, 2×2", [1080, 1920, 3], "uint8", [2, 2], [2, 2], 0, [0, 1]),
    Case("float32 1000², 2×2", [1000, 1000, 1], "float32", [2, 2], [2, 2], 0, [0, 1]),
    Case("float32 2048², 8×8", [2048, 2048, 1], "float32", [8, 8], [8, 8], 0, [0, 1]),
    Case("float32 1000², 3×3/2", [1000, 1000, 1], "float32", [3, 3], [2, 2], 0, [0, 1]),
    Case("int16 640×512, 15×15/1", [512, 640, 1], "int16", [15, 15], [1, 1], 0, [0, 1]),
]
C_TYPES = {"uint8": "uint8_t", "uint16": "uint16_t", "int16": "int16_t", "float32": "float"}

# It is built twice: with the window, stride and channels as variables, and as constants.
# It is spared the rule that NaN wins.
PLAIN_LOOP = """
#include "pool.h"
SIZE int window = POOL_WINDOW_WIDTH, stride = POOL_STRIDE_WIDTH, channels = POOL_CHANNELS;
int NAME(const CELL *restrict src, int64_t height, int64_t width, int64_t row_stride,
          CELL *restrict values, int64_t *restrict indices) {
    for (int64_t i = 0; i < (height - window) / stride + 1; i++)
        for (int64_t j = 0; j < (width - window) / stride + 1; j++)
            for (int c = 0; c < channels; c++) {
                int64_t top = i * stride, left = j * stride;
                const CELL *corner = src + top * row_stride + left * channels + c;
                CELL best = *corner;
                int64_t at = 0;
                for (int y = 0; y < window; y++)
                    for (int x = 0; x < window; x++) {
                        CELL cell = corner[y * row_stride + x * channels];
                        if (cell > best) best = cell, at = y * width + x;
                    }
                *values++ = best;
                if (POSITIONS) *indices++ = top * width + left + at;
            }
    return 0;
}
"""


def export(folder, case, positions, *target):
    """The size of the code and its constants."""
    flags = ["--dtype", case.dtype, "-k", case.window[0], "-s", case.stride[0]]
    flags += ["--channels", case.shape[2], *["--argmax"] * positions, "--overwrite", "-q"]
    command = [sys.executable, "-m", "maxpool", "export", "pool.o", "--target", *target, *flags]
    subprocess.run(list(map(str, command)), cwd=folder, check=True)
    return int(subprocess.check_output(["size", folder / "pool.o"]).splitlines()[1].split()[0])


def link(folder, case, positions, cpu):
    (folder / "plain.c").write_text(PLAIN_LOOP)
    defines = f"-DCELL={C_TYPES[case.dtype]}", f"-DPOSITIONS={int(positions)}"
    gcc = partial(subprocess.run, cwd=folder, check=True)
    for name, size in (("general", ""), ("fixed", "static const")):
        flags = "-O3", f"-march={cpu}", "-fPIC", *defines, f"-DNAME={name}", f"-DSIZE={size}"
        gcc(["gcc", *flags, "-c", "plain.c", "-o", f"{name}.o"])
    gcc(["gcc", "-shared", "general.o", "fixed.o", "pool.o", "-o", "all.so"])
    return ctypes.CDLL(str(folder / "all.so"))


def row(folder, case, positions, cpu):
    arm_bytes = export(folder, case, positions, "aarch64-linux-gnu")
    x86_bytes = export(folder, case, positions, "x86_64-linux-gnu", "--cpu", cpu)
    linked, x = link(folder, case, positions, cpu), case.array()
    sizes = [ctypes.c_int64(n) for n in (*x.shape[:2], x[0].size)]
    scratch = np.empty(linked.pool_scratch_bytes(*sizes[:2]), np.uint8)

    def in_c(function):
        results = [np.empty(case.out_shape, t) for t in (x.dtype, np.int64)[: 1 + positions]]
        call = partial(function, x.ctypes, *sizes, *(r.ctypes for r in results), scratch.ctypes)
        call()
        assert all(map(np.array_equal, results, library() if positions else [library()]))
        return call

    pool = maxpool.argmax_pool if positions else maxpool.max_pool
    library = partial(pool, x, case.window, case.stride, axes=case.axes, threads=1)
    times = in_turns([in_c(linked.pool), library, in_c(linked.general), in_c(linked.fixed)]).T
    cells = [f"{np.median(times[0]) * 1e3:.3f}"]
    cells += [f"{np.median(other / times[0]):.2f}×" for other in times[1:]]
    kilobytes = (f"{n / 1000:.1f}" for n in (x86_bytes, arm_bytes, scratch.size))
    return " | ".join([case.name, "yes" if positions else "no", *cells, *kilobytes])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cpu", default="haswell", help="a name that both LLVM and gcc know")
    cpu = os.environ["MAXPOOL_CPU"] = parser.parse_args().cpu
    print(
        "| Frame | Positions | ms | Library | General C | Fixed C "
        "| x86-64 code, kB | AArch64 code, kB | Scratch, kB |"
    )
    print("| --- | --- " + "| ---: " * 7 + "|")
    for positions in (False, True):
        for case in FRAMES:
            with tempfile.TemporaryDirectory() as folder:
                print(f"| {row(Path(folder), case, positions, cpu)} |", flush=True)


if __name__ == "__main__":
    main()
