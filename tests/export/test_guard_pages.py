"""Exported objects against the oracle, in C programs whose buffers lie between unreadable pages."""

import subprocess
from pathlib import Path

import awkward
import numpy as np
import pytest
from boards import BOARDS, DTYPES, KERNELS, expected, export, flags_for, frames, function_for

from maxpool.engine.cpu.strategies import REGISTRY, Packing, Segmenting
from maxpool.export import objects, platforms
from maxpool.export.function import C_TYPES

# The compiler's support library: 64-bit division on a 32-bit processor.
SUPPORT = {"armv7": {"__aeabi_uldivmod"}}

# On each board, every kernel runs once for values alone and once with positions.
FOR_VALUES = ["", "min", "nodata partial", "", "min nodata", "partial", "nodata"]
FOR_POSITIONS = [
    "argmax", "offsets", "offsets nodata partial", "argmax min nodata", "offsets min partial",
    "argmax partial", "offsets min nodata",
]  # fmt: skip
CASES = [
    (board, kernel, choices[(i + shift) % len(choices)])
    for shift, board in enumerate(BOARDS)
    for i, kernel in enumerate(KERNELS)
    for choices in (FOR_VALUES, FOR_POSITIONS)
]


def check(folder, name, function, buffers, bare_metal=False):
    """`buffers` are pairs: rows of cells, and how many pixels of each are the frame's."""
    board, path, channels = BOARDS[name], folder / "pool.o", function.channels
    assert export(path, *board.flags(bare_metal), *flags_for(function)) == 0
    undefined = subprocess.check_output([board.tool("nm"), "-u", path], text=True)
    assert set(undefined.split()) <= {"U", "memcpy", "memset", *SUPPORT.get(name, ())}

    given, wanted = b"", []
    for buffer, width in buffers:
        height, row_stride = buffer.shape
        results = expected(buffer[:, : width * channels].reshape(height, width, channels), function)
        cells = buffer.ravel()[: (height - 1) * row_stride + width * channels].tobytes()
        for flush_with_end in (0, 1):
            given += np.int64([height, width, row_stride, flush_with_end]).tobytes() + cells
            wanted += results
    defines = [f"-DCELL={C_TYPES[function.type_name]}"]
    defines += [f"-DPOSITION={wanted[1].dtype}_t"] if function.positions else []
    driver = board.build(folder / "driver", *defines, Path(__file__).with_name("driver.c"), path)
    done = board.run(driver, given=given)
    assert done.returncode == 0, done.stderr

    same = awkward.assert_same_bits if function.positions else awkward.assert_same_values
    output = done.stdout
    for result in wanted:
        part, output = output[: result.nbytes], output[result.nbytes :]
        same(np.frombuffer(part, result.dtype).reshape(result.shape), result)
    assert output == b""


@pytest.mark.parametrize(("name", "kernel", "options"), CASES, ids=str)
def test_equals_the_oracle(tmp_path, rng, name, kernel, options):
    function = function_for(rng, kernel, options)
    check(tmp_path, name, function, frames(rng, function), bare_metal=rng.integers(2))


@pytest.mark.parametrize(
    ("name", "kernel", "options"),
    [
        ("x86_64", ("uint16", (5, 1), (3, 1), 9), "offsets partial"),  # pixels that could join
        ("riscv64", ("uint16", (16, 16), (16, 16), 1), "argmax partial"),  # for one-pixel frames
        ("x86_64", ("uint8", (17, 16), (17, 16), 1), "offsets nodata partial"),  # two bytes each
    ],
    ids=str,
)
def test_unusual_kernels(tmp_path, rng, name, kernel, options):
    function = function_for(rng, kernel, options)
    check(tmp_path, name, function, frames(rng, function))


@pytest.mark.parametrize("name", ["x86_64", "aarch64", "armv7", "riscv64v"])
def test_the_cases_above_cover_every_strategy(rng, name):
    target = platforms.target_for(BOARDS[name].linux, BOARDS[name].cpu)
    functions = [function_for(rng, *case) for board, *case in CASES if board == name]
    specs = [variant.spec for one in functions for variant in objects.variants_of(one, target)]
    used = {type(one) for spec in specs for one in (spec.vertical, spec.horizontal)}
    assert used == set(REGISTRY) - {Packing, Segmenting}  # which need sizes or edges in advance
    assert {(s.across.stride > 1, s.across.halving) for s in specs} == {(0, 0), (1, 0), (1, 1)}
    assert any(
        spec.vertical.stages and spec.vertical.takes_places and spec.rows[-1].looped
        for spec in specs
    )


@pytest.mark.parametrize("options", ["", "min", "offsets", "nodata", "argmax min nodata"])
@pytest.mark.parametrize("type_name", ["float32", "bfloat16"])
def test_armv7_tells_subnormals_apart(tmp_path, rng, type_name, options):
    """NEON's own comparisons take them all for zero."""
    dtype = DTYPES[type_name]
    bits = rng.integers(0, 5, (12, 80)) | rng.integers(2, size=(12, 80)) << dtype.itemsize * 8 - 1
    frame = bits.astype(f"u{dtype.itemsize}").view(dtype)
    function = function_for(rng, (type_name, (2, 2), (2, 2), 1), options)
    function = function._replace(nodata=0.0) if "nodata" in options else function
    check(tmp_path, "armv7", function, [(frame, 80)])
