"""The export command, its headers, and what its objects are made of."""

import platform
import re
import subprocess
from pathlib import Path

import numpy as np
import oracle
import pytest
from boards import BOARDS, KERNELS, export

from maxpool.export import objects, platforms
from maxpool.export.function import Function

EXAMPLES = Path(__file__).parents[2] / "examples"


def first_kernel(function, triple, cpu=None):
    """The listing of the kernel for the usual frames."""
    listing = objects.object_file(
        function, platforms.target_for(triple, cpu), assembly=True
    ).decode()
    return listing[listing.index("pool.0:") :].split(".Lfunc_end")[0]


@pytest.mark.parametrize("positions", ["", "indices"])
@pytest.mark.parametrize("kernel", [k for k in KERNELS if k[1] != (1, 1)], ids=str)
def test_aarch64_compares_in_neon_registers(kernel, positions):
    listing = first_kernel(Function("pool", *kernel, positions), "aarch64-none-elf")
    assert re.search(r"\t([fsu]max|f?cm(gt|hi|ge))\tv\d+\.(16b|8h|4s|2d)", listing)
    assert not re.search(r"\t(fcmp|fmax\t[sd]\d|ldr[bh]\tw|umov)", listing)


@pytest.mark.parametrize("positions", ["", "indices"])
@pytest.mark.parametrize("type_name", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize(
    ("triple", "cpu", "wanted", "unwanted"),
    [
        ("armv7-none-eabihf", None, r"v(max|cgt)\.[su]\d+\tq", r"ldr[bh]|v(cmp|max|cg[te])\.f32"),
        ("riscv64-none-elf", "sifive-x280", r"vm(ax|slt|flt)u?\.vv", r"l[bh]u?\t|flw"),
        ("riscv64-none-elf", None, r"l[bhw]u?\t|flw", r"vset"),
    ],
)
def test_vectors_are_used_where_there_are_any(triple, cpu, wanted, unwanted, type_name, positions):
    listing = first_kernel(Function("pool", type_name, (4, 4), (4, 4), 1, positions), triple, cpu)
    assert re.search(rf"\t({wanted})", listing)
    assert not re.search(rf"\t({unwanted})", listing)


def test_riscv_loads_whole_cells():
    assert "\tlbu" not in first_kernel(Function("pool", "uint32", (4, 4), (4, 4)), "riscv64-linux")


@pytest.mark.parametrize(
    ("name", "flags", "facts"),
    [
        ("armv7", "armv7-linux-gnueabihf", ["ELF32", "Version5 EABI", "VFP_args: VFP registers"]),
        ("armv7", "arm-linux-gnueabihf --cpu cortex-a9", ["cortex-a9", "VFP_args: VFP registers"]),
        ("armv7", "armv7-none-eabihf", ["ELF32", "arch: v7", "NEONv1", "VFP_args: VFP registers"]),
        ("riscv64", "riscv64-linux-gnu", ["ELF64", "RVC, double-float ABI"]),
        ("riscv64", "riscv64-unknown-elf", ["RVC, double-float ABI"]),
        ("riscv64", "riscv64-none-elf --cpu sifive-s51", ["RVC, soft-float ABI"]),
        ("riscv64", "riscv64-none-elf --cpu sifive-x280", ["double-float ABI", "_v1p0"]),
    ],
)
def test_objects_declare_their_abi(tmp_path, name, flags, facts):
    path = tmp_path / "pool.o"
    assert export(path, "--target", *flags.split(), "--dtype", "float32", "-k", 2) == 0
    described = subprocess.check_output([BOARDS[name].tool("readelf"), "-hA", path], text=True)
    assert [fact for fact in facts if fact not in described] == []


@pytest.mark.parametrize("name", BOARDS)
def test_a_bare_metal_object_links_without_a_c_library(tmp_path, name):
    board, path = BOARDS[name], tmp_path / "pool.o"
    flags = ["--dtype", "float16", "-k", 5, "--nodata", -1, "--partial", "--argmax"]
    assert export(path, *board.flags(bare_metal=True), *flags) == 0
    # Linux's support library for ARM names `raise`, for a division by zero.
    stubs = [f"-Wl,--defsym,{symbol}=pool" for symbol in ("memcpy", "memset", "raise")]
    assert board.build(
        tmp_path / "image", "-nostdlib", "-e", "pool", *stubs, path, "-lgcc"
    ).exists()


def test_32_bit_objects_refuse_positions_that_no_array_could_hold(tmp_path):
    board, path = BOARDS["armv7"], tmp_path / "pool.o"
    assert export(path, *board.flags(), "--dtype", "uint8", "-k", 2, "-s", 1, "--argmax") == 0
    (tmp_path / "main.c").write_text("""
        #include "pool.h"
        int main(void) { return pool(0, 30000, 30000, 30000, 0, 0, 0); }""")
    assert board.run(board.build(tmp_path / "main", tmp_path / "main.c", path)).returncode == 1


def test_the_header_serves_cpp_and_two_objects_link_together(tmp_path):
    compiler = BOARDS.get(platform.machine(), BOARDS["x86_64"]).compiler("g++")
    triple = f"{platform.machine()}-unknown-none-elf"
    for name in ("one", "two"):
        assert export(tmp_path / f"{name}.o", "--target", triple, "--dtype", "int32", "-k", 2) == 0
    (tmp_path / "main.cpp").write_text("""
        #include "one.h"
        #include "two.h"
        int main() {
            int32_t frame[] = {1, 9, 4, 2}, a = 0, b = 0; char scratch[4096];
            one(frame, 2, 2, 2, &a, scratch); two(frame, 2, 2, 2, &b, scratch);
            return a + b;
        }""")
    build = [compiler, "-Wall", "-Werror", "main.cpp", "one.o", "two.o"]
    subprocess.run(build, cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"]).returncode == 18


@pytest.mark.parametrize("stride", [4, 3])
def test_the_example_pools_a_frame_by_strips(tmp_path, stride):
    board, path = BOARDS["aarch64"], tmp_path / "pool.o"
    assert export(path, *board.flags(), "--dtype", "uint16", "-k", 4, "-s", stride, "--argmax") == 0
    program = board.build(tmp_path / "strips", EXAMPLES / "strips.c", path)
    frame = np.random.default_rng(0).integers(0, 5000, (103, 160), np.uint16)
    frame[70, 33] = 60000
    done = board.run(program, "160", given=frame.tobytes())
    assert done.stdout == oracle.argmax_pool(frame, 4, stride)[0].tobytes()
    assert done.stderr == b"hottest: 60000 at row 70, column 33\n"


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("pool.o", ["--target", "riscv32-none-elf"], "'riscv32-none-elf' is not a supported"),
        ("pool.o", ["--target", "arm-none-eabi"], "armv7-none-eabihf"),
        ("pool.o", ["--target", "armv7-none-eabihf", "--cpu", "cortex-r5"], "has no NEON"),
        ("pool.o", ["--target", "armv7-none-eabihf", "--cpu", "cortex-m7"], "'cortex-m7'"),
        ("pool.o", ["--target", "riscv64-linux", "--cpu", "sifive-s51"], "no double-precision"),
        ("pool.o", ["--target", "riscv64-linux", "--cpu", "sifive-e31"], "'sifive-e31' is not"),
        ("pool.o", ["--nodata", "256"], "256 does not fit uint8"),
        ("pool.o", ["--nodata", "1.5"], "1.5 does not fit uint8"),
        ("pool.o", ["--argmax", "--offsets"], "give one"),
        ("pool.o", ["--target", "x86_64-pc-windows-msvc"], "not a supported target"),
        ("pool.o", ["--cpu", "haswell"], "'haswell' is not a processor"),
        ("pool.o", ["--target", "x86_64-linux-gnu", "--cpu", "i486"], "'i486' is not a processor"),
        ("pool.o", ["--cpu", "help"], "'help' is not a processor"),
        ("pool.o", ["--dtype", "complex64"], "complex64"),
        ("pool.o", ["-k", "2x2x2"], "-k is 2x2x2"),
        ("pool.o", ["--channels", "0"], "--channels"),
        ("my-pool.o", [], "'my-pool' is not a C identifier"),
        ("2x2.o", [], "'2x2' is not a C identifier"),
        ("class.o", [], "'class' is reserved"),
        ("pool.h", [], "header's name"),
    ],
)
def test_bad_usage_names_the_cause_and_writes_nothing(tmp_path, capsys, name, flags, cause):
    good = ["--target", "aarch64-linux-gnu", "--dtype", "uint8", "-k", "2"]
    assert export(tmp_path / name, *good, *flags) == 2
    assert cause in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_an_existing_header_needs_overwrite(tmp_path):
    (tmp_path / "pool.h").write_text("mine")
    flags = [tmp_path / "pool.o", "--target", "aarch64-linux-gnu", "--dtype", "uint8", "-k", 2]
    assert export(*flags) != 0
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert export(*flags, "--overwrite") == 0
    assert "int pool(const uint8_t *src" in (tmp_path / "pool.h").read_text()
