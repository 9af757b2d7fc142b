"""The processors that exported kernels are tested on, their tools, and cases to give them."""

import platform
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import awkward
import numpy as np
import oracle
import pytest

from maxpool.cli import main
from maxpool.export.function import Function

DTYPES = {dtype.name: dtype for dtype in awkward.DTYPES}


class Board(NamedTuple):
    linux: str
    bare_metal: str
    debian: str  # how the names of its compiler and binutils begin
    emulator: str
    cpu: str | None = None

    def flags(self, bare_metal=False):
        triple = self.bare_metal if bare_metal else self.linux
        return ["--target", triple, *(["--cpu", self.cpu] if self.cpu else [])]

    @property
    def is_native(self):
        return self.cpu is None and self.linux.startswith(platform.machine() + "-")

    def tool(self, name):
        return installed(name if self.is_native else f"{self.debian}-{name}")

    def compiler(self, name="gcc"):
        return able_to_build(self.tool(name), "-static")

    def build(self, program, *inputs):
        flags = ["-std=c99", "-Wall", "-Werror", "-Wl,--fatal-warnings", f"-I{program.parent}"]
        subprocess.run([self.compiler(), "-static", *flags, *inputs, "-o", program], check=True)
        return program

    def run(self, *command, given=b""):
        name, *options = self.emulator.split()
        runner = [] if self.is_native else [installed(name), *options]
        return subprocess.run([*runner, *command], input=given, capture_output=True)


_RISCV = "riscv64-linux-gnu", "riscv64-none-elf", "riscv64-linux-gnu"
BOARDS = {
    "x86_64": Board("x86_64-linux-gnu", "x86_64-none-elf", "x86_64-linux-gnu", "qemu-x86_64"),
    "aarch64": Board("aarch64-linux-gnu", "aarch64-none-elf", "aarch64-linux-gnu", "qemu-aarch64"),
    # This processor lacks what came after ARMv7's baseline, such as division.
    "armv7": Board(
        "armv7-linux-gnueabihf", "armv7-none-eabihf", "arm-linux-gnueabihf",
        "qemu-arm -cpu cortex-a8",
    ),
    "riscv64": Board(*_RISCV, "qemu-riscv64 -cpu sifive-u54"),
    "riscv64v": Board(
        *_RISCV, "qemu-riscv64 -cpu rv64,v=true,vlen=512,vext_spec=v1.0", "sifive-x280"
    ),
}  # fmt: skip

# Between them they take every strategy: type, window, stride, channels.
KERNELS = [
    ("float32", (2, 2), (2, 2), 1),
    ("uint8", (2, 2), (2, 2), 3),
    ("int8", (3, 3), (2, 2), 37),
    ("uint16", (6, 6), (6, 6), 1),
    ("int16", (3, 3), (1, 1), 1),
    ("float16", (13, 19), (1, 1), 1),
    ("bfloat16", (11, 11), (2, 2), 2),
    ("float64", (14, 40), (14, 9), 1),
    ("int32", (1, 3), (2, 3), 1),
    ("uint32", (5, 7), (5, 7), 3),
    ("int64", (4, 1), (4, 1), 2),
    ("uint64", (1, 1), (1, 1), 1),
    ("bool", (8, 8), (8, 8), 1),
    ("float32", (1, 21), (1, 21), 1),
    ("uint8", (7, 7), (1, 2), 20),
    ("float32", (4, 5), (3, 4), 13),
    ("float32", (1, 4200), (1, 1), 1),
]


def installed(program):
    if sys.platform != "linux" or not shutil.which(program):
        pytest.skip(f"needs Linux with {program}")
    return program


def able_to_build(compiler, *flags):
    """Return the compiler, or skip the test if it cannot build an empty program with `flags`."""
    if complaint := _complaint(installed(compiler), flags):
        pytest.skip(f"{' '.join([compiler, *flags])} cannot build an empty program: {complaint}")
    return compiler


@cache
def _complaint(compiler, flags):
    with tempfile.TemporaryDirectory() as folder:
        # A compiler may be installed without the headers or libraries of its target.
        header = "stdint.h" if "-ffreestanding" in flags else "stdio.h"
        Path(folder, "empty.c").write_text(f"#include <{header}>\nint main(void) {{ return 0; }}\n")
        done = subprocess.run([compiler, *flags, "empty.c"], cwd=folder, capture_output=True)
    said = done.stderr.decode(errors="replace").strip() or f"status {done.returncode}"
    return " ".join(said.split())[:200] if done.returncode else None


def export(*arguments):
    """The exit status of `maxpool export`."""
    with pytest.raises(SystemExit) as stop:
        main(["export", *map(str, arguments)])
    return stop.value.code


def function_for(rng, kernel, options):
    flags, specials = options.split(), awkward.special_values(DTYPES[kernel[0]])
    positions = "indices" if "argmax" in flags else "offsets" if "offsets" in flags else ""
    nodata = awkward.one_of(rng, specials).item() * 1 if "nodata" in flags else None
    nodata = nodata if nodata == nodata else np.nan  # a command line gives NaN no sign
    return Function("pool", *kernel, positions, "min" in flags, nodata, "partial" in flags)


def flags_for(function):
    window, stride = ("x".join(map(str, pair)) for pair in (function.window, function.stride))
    flags = ["--dtype", function.type_name, "-k", window, "-s", stride]
    flags += ["--channels", function.channels, *["--min"] * function.minimum]
    flags += {"": [], "indices": ["--argmax"], "offsets": ["--offsets"]}[function.positions]
    flags += ["--partial"] * function.partial
    return flags + ([] if function.nodata is None else [f"--nodata={function.nodata}"])


def frames(rng, function, most_columns=70):
    """From no whole window to several vectors of them, with and without a gap between rows."""
    dtype = DTYPES[function.type_name]
    sizes = [(0, 3), (2, 0), (1, 1), (3, 2), (2, 5), (15, 9), (3, 17)]
    for rows, columns in [*sizes, (2, most_columns)]:
        height, width = (
            max((n - 1) * s + k + int(rng.integers(s)), 1) if n else int(rng.integers(1, k + 1))
            for n, k, s in zip((rows, columns), function.window, function.stride, strict=True)
        )
        buffer = awkward.cells(
            rng, (height, width * function.channels + rng.integers(3) * 5), dtype
        )
        if function.nodata is not None:
            buffer[rng.random(buffer.shape) < awkward.one_of(rng, [0.1, 0.9, 1])] = function.nodata
        yield buffer, width


def expected(frame, function):
    """The values, and the positions if there are any."""
    options = {"window": function.window, "stride": function.stride, "axes": (0, 1)}
    values, positions = oracle.argmax_pool(
        frame, **options, ceil_mode=function.partial, nodata=function.nodata,
        minimum=function.minimum, by_ranks=True,
    )  # fmt: skip
    if function.positions == "offsets":
        positions = oracle.offsets(frame, positions, **options)
    return [values, positions] if function.positions else [values]
