"""Measure the code, scratch memory and stack that exported kernels take on each processor.

It runs on x86-64, and needs the cross-compilers and QEMU that `.ci/run` installs.
"""

import subprocess
import tempfile
from pathlib import Path

from ..options import add_only, is_chosen
from ..tables import Table
from .exported import C_TYPES, DOWNLINK, Job

# Each processor has a name, a target, the prefix of its compiler's name, and an emulator.
PROCESSORS = [
    ("x86-64", "x86_64-linux-gnu", "x86_64-linux-gnu", ""),
    ("AArch64", "aarch64-linux-gnu", "aarch64-linux-gnu", "qemu-aarch64"),
    ("ARMv7", "armv7-linux-gnueabihf", "arm-linux-gnueabihf", "qemu-arm"),
    ("RV64GC", "riscv64-linux-gnu", "riscv64-linux-gnu", "qemu-riscv64"),
    (
        "RV64GCV", "riscv64-linux-gnu --cpu sifive-x280", "riscv64-linux-gnu",
        "qemu-riscv64 -cpu rv64,v=true,vlen=512,vext_spec=v1.0",
    ),
]  # fmt: skip
JOBS = [
    Job("uint16", (2048, 2048, 1), 4, 4),
    Job("uint16", (2048, 2048, 1), 4, 4, "--offsets"),
    Job("uint16", (2048, 2048, 1), 16, 16, DOWNLINK),
    Job("uint8", (1080, 1920, 3), 2, 2),
    Job("float32", (2048, 2048, 1), 8, 8, "--argmax"),
    Job("int16", (512, 640, 1), 15, 1),
]

# This program fills the stack with a pattern, pools frames of several widths, and then counts
# how much of the pattern was overwritten.
PROGRAM = """
#include <stdio.h>
#include "pool.h"
#define DEPTH 65536
static CELL src[HEIGHT * WIDTH * POOL_CHANNELS], values[sizeof src / sizeof *src];
static int64_t positions[sizeof src / sizeof *src];
static char scratch[1 << 20];

static __attribute__((noinline)) int stack(int paint) {
    volatile char below[DEPTH];
    int i = 0;
    for (; i < DEPTH && (paint || below[i] == 0x5a); i++) below[i] = 0x5a;
    return DEPTH - i;
}

int main(void) {
    if (pool_scratch_bytes(HEIGHT, WIDTH) > (int64_t)sizeof scratch) return 1;
    stack(1);
    for (int64_t width = WIDTH; width; width /= 2)
        if (pool(src, HEIGHT, width, WIDTH * POOL_CHANNELS, values, POSITIONS scratch)) return 1;
    int used = stack(0);
    printf("%d %d", (int)pool_scratch_bytes(HEIGHT, WIDTH), used);
}
"""


def measure(folder, job, target, tools, emulator):
    """Return the bytes of code with its constants, of scratch memory, and of stack."""

    def output(*command):
        return subprocess.check_output(command, cwd=folder, text=True)

    job.export(folder, "pool.o", "--target", *target.split())
    (folder / "main.c").write_text(PROGRAM)
    defines = [
        f"-DCELL={C_TYPES[job.dtype]}",
        f"-DHEIGHT={job.shape[0]}",
        f"-DWIDTH={job.shape[1]}",
    ]
    defines += ["-DPOSITIONS=" + "(void *)positions," * bool(job.options)]
    output(f"{tools}-gcc", "-O1", "-static", *defines, "main.c", "pool.o", "-o", "main")
    code = output(f"{tools}-size", "pool.o").splitlines()[1].split()[0]
    return map(int, [code, *output(*emulator.split(), "./main").split()])


def measure_source(folder, job):
    """Return the same sizes for C source on a Cortex-M7, as the compiler reports them."""
    job.export(folder, "pool.c")
    flags = ["-mcpu=cortex-m7", "-mthumb", "-O2", "-ffreestanding", "-fstack-usage"]
    subprocess.run(["arm-none-eabi-gcc", *flags, "-c", "pool.c"], cwd=folder, check=True)
    listing = subprocess.check_output(["arm-none-eabi-size", folder / "pool.o"], text=True)
    frames = [int(line.split()[1]) for line in (folder / "pool.su").read_text().splitlines()]
    return int(listing.splitlines()[1].split()[0]), 0, sum(frames)


def add_arguments(parser):
    add_only(parser)


def run(options):
    table = Table("Frame", "Options", *(name for name, *_ in PROCESSORS), "Cortex-M7")
    for job in JOBS:
        if not is_chosen(f"{job.name} {job.options}", options):
            continue
        with tempfile.TemporaryDirectory() as folder:
            sizes = [measure(Path(folder), job, *processor) for _, *processor in PROCESSORS]
            sizes.append(measure_source(Path(folder), job))
        cells = [" / ".join(f"{n / 1000:.1f}" for n in three) for three in sizes]
        table.row(*job.titles, *cells)
