"""The functions against PyTorch's own, on every device present."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from tensors import (
    FLOATS,
    INTEGERS,
    Case,
    arranged,
    assert_equal,
    random_case,
    small_integers,
    tied,
)
from torch.nn import functional as theirs

import maxpool.torch as ours
from maxpool import dispatch
from maxpool.torch import operators


def layout_of(x):
    """The strides that matter: an axis of one cell can have any."""
    return [step for step, size in zip(x.stride(), x.shape, strict=True) if size > 1]


@pytest.fixture(params=["native", "numpy"])
def backend(request, monkeypatch):
    monkeypatch.setenv("MAXPOOL_BACKEND", request.param)


@pytest.mark.parametrize("seed", range(60))
def test_values_indices_and_gradients_equal_pytorchs(seed, device, backend):
    case = random_case(seed)
    x = tied(case, FLOATS[seed % 4], seed, device).requires_grad_()
    plain = x.clone(memory_format=torch.contiguous_format)
    # PyTorch's channels-last 3-D kernel gives a window of -inf an index outside that window.
    values, indices = case.call(theirs, plain, return_indices=True)
    assert_equal(case.call(ours, x.detach()), values)
    got = case.call(ours, x, return_indices=True)
    assert_equal(got[0], values)
    assert_equal(got[1], indices)
    grad = small_integers(values, seed)
    assert_equal(*(torch.autograd.grad(y, x, grad)[0] for y in (case.call(ours, x), values)))


@pytest.mark.parametrize("seed", range(90))
def test_memory_formats_are_pytorchs(seed, device):
    case = random_case(seed)
    x = arranged(torch.randn(case.shape, device=device), case.rank, case.layout).requires_grad_()

    def layouts(library):
        values, indices = case.call(library, x, return_indices=True)
        results = [values, indices, case.call(library, x), case.call(library, x.detach())]
        if x.dim() == case.rank + 2:
            results += torch.autograd.grad(values.sum(), x)
        return [layout_of(result) for result in results]

    assert layouts(ours) == layouts(theirs)


@pytest.mark.parametrize("layout", ["contiguous", "channels last"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_cpu_gradients_round_as_pytorchs_do(dtype, layout):
    torch.manual_seed(0)
    x = arranged(torch.randn(3, 21, 50, 47).to(dtype), 2, layout).requires_grad_()
    scale = torch.finfo(dtype).tiny * 2.0 ** torch.arange(-10, 32, 2).reshape(21, 1, 1)
    grad = (torch.randn(x.shape, dtype=torch.float64) * scale).to(dtype)
    grad[0, 0, :3, 0] = torch.tensor([np.nan, np.inf, -np.inf])
    outputs = (library.max_pool2d(x, 5, 1, 2) for library in (ours, theirs))
    assert_equal(*(torch.autograd.grad(y, x, grad)[0] for y in outputs))


@pytest.mark.parametrize("layout", ["contiguous", "channels last"])
def test_broadcast_and_transposed_gradients(layout, device, backend):
    x = arranged(torch.randn(2, 3, 8, 8, device=device), 2, layout).requires_grad_()
    for loss in (torch.sum, lambda y: (y.mT.flatten() * torch.arange(96, device=device)).sum()):
        losses = (loss(library.max_pool2d(x, 3, 2, 1)) for library in (ours, theirs))
        assert_equal(*(torch.autograd.grad(value, x)[0] for value in losses))


@pytest.mark.parametrize("seed", range(100, 124))
def test_integers_and_nan_follow_the_oracle(seed, device):
    case = random_case(seed)
    x = tied(case, (INTEGERS + FLOATS)[seed // 2 % 12], seed, device, nan=True)
    values, indices = case.oracle(x)
    assert_equal(case.call(ours, x), values)
    got = case.call(ours, x, return_indices=True)
    assert_equal(got[0], values)
    assert_equal(got[1], indices)


def test_an_empty_window_has_no_index_and_no_gradient(device, backend):
    x = torch.tensor([[3.0, 4.0], [5.0, 6.0]], device=device, requires_grad=True)
    values, indices = ours.max_pool1d(x, 2, 1, 1, 3, return_indices=True)
    assert values.tolist() == [[-np.inf], [-np.inf]]
    assert indices.tolist() == [[-1], [-1]]
    grad = torch.full_like(values, np.nan, requires_grad=True)
    (first,) = torch.autograd.grad(values, x, grad, create_graph=True)
    assert first.tolist() == [[0, 0], [0, 0]]
    assert torch.autograd.grad(first.sum(), grad)[0].tolist() == [[0], [0]]


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_indices_work_with_max_unpool(rank, device):
    x = torch.randn(2, 3, *[6] * rank, device=device)
    unpool = getattr(theirs, f"max_unpool{rank}d")
    case = Case(rank, x.shape, "contiguous", {"kernel_size": 2, "return_indices": True})
    assert_equal(*(unpool(*case.call(library, x), 2) for library in (ours, theirs)))


@pytest.mark.parametrize("seed", range(9))
def test_gradcheck_and_gradgradcheck(seed, device):
    case = random_case(seed)
    x = torch.randperm(int(np.prod(case.shape)), device=device).double().reshape(case.shape)
    x = arranged(x, case.rank, case.layout).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: case.call(ours, x), x, fast_mode=True)
    assert torch.autograd.gradgradcheck(lambda x: case.call(ours, x), x, fast_mode=True)


@pytest.mark.parametrize(
    ("shape", "layout", "windows"),
    [
        ((2, 3, 9, 8), "channels last", ([3, 2], [2, 2], [1, 0], [1, 1], True)),
        ((3, 11), "contiguous", ([3], [2], [1], [2], False)),
        ((2, 2, 5, 4, 7), "contiguous", ([2, 3, 3], [], [], [], False)),
    ],
)
def test_opcheck(shape, layout, windows, device):
    x = arranged(torch.randn(shape, device=device), len(windows[0]), layout).requires_grad_()
    options = ("last" in layout, *windows)
    values, indices = operators.pool_with_indices(x.detach(), *options)
    backward = (values.requires_grad_(), indices, shape)
    for operator, arguments in [
        (operators.pool, (x,)),
        (operators.pool_with_indices, (x,)),
        (operators.pool_backward, backward),
    ]:
        report = torch.library.opcheck(operator, (*arguments, *options))
        assert set(report.values()) == {"SUCCESS"}


IMAGES = torch.arange(96.0).reshape(2, 3, 4, 4)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("max_pool2d", (IMAGES[0, 0], 2)),
        ("max_pool2d", (IMAGES[None], 2)),
        ("max_pool2d", (IMAGES[:, :0], 2)),
        ("max_pool2d", (IMAGES[0, :0], 2)),
        ("max_pool2d", (IMAGES[:, :, :0], 2, 2, 1)),
        ("max_pool2d", (IMAGES, 5)),
        ("max_pool2d", (IMAGES, 0)),
        ("max_pool2d", (IMAGES, 2, 0)),
        ("max_pool2d", (IMAGES, 2, 2, 2)),
        ("max_pool2d", (IMAGES, 2, 2, -1)),
        ("max_pool2d", (IMAGES, 2, 2, 0, 0)),
        ("max_pool2d", (IMAGES, 2.0)),
        ("max_pool2d", (IMAGES, (2, 2, 2))),
        ("max_pool2d", (IMAGES, 2, 2, "same")),
        ("max_pool2d", (IMAGES, 2, 2, 0, 1, 1)),
        ("max_pool2d", (IMAGES > 0, 2)),
        ("max_pool2d", (IMAGES.cfloat(), 2)),
        ("max_pool2d", (IMAGES.numpy(), 2)),
        ("max_pool1d", (IMAGES[0], 5)),
        ("max_pool1d", (IMAGES[0, :, :0], 2)),
        ("max_pool3d", (IMAGES, 4)),
        ("adaptive_max_pool1d", (IMAGES[0], (None,))),
        ("adaptive_max_pool2d", (IMAGES, (2,))),
        ("adaptive_max_pool2d", (IMAGES, -1)),
        ("adaptive_max_pool2d", (IMAGES[:, :, :0], 2)),
        ("adaptive_max_pool3d", (IMAGES[0], 2)),
    ],
)
def test_errors_are_of_pytorchs_types(name, arguments):
    with pytest.raises(Exception) as expected:
        getattr(theirs, name)(*arguments)
    with pytest.raises(expected.type):
        getattr(ours, name)(*arguments)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("max_pool2d", (IMAGES[:0], 2)),
        ("max_pool2d", (IMAGES, (2,), [])),
        ("max_pool2d", (IMAGES, np.int64(3), [np.int32(1), 2])),
        ("max_pool2d", (IMAGES, torch.tensor(2))),
        ("max_pool2d", (IMAGES, IMAGES.shape[2:])),
        ("max_pool2d", (IMAGES, 5, 2, 0, 1, True)),
        ("max_pool2d", (IMAGES[:1, :1].expand(2, 3, 4, 4), 2)),
        ("max_pool2d", (torch.complex(IMAGES, IMAGES).conj().imag, 2)),
        ("max_pool2d", (torch.nn.Parameter(IMAGES), 2)),
        ("adaptive_max_pool2d", (IMAGES, (None, 3))),
        ("adaptive_max_pool2d", (IMAGES, 0)),
        ("adaptive_max_pool2d", (IMAGES[:0], 3)),
    ],
)
def test_unusual_arguments(name, arguments):
    assert_equal(getattr(ours, name)(*arguments), getattr(theirs, name)(*arguments))


def test_an_empty_batch_has_a_gradient(device):
    x = torch.empty(0, 3, 4, 4, device=device, requires_grad=True)
    ours.max_pool2d(x, 2).sum().backward()
    assert x.grad.shape == x.shape


def test_other_devices_and_tensor_subclasses_go_to_pytorch():
    class Tagged(torch.Tensor):
        pass

    assert ours.max_pool2d(IMAGES.to("meta"), 2).shape == (2, 3, 2, 2)
    assert type(ours.max_pool2d(IMAGES.as_subclass(Tagged), 2)) is Tagged


def test_function_transforms_and_forward_derivatives():
    def per_sample_gradients(library):
        loss = torch.func.grad(lambda image: library.max_pool2d(image, 2).square().sum())
        return torch.vmap(loss)(IMAGES)

    def tangent(library):
        with torch.autograd.forward_ad.dual_level():
            y = library.max_pool2d(torch.autograd.forward_ad.make_dual(IMAGES, -IMAGES), 2)
            return torch.autograd.forward_ad.unpack_dual(y).tangent

    assert_equal(per_sample_gradients(ours), per_sample_gradients(theirs))
    assert_equal(tangent(ours), tangent(theirs))


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("options", [{"kernel_size": 2}, {"output_size": 3}])
def test_autocast_gives_pytorchs_types(rank, options, device):
    x = torch.randn(2, 3, *[4] * rank, device=device).bfloat16()
    case = Case(rank, x.shape, "contiguous", options)
    with torch.autocast(device):
        assert_equal(case.call(ours, x), case.call(theirs, x))
        assert_equal(*(case.call(lib, x, return_indices=True)[0] for lib in (ours, theirs)))


@pytest.fixture
def engine_calls(monkeypatch):
    calls, real = [], dispatch.pool

    def spy(x, plan, **options):
        calls.append({"x": x, **options})
        return real(x, plan, **options)

    monkeypatch.setattr(dispatch, "pool", spy)
    return calls


def test_indices_are_computed_only_when_needed(engine_calls):
    learned = IMAGES.clone().requires_grad_()
    ours.max_pool2d(IMAGES, 2)
    with torch.no_grad():
        ours.max_pool2d(learned, 2)
    ours.max_pool2d(IMAGES, 2, return_indices=True)
    ours.max_pool2d(learned, 2).sum().backward()
    assert [call["positions"] for call in engine_calls] == [False, False, True, True]


@pytest.mark.parametrize("layout", ["contiguous", "channels last"])
def test_the_engine_works_in_the_tensors_own_memory(layout, engine_calls):
    x = arranged(IMAGES, 2, layout)
    y = ours.max_pool2d(x, 2)
    assert engine_calls[0]["x"].ctypes.data == x.data_ptr()
    assert engine_calls[0]["out"].ctypes.data == y.data_ptr()


@pytest.mark.parametrize("threads", [1, 3])
def test_threads_follow_pytorch(threads, engine_calls, backend):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        x = torch.randn(5, 16, 150, 150, requires_grad=True)
        got, expected = (library.max_pool2d(x, 3, 2, 1) for library in (ours, theirs))
        assert_equal(got, expected)
        assert_equal(*(torch.autograd.grad(y, x, expected)[0] for y in (got, expected)))
    finally:
        torch.set_num_threads(before)
    assert engine_calls[0]["threads"] == threads


def run_without(package, code):
    code = f"import sys; sys.modules[{package!r}] = None; {code}"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_a_missing_pytorch_names_the_extra():
    assert "maxpool[torch]" in run_without("torch", "import maxpool.torch").stderr
