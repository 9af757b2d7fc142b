"""Exported C source against the oracle, under several compilers and on several processors."""

import itertools
import re
import subprocess
import sys
from pathlib import Path

import awkward
import numpy as np
import pytest
from boards import (
    DTYPES,
    able_to_build,
    expected,
    export,
    flags_for,
    frames,
    function_for,
    installed,
)

from maxpool.export import source

STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-Wconversion", "-Wshadow"]
SANITIZED = "-O1 -fsanitize=address,undefined -fno-sanitize-recover=all"
# The compiler with its flags, the emulator, and the byte order.
TOOLCHAINS = {
    "gcc": ("gcc -O3 -ffast-math", "", "="),
    "clang": ("clang -O3", "", "="),
    "gcc, sanitized": (f"gcc {SANITIZED}", "", "="),
    "clang, sanitized": (f"clang {SANITIZED}", "", "="),
    "sparc": ("sparc64-linux-gnu-gcc -m32 -mcpu=leon3 -O2 -static", "qemu-sparc32plus", ">"),
    "arm": ("arm-linux-gnueabihf-gcc -O2 -static", "qemu-arm", "<"),
}
OPTIONS = [
    " ".join(words)
    for words in itertools.product(
        ["", "min"], ["", "nodata"], ["", "partial"], ["", "argmax", "offsets"]
    )
]
# Window, stride and channels. The last two are too large for two passes.
SHAPES = [
    ((2, 2), (2, 2), 1), ((4, 3), (4, 5), 1), ((1, 1), (1, 1), 1), ((2, 2), (2, 2), 3),
    ((3, 3), (2, 2), 1), ((5, 7), (1, 1), 2), ((16, 16), (16, 16), 1), ((17, 16), (9, 20), 1),
    ((1, 256), (2, 100), 1), ((260, 260), (2, 7), 1),
    ((2, 3), (2, 2), 1400), ((2, 70), (3, 60), 60),
]  # fmt: skip
# 13 types and 24 options have no common factor, so these are all their pairs. Each batch has
# every type and every option, and `--seed` 0 to 11 take each toolchain through all the batches.
PAIRS = list(zip(list(DTYPES) * len(OPTIONS), OPTIONS * len(DTYPES), strict=True))
BATCHES = [PAIRS[start : start + 26] for start in range(0, len(PAIRS), 26)]


