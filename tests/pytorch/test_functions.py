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
    layout_of,
    needs_enable,
    random_case,
    small_integers,
    tied,
)
from torch.nn import functional as theirs
from torch.utils.checkpoint import checkpoint

import maxpool.torch as ours
from maxpool.torch import operators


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
@pytest.mark.parametrize("window", [3, 5])
@pytest.mark.parametrize("dtype", FLOATS)
def test_cpu_gradients_round_as_pytorchs_do(dtype, window, layout, backend):
    torch.manual_seed(0)
    x = arranged(torch.randn(3, 21, 50, 47).to(dtype), 2, layout).requires_grad_()
    scale = torch.finfo(dtype).tiny * 2.0 ** torch.arange(-10, 32, 2).reshape(21, 1, 1)
    grad = (torch.randn(x.shape, dtype=torch.float64) * scale).to(dtype)
    grad[0, 0, :3, 0] = torch.tensor([np.nan, np.inf, -np.inf])
    outputs = (library.max_pool2d(x, window, 1, window // 2) for library in (ours, theirs))
    assert_equal(*(torch.autograd.grad(y, x, grad)[0] for y in outputs))


@pytest.mark.parametrize("seed", range(300, 390))
def test_gradients_of_many_interleaved_channels(seed, device):
    case = random_case(seed)
    shape = (2, (8, 19, 32, 45, 70)[seed % 5], *case.shape[-case.rank :])
    options = {**case.options, **({} if case.adaptive else {"dilation": 1})}
    case = Case(case.rank, shape, "channels last", options)
    x = tied(case, FLOATS[seed % 4], seed, device).requires_grad_()
    got, expected = case.call(ours, x), case.call(theirs, x.contiguous())
    grad = small_integers(expected, seed)
    assert_equal(*(torch.autograd.grad(y, x, grad)[0] for y in (got, expected)))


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
    for y in values, ours.max_pool1d(x, 2, 1, 1, 3):
        (first,) = torch.autograd.grad(y, x, grad, create_graph=True)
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
    calls = {operators.pool: (x,), operators.pool_with_indices: (x,)}
    calls[operators.pool_backward] = backward
    if windows[1]:
        _, offsets = operators.pool_with_offsets(x.detach(), *options)
        calls[operators.pool_with_offsets] = (x,)
        calls[operators.pool_backward_offsets] = (values, offsets, shape)
    for operator, arguments in calls.items():
        report = torch.library.opcheck(operator, (*arguments, *options))
        assert set(report.values()) == {"SUCCESS"}


@pytest.mark.parametrize("layout", ["contiguous", "channels last", "cropped last"])
@pytest.mark.parametrize("channels_last", [False, True])
def test_operators_give_the_layout_asked_for_whatever_they_get(channels_last, layout, device):
    x = arranged(torch.randn(2, 9, 70, 70, device=device), 2, layout)
    got = operators.pool_with_indices(x, channels_last, [2, 2], [2, 2], [0, 0], [1, 1], False)
    torch.testing.assert_close(got, theirs.max_pool2d(x, 2, return_indices=True), rtol=0, atol=0)
    assert [result.is_contiguous() for result in got] == [not channels_last] * 2


@pytest.mark.parametrize("layout", ["contiguous", "channels last"])
@pytest.mark.parametrize("window", [2, 4])
def test_the_backward_operator_ignores_indices_outside_the_plane(layout, window, device, backend):
    shape, options = (1, 32, 48, 48), ([window] * 2, [window] * 2, [0, 0], [1, 1], False)
    x = arranged(torch.randn(shape, device=device), 2, layout)
    grad, indices = theirs.max_pool2d(x, window, return_indices=True)
    expected = theirs.max_unpool2d(grad.masked_fill(indices % 5 < 3, 0), indices, window)
    wild = torch.tensor([-1, 48 * 48, 2**31 - 1], device=device)[(indices % 5).clamp(max=2)]
    indices = torch.where(indices % 5 < 3, wild, indices)
    assert_equal(
        operators.pool_backward(grad, indices, shape, "last" in layout, *options), expected
    )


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
        ("max_pool2d", (IMAGES, (torch.tensor(2), 2))),
        ("max_pool2d", (IMAGES, IMAGES.shape[2:])),
        ("max_pool2d", (IMAGES, 5, 2, 0, 1, True)),
        ("max_pool2d", (IMAGES[:1, :1].expand(2, 3, 4, 4), 2)),
        ("max_pool2d", (torch.complex(IMAGES, IMAGES).conj().imag, 2)),
        ("max_pool2d", (torch.nn.Parameter(IMAGES), 2)),
        ("adaptive_max_pool2d", (IMAGES, (None, 3))),
        ("adaptive_max_pool2d", (IMAGES, 0)),
        ("adaptive_max_pool2d", (IMAGES[:0], 3)),
        ("adaptive_max_pool2d", (IMAGES[0, :0], 3)),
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


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("kind", ["max", "adaptive_max"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_calls_reach_pytorchs_originals_after_ours_are_assigned(kind, rank, monkeypatch):
    class Tagged(torch.Tensor):
        pass

    name, x = f"{kind}_pool{rank}d", torch.randn(2, 3, *[4] * rank)
    layer = getattr(torch.nn, name.title().replace("_", "").replace("D", "d"))(2)
    expected = layer(x)
    monkeypatch.setattr(theirs, name, getattr(ours, name))
    for pool in layer, torch.vmap(layer), torch.jit.script(layer), torch.jit.trace(layer, x):
        assert_equal(pool(x), expected)
    assert_equal(layer(x.as_subclass(Tagged)), expected)
    assert layer(x.to("meta")).shape == expected.shape
    with pytest.raises(TypeError):
        getattr(theirs, name)(x, 2.5)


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


def test_transforms_of_the_backward_pass_alone():
    x = IMAGES.clone().requires_grad_()
    grads = small_integers(torch.empty(2, 2, 3, 2, 2), 0)

    def transformed(library):
        y = library.max_pool2d(x, 3, 2, 1)

        def backward(grad, **options):
            return torch.autograd.grad(y, x, grad, retain_graph=True, **options)[0]

        with torch.autograd.forward_ad.dual_level():
            dual = backward(torch.autograd.forward_ad.make_dual(*grads))
            tangent = torch.autograd.forward_ad.unpack_dual(dual).tangent
        return tangent, torch.vmap(backward)(grads), backward(grads, is_grads_batched=True)

    torch.testing.assert_close(transformed(ours), transformed(theirs), rtol=0, atol=0)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_and_changing_the_result_in_place(reentrant, device):
    x = torch.randn(2, 3, 8, 8, device=device, requires_grad=True)

    def gradient(library):
        x.grad = None
        y = checkpoint(lambda x: library.max_pool2d(x, 2).relu_(), x, use_reentrant=reentrant)
        y.sum().backward()
        return x.grad

    assert_equal(gradient(ours), gradient(theirs))


def test_results_own_their_storage(device):
    for result in ours.max_pool2d(IMAGES.to(device), 2, return_indices=True):
        assert result.resize_(1000).shape == (1000,)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("options", [{"kernel_size": 2}, {"output_size": 3}])
def test_autocast_gives_pytorchs_types(rank, options, device):
    x = torch.randn(2, 3, *[4] * rank, device=device).bfloat16()
    case = Case(rank, x.shape, "contiguous", options)
    with torch.autocast(device):
        assert_equal(case.call(ours, x), case.call(theirs, x))
        assert_equal(*(case.call(lib, x, return_indices=True)[0] for lib in (ours, theirs)))


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_a_missing_pytorch_names_the_extra():
    code = "import sys; sys.modules['torch'] = None; import maxpool.torch"
    assert "maxpool[torch]" in run_python(code).stderr


@needs_enable
def test_a_small_tensor_does_not_load_llvm(monkeypatch):
    monkeypatch.delenv("MAXPOOL_BACKEND", raising=False)
    code = """if True:
        import sys, torch, maxpool.torch
        x = torch.rand(1, 4, 4, requires_grad=True)
        maxpool.torch.max_pool2d(x, 2).sum().backward()
        maxpool.torch.adaptive_max_pool2d(x.detach(), 3, return_indices=True)
        maxpool.torch.enable()
        torch.nn.functional.max_pool2d(x, 2).sum().backward()
        print("llvmlite" in sys.modules)
        torch.nn.functional.max_pool2d(torch.rand(1, 600, 600), 2)
        print("llvmlite" in sys.modules)
    """
    done = run_python(code)
    assert (done.stdout.split(), done.stderr) == (["False", "True"], "")
