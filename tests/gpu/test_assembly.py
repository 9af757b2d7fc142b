"""NVIDIA's assembler takes each kind of kernel, for the oldest GPU and for Hopper."""

import json
import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from maxpool.engine.gpu import ptx, spec
from maxpool.engine.gpu.driver import OLDEST_GPU
from maxpool.engine.gpu.job import Backward, Forward
from maxpool.engine.memory import dense_strides
from maxpool.engine.request import Request

TEXT_OF = ptx.text_of  # before the stand-in takes its place
WORKLOADS = json.loads(
    (Path(__file__).parents[2] / "benchmarks" / "gpu_workloads.json").read_text(encoding="utf-8")
)


@pytest.fixture(params=[OLDEST_GPU, (9, 0)], ids=str)
def assemble(request, stand_in, monkeypatch, tmp_path):
    """Assembles the kernels that a call would launch, forward and, for floats, backward."""
    if not (find_spec("nvidia") and (wheel := find_spec("nvidia.cuda_nvcc"))):
        pytest.skip("ptxas comes with nvidia-cuda-nvcc-cu12")
    ptxas = Path(wheel.submodule_search_locations[0], "bin", "ptxas")

    def loaded(kernel, _):
        source = tmp_path / "kernel.ptx"
        source.write_bytes(TEXT_OF(kernel, ptx.architecture_for(request.param)))
        command = ptxas, "-v", "-arch=sm_{}{}".format(*request.param), source, "-o", "kernel.bin"
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert f"entry function '{ptx.name_of(kernel)}'" in done.stderr
        assert re.findall(r"(\d+) bytes (?:stack frame|spill)", done.stderr) == ["0"] * 3, kernel
        return 0

    def run(shape, dtype, request, channels_last=False):
        order = (0, *range(2, len(shape)), 1) if channels_last else range(len(shape))
        x = np.broadcast_to(np.zeros((), dtype), shape)
        call = request.call_for(x)._replace(strides=dense_strides(shape, order, x.itemsize))
        strides = dense_strides(call.plan.out_shape, order, 1)
        Forward(call, strides, 0)(0, 256, [256] * 2 * len(call.each_extreme), 256)
        if request.positions and request.extreme == "max" and x.dtype.kind in "fV":
            Backward(call, strides, strides, 0)(0, 256, 256, 256)

    monkeypatch.setattr(ptx, "load", loaded)
    monkeypatch.setattr("maxpool.engine.gpu.driver.Device.launch", lambda *_: None)
    return run


@pytest.mark.parametrize("row", WORKLOADS, ids=lambda row: row["name"])
def test_the_workloads(assemble, row):
    import ml_dtypes  # noqa: F401  (it gives NumPy the name bfloat16)

    for positions in ("", "indices", "offsets"):
        request = Request("max", positions, row["window"], row["stride"], row["padding"])
        assemble(row["shape"], row["dtype"], request, row["channels_last"])


OPTIONS = {
    "nodata": ("uint16", Request("min", "offsets", 4, ceil_mode=True, nodata=7)),
    "NaN skipped": ("float16", Request("max", "", 3, 2, 1, nodata=np.nan)),
    "bytes": ("uint8", Request("minmax", "indices", 3, 1, "same")),
    "bool": ("bool", Request("max", "", 2)),
    "doubles": ("float64", Request("max", "indices", 5, 1, 2, 2)),
    "long integers": ("int64", Request("minmax", "", 64)),
    "adaptive": ("float32", Request("max", "indices", 7, adaptive=True)),
    "empty windows": ("float32", Request("max", "offsets", 2, 2, 5)),
    "long and sliding": ("float32", Request("max", "offsets", [301], 1, 150)),
}


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("name", OPTIONS)
def test_the_other_types_and_options(assemble, name, wide, monkeypatch):
    if wide:
        monkeypatch.setattr(spec, "_NARROW_LIMIT", 0)
    assemble((8, 8, 640, 640), *OPTIONS[name])