def write_kernels(folder, functions):
    """Each source follows its header, so the compiler checks that the two agree."""
    text, rows = "", ""
    for function in functions:
        name, macro = function.name, function.name.upper()
        assert export(folder / f"{name}.c", *flags_for(function), "-q") == 0
        text += f"""
            #include "{name}.h"
            #include "{name}.c"
            static int call_{name}(const void *src, int64_t h, int64_t w, int64_t step, void *values, void *at) {{
                (void)at;
                if ({name}_scratch_bytes(h, w)) return 2;
                return {name}(src, h, w, step, values, {"at, " * bool(function.positions)}NULL);
            }}
            static int64_t count_{name}(int64_t h, int64_t w) {{
                return {macro}_OUT_HEIGHT(h) * {macro}_OUT_WIDTH(w) * {macro}_CHANNELS;
            }}"""  # noqa: E501
        sizes = {"": 0, "indices": 8, "offsets": function.offset_dtype.itemsize}
        rows += f"{{call_{name}, count_{name}, {function.channels}, "
        rows += f"{function.dtype.itemsize}, {sizes[function.positions]}}},\n"
    (folder / "kernels.h").write_text(f"{text}\nstatic const Kernel KERNELS[] = {{{rows}}};\n")


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_equals_the_oracle(tmp_path, rng, request, toolchain):
    compiler, emulator, order = TOOLCHAINS[toolchain]
    compiler, *flags = compiler.split()
    able_to_build(compiler, *flags)
    runner = [installed(emulator)] if emulator else []
    batch = 2 * list(TOOLCHAINS).index(toolchain) + request.config.getoption("--seed")
    shapes = itertools.cycle(SHAPES[i] for i in rng.permutation(len(SHAPES)))
    functions = [
        function_for(rng, (type_name, *next(shapes)), options)._replace(name=f"pool_{number}")
        for number, (type_name, options) in enumerate(BATCHES[batch % len(BATCHES)])
    ]
    write_kernels(tmp_path, functions)
    driver, program = Path(__file__).with_name("source_driver.c"), tmp_path / "driver"
    build = [compiler, *STRICT, *flags, f"-I{tmp_path}", driver, "-o", program]
    subprocess.run(build, check=True)

    given, wanted = [], []
    for number, function in enumerate(functions):
        block, channels = source._block(function), function.channels
        cases = frames(rng, function, most_columns=2 * block + 1 if block else 70)
        for buffer, width in itertools.islice(cases, 5 if channels > 3 else None):
            height, row_stride = buffer.shape
            cells = buffer.view(f"u{buffer.itemsize}").astype(f"{order}u{buffer.itemsize}")
            given.append(np.array([number, height, width, row_stride], f"{order}i8").tobytes())
            given.append(cells.ravel()[: (height - 1) * row_stride + width * channels].tobytes())
            frame = buffer[:, : width * channels].reshape(height, width, channels)
            wanted += [(function, result) for result in expected(frame, function)]
    done = subprocess.run([*runner, program], input=b"".join(given), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")

    start = 0
    for function, result in wanted:
        bits = np.frombuffer(done.stdout, f"{order}u{result.itemsize}", result.size, start)
        found = bits.astype(f"u{result.itemsize}").view(result.dtype).reshape(result.shape)
        same = awkward.assert_same_bits if function.positions else awkward.assert_same_values
        try:
            same(found, result)
        except AssertionError as error:
            raise AssertionError(function) from error
        start += result.nbytes
    assert start == len(done.stdout)


@pytest.mark.parametrize(
    "flags",
    [
        "--dtype float64 -k 5 --nodata -1 --partial --argmax",
        "--dtype bool -k 3 -s 1 --channels 2",
        "--dtype uint16 -k 3000 --channels 40 --offsets",
    ],
)
def test_cortex_m7_needs_no_library_and_a_fixed_stack(tmp_path, flags):
    assert export(tmp_path / "pool.c", *flags.split()) == 0
    included = re.findall(r"#include (\S+)", (tmp_path / "pool.c").read_text())
    assert included == ["<stddef.h>", "<stdint.h>"]
    build = ["arm-none-eabi-gcc", "-mcpu=cortex-m7", "-mthumb", "-O2", "-ffreestanding"]
    able_to_build(*build, "-c")
    subprocess.run(
        [*build, *STRICT, "-Wstack-usage=4500", "-c", "pool.c"], cwd=tmp_path, check=True
    )
    undefined = subprocess.check_output(["arm-none-eabi-nm", "-u", tmp_path / "pool.o"], text=True)
    assert set(undefined.split()) <= {"U", "memcpy", "memset"}


def test_32_bit_programs_refuse_indices_that_no_array_could_hold(tmp_path):
    assert export(tmp_path / "pool.c", "--dtype", "uint8", "-k", 2, "-s", 1, "--argmax") == 0
    (tmp_path / "main.c").write_text("""
        #include "pool.h"
        int main(void) { return pool(0, 30000, 30000, 30000, 0, 0, 0); }""")
    build = [able_to_build("arm-linux-gnueabihf-gcc", "-static"), "-static", "main.c", "pool.c"]
    subprocess.run(build, cwd=tmp_path, check=True)
    assert subprocess.run([installed("qemu-arm"), tmp_path / "a.out"]).returncode == 1


def test_source_needs_no_llvm_and_has_the_header_of_an_object(tmp_path):
    flags = ["--dtype", "float32", "-k", "3", "--offsets", "--nodata", "0"]
    script = "import sys; sys.modules['llvmlite'] = None; from maxpool.cli import main; main()"
    command = [sys.executable, "-c", script, "export", tmp_path / "pool.c", *flags]
    subprocess.run(command, check=True)
    header = (tmp_path / "pool.h").read_text()
    assert export(tmp_path / "pool.o", "--target", "arm64-linux", *flags, "--overwrite") == 0
    assert (tmp_path / "pool.h").read_text() == header


def test_only_an_object_needs_a_target(tmp_path, capsys):
    assert export(tmp_path / "pool.o", "--dtype", "uint8", "-k", 2) == 2
    assert "an object needs --target" in capsys.readouterr().err
    assert export(tmp_path / "pool.c", "--dtype", "uint8", "-k", 2, "--target", "sparc-elf") == 0
    assert "--target and --cpu are ignored" in capsys.readouterr().err
    assert (tmp_path / "pool.c").read_text().startswith("/* Max pooling in portable C99")
