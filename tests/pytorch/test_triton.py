"""The Triton kernels against the oracle: on a GPU where there is one, else in the interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import tensors
import torch
from tensors import Case, arranged, assert_equal, random_case, small_integers, tied

from maxpool.torch import cuda, windows
from maxpool.torch.layout import Form, describe

pytest.importorskip("triton")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def forms(*given):
    return [Form(*describe(tensor)) for tensor in given]


def backward(plan, *given):
    cuda.backward(plan, *forms(*given))(*given)


def check(case, x):
    """Run the forward kernel with and without indices, then the backward one."""
    plan = windows.Windows.of(*case.options.values()).plan(x.shape)

    def poisoned(shape, dtype):
        return (
            Form(shape, (), dtype, x.device)
            .dense(case.rank, "last" in case.layout)
            .empty()
            .fill_(77)
        )

    expected, winners = case.oracle(x)
    alone, values, indices = (poisoned(plan.out_shape, t) for t in (x.dtype, x.dtype, torch.int64))
    forward = cuda.forward(plan, *forms(x, values))
    forward(x, alone, None)
    forward(x, values, indices)
    assert_equal(alone, expected)
    assert_equal(values, expected)
    assert_equal(indices, winners)
    if not x.is_floating_point():
        return
    assert_equal(values.signbit() & (values == 0), expected.signbit() & (expected == 0))

    grad, result = small_integers(values, 0), poisoned(x.shape, x.dtype)
    backward(plan, grad, indices, result)
    # One spare cell in front takes the gradients of the empty windows.
    planes = result.flatten(-case.rank)
    sums = torch.zeros(*planes.shape[:-1], planes.shape[-1] + 1, dtype=x.dtype)
    sums.scatter_add_(-1, winners.flatten(-case.rank) + 1, grad.cpu().flatten(-case.rank))
    assert_equal(planes, sums[..., 1:])


def windowed(shape, layout, *options):
    names = ("kernel_size", "stride", "padding", "dilation", "ceil_mode")
    return Case(len(options[0]), shape, layout, dict(zip(names, options, strict=False)))


@pytest.mark.parametrize("seed", range(36))
def test_floats_with_ties_and_nan(seed):
    case = random_case(seed)
    check(case, tied(case, tensors.FLOATS[seed % 4], seed, DEVICE, nan=seed % 5 < 2))


@pytest.mark.parametrize("seed", range(100, 116))
def test_integers(seed):
    case = random_case(seed)
    check(case, tied(case, tensors.INTEGERS[seed % 8], seed, DEVICE))


@pytest.mark.parametrize("seed", range(200, 206))
def test_wide_offsets_and_large_tiles(seed, monkeypatch):
    monkeypatch.setattr(cuda, "_NARROW_LIMIT", 0)
    monkeypatch.setattr(cuda, "_ENOUGH_TILES", 0)
    case = random_case(seed)
    check(case, tied(case, torch.float32, seed, DEVICE))


@pytest.mark.parametrize(
    "case",
    [
        windowed((1, 2, 3, 200), "contiguous", [2, 3], [1, 2], [1, 1], [1, 1]),
        windowed((1, 70, 4, 3), "channels last", [3, 2], [2, 1], [1, 0], [1, 1]),
        windowed((1, 2, 2), "contiguous", [2], [1], [1], [3]),
        Case(2, (1, 2, 2, 3), "contiguous", {"output_size": [7, 5]}),
    ],
    ids=["many tiles along a row", "many tiles of channels", "empty window", "adaptive, growing"],
)
def test_corners(case):
    check(case, tied(case, torch.float32, 0, DEVICE))


@pytest.mark.parametrize("far_axis", range(4))
def test_offsets_past_32_bits(far_axis):
    if DEVICE == "cuda" and torch.cuda.mem_get_info()[0] < 3 << 30:
        pytest.skip("needs 3 GiB of GPU memory")
    case = windowed((3, 3, 3, 3), "contiguous", [2, 2], [1, 1], [0, 0], [1, 1])
    strides = [27, 9, 3, 1]
    strides[far_axis] = 2**30 + 81
    # On the CPU only the few pages that are touched take memory.
    x = torch.empty_strided(case.shape, strides, dtype=torch.int8, device=DEVICE)
    check(case, x.copy_(tied(case, torch.int8, 0)))


def test_backward_reads_a_gradient_of_any_layout():
    case = windowed((2, 3, 6, 6), "contiguous", [3, 3], [2, 2], [1, 1], [1, 1])
    x = tied(case, torch.float32, 0, DEVICE).requires_grad_()
    values, indices = case.call(torch.nn.functional, x, return_indices=True)
    plan = windows.Windows.of(*case.options.values()).plan(x.shape)
    broadcast = torch.ones((), device=DEVICE).expand(values.shape)
    for grad in (broadcast, arranged(small_integers(values, 0), 2, "reversed")):
        result = torch.empty_like(x)
        backward(plan, grad, indices, result)
        assert_equal(result, torch.autograd.grad(values, x, grad, retain_graph=True)[0])


def test_kernels_compile_for_sm_90(tmp_path):
    # In a process of its own, because this one's Triton may be the interpreter.
    env = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    script = Path(__file__).with_name("compile_for_gpu.py")
    done = subprocess.run([sys.executable, script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("sm_90") == 11


@pytest.mark.skipif(DEVICE != "cuda", reason="needs a CUDA GPU")
def test_cuda_tensors_do_reach_triton():
    assert cuda.triton_works(torch.device("cuda"))


def test_a_gpu_too_old_for_triton_is_left_to_pytorch_with_a_warning(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (6, 1))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "GTX 1080")
    with pytest.warns(RuntimeWarning, match="PyTorch's own CUDA kernels.*GTX 1080 is too old"):
        assert not cuda.triton_works.__wrapped__(torch.device(DEVICE))


def test_the_trial_launch_works(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    assert cuda.triton_works.__wrapped__(torch.device(DEVICE))
