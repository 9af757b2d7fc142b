"""`enable`: PyTorch's own functions on our kernels, with nothing else changed."""

import copy
import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
import torch
from tensors import (
    FLOATS,
    arranged,
    assert_equal,
    layout_of,
    needs_enable,
    random_case,
    small_integers,
    tied,
)
from torch import nn
from torch.nn import functional

from maxpool.engine import caches
from maxpool.torch import compute, disable, enable, overrides

NAMES = [f"{kind}max_pool{rank}d" for kind in ("", "adaptive_") for rank in (1, 2, 3)]
pytestmark = needs_enable

IMAGES = torch.randn(2, 3, 14, 13, generator=torch.Generator().manual_seed(1))


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    """What our kernels have done: "values", "indices" or "gradient" for each call."""
    done = []

    def counted(run, name):
        def spy(prepared, *arguments):
            if (result := run(prepared, *arguments)) is not NotImplemented:
                done.append(name(prepared))
            return result

        return spy

    forward = counted(compute.Forward.run, lambda it: "indices" if it.positions else "values")
    monkeypatch.setattr(compute.Forward, "run", forward)
    monkeypatch.setattr(
        compute.Backward, "run", counted(compute.Backward.run, lambda _: "gradient")
    )
    unregister(monkeypatch)  # the manual's examples leave kernels that were chosen for "auto"
    monkeypatch.setenv("MAXPOOL_BACKEND", "native")
    caches.PREPARED.clear()
    yield done
    caches.PREPARED.clear()
    monkeypatch.undo()
    unregister(monkeypatch)


def unregister(monkeypatch):
    with monkeypatch.context() as patch:  # no other thread is pooling, whatever others there are
        patch.setattr(overrides, "_is_the_only_thread", lambda: True)
        disable()


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.pool, self.last = nn.Conv2d(3, 4, 3), nn.MaxPool2d(2), nn.Linear(8, 2)

    def forward(self, x):
        x = self.pool(functional.max_pool2d(self.conv(x), 3, 1, 1))
        x = functional.max_pool3d(functional.adaptive_max_pool2d(x, (2, 4)), (2, 1, 1))
        return self.last(functional.max_pool1d(x.flatten(2), 2).flatten(1))


def with_and_without(work):
    """Its result on our kernels, which must equal that on PyTorch's."""
    expected = work()
    with enable():
        got = work()
    torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)
    return got, expected


def values_and_gradient(pool, x):
    x = x.detach().requires_grad_()
    results = pool(x)
    values = results[0] if isinstance(results, tuple) else results
    return results, torch.autograd.grad(values, x, small_integers(values, 0))


@pytest.mark.parametrize("name", NAMES)
def test_pytorchs_own_samples(name, device, calls, pytestconfig):
    pytest.importorskip("expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    (info,) = (op for op in op_db if op.name == f"nn.functional.{name}")
    samples = list(info.sample_inputs(device, torch.float32))
    # Most of them would compile a kernel of their own, so by default take one in every few.
    step = 1 if os.environ.get("EVERY_SAMPLE") else len(samples) // 16 | 1
    for sample in samples[pytestconfig.getoption("--seed") % step :: step]:

        def pool(x, sample=sample):
            return getattr(functional, name)(x, *sample.args, **sample.kwargs)

        calls.clear()
        with_and_without(lambda x=sample.input: (pool(x), values_and_gradient(pool, x)))
        if sample.input.numel():
            assert len(calls) >= 3 and "gradient" in calls, sample


@pytest.mark.parametrize("seed", range(30))
def test_types_layouts_and_ties(seed, device, calls):
    case = random_case(seed)
    x = tied(case, FLOATS[seed % 4], seed, device).clamp(min=-9)  # see the manual on -inf

    def work():
        results, gradients = values_and_gradient(
            lambda x: case.call(functional, x, return_indices=True), x
        )
        return case.call(functional, x), *results, *gradients

    got, expected = with_and_without(work)
    assert [*map(layout_of, got)] == [*map(layout_of, expected)]
    assert "gradient" in calls


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("mode", [nullcontext, torch.no_grad, torch.inference_mode])
def test_indices_are_found_only_for_a_gradient(rank, mode, device, calls):
    x = torch.randn(2, 3, *[6] * rank, device=device, requires_grad=True)
    with mode():
        got, expected = with_and_without(lambda: getattr(functional, NAMES[rank - 1])(x, 2))
    assert calls == ["indices" if mode is nullcontext else "values"]
    assert type(got.grad_fn) is type(expected.grad_fn)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.uint16, torch.bool])
def test_integers_work_where_pytorch_takes_them(name, dtype, calls):
    x = (torch.rand(2, 3, *[6] * int(name[-2])) * 9).to(dtype)
    try:
        getattr(functional, name)(x, 2)
    except RuntimeError as error:
        with enable(), pytest.raises(type(error), match="not implemented"):
            getattr(functional, name)(x, 2)
    else:
        with_and_without(lambda: getattr(functional, name)(x, 2))
        assert calls


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("max_pool1d", (IMAGES[0], 20)),
        ("max_pool1d", (IMAGES, 2)),
        ("max_pool2d", (IMAGES[0, 0], 2)),
        ("max_pool2d", (IMAGES, 2, 0)),
        ("max_pool2d", (IMAGES, 2, 2, 2)),
        ("max_pool2d", (IMAGES, (2, 2, 2))),
        ("max_pool3d", (IMAGES, 4)),
        ("adaptive_max_pool2d", (IMAGES, (2,))),
        ("adaptive_max_pool2d", (IMAGES, -1)),
        ("adaptive_max_pool3d", (IMAGES[0], 2)),
    ],
)
def test_errors_are_pytorchs_own(name, arguments):
    with pytest.raises(Exception) as expected:
        getattr(functional, name)(*arguments)
    with enable(), pytest.raises(expected.type) as got:
        getattr(functional, name)(*arguments)
    assert str(got.value) == str(expected.value)


@pytest.mark.filterwarnings("ignore::UserWarning")  # quantized tensors are deprecated
@pytest.mark.parametrize("mode", [nullcontext, torch.inference_mode])
def test_what_has_other_rules_stays_with_pytorch(mode, calls):
    quantized = torch.quantize_per_tensor(IMAGES, 0.1, 0, torch.qint8)
    only_padding = IMAGES[0, :, :, :2], 2, 1, 1, 3
    with mode():
        with_and_without(lambda: functional.max_pool2d(quantized, 2).dequantize())
        with_and_without(lambda: functional.max_pool2d(IMAGES.to_mkldnn(), 2).to_dense())
        with_and_without(lambda: functional.max_pool2d(IMAGES[:0], 2))
        with_and_without(lambda: functional.max_pool2d(IMAGES.to("meta"), 2).shape)
        with_and_without(lambda: functional.max_pool1d(*only_padding, return_indices=True))
    assert not calls


def test_small_calls_stay_with_pytorch(monkeypatch, calls):
    large = torch.randn(1, 16, 150, 150)
    for backend, expected in [("numpy", []), ("auto", ["indices"])]:
        monkeypatch.setenv("MAXPOOL_BACKEND", backend)
        for x in [*[IMAGES] * 9, large]:
            with_and_without(lambda x=x: values_and_gradient(nn.MaxPool2d(2), x))
        assert calls == expected


def test_a_middling_call_gets_a_kernel_once_it_is_repeated(monkeypatch, calls):
    monkeypatch.setenv("MAXPOOL_BACKEND", "auto")
    x = arranged(torch.randn(1, 16, 70, 70), 2, "channels last")
    monkeypatch.setattr(overrides, "_is_the_only_thread", lambda: True)
    taken_over = []
    for _ in range(10):  # each block registers the kernels anew, and the count goes on
        with enable():
            functional.max_pool2d(x, 2)
        taken_over.append(bool(calls))
    assert (taken_over[0], taken_over[-1]) == (False, True)


def is_enabled(calls):
    calls.clear()
    functional.max_pool2d(IMAGES, 2)
    return bool(calls)


def test_calls_nest_quietly_and_leave_pytorch_as_it_was(calls, monkeypatch):
    monkeypatch.setattr(overrides, "_is_the_only_thread", lambda: True)  # xdist has its own

    def tables():
        names = [name for name in torch._C._dispatch_get_all_op_names() if "max_pool" in name]
        return [torch._C._dispatch_dump_table(name) for name in sorted(names)]

    before = tables()
    disable()
    with warnings.catch_warnings(), pytest.raises(KeyError):
        warnings.simplefilter("error")
        with enable():
            enable()
            disable()
            assert is_enabled(calls) and tables() != before
            raise KeyError
    assert not is_enabled(calls) and tables() == before


def test_switching_while_other_threads_pool(calls):
    expected, done = functional.max_pool2d(IMAGES, 2), threading.Event()

    def pool():
        while not done.is_set():
            assert torch.equal(functional.max_pool2d(IMAGES, 2), expected)

    with ThreadPoolExecutor(2) as threads:
        running = [threads.submit(pool) for _ in range(2)]
        try:
            for _ in range(100):
                with enable():
                    functional.max_pool2d(IMAGES, 2)
        finally:
            done.set()
        for each in running:
            each.result()
        assert len(calls) >= 100 and overrides._library  # still registered, but passing calls on
        calls.clear()
        values_and_gradient(Network(), IMAGES)
        with torch.inference_mode():
            Network()(IMAGES)
        assert not calls


def test_a_pytorch_that_lacks_the_means_is_left_alone(monkeypatch, calls):
    monkeypatch.delattr(torch.library, "get_kernel")
    with pytest.warns(RuntimeWarning, match="changes nothing.*get_kernel"), enable():
        assert not is_enabled(calls)


def test_a_gradient_may_come_after_disable(calls):
    x = IMAGES.clone().requires_grad_()
    with enable():
        y = functional.max_pool2d(x, 2)
    assert_equal(*(torch.autograd.grad(z.sum(), x)[0] for z in (y, functional.max_pool2d(x, 2))))
    assert calls == ["indices"]


def test_transforms_and_higher_derivatives(calls):
    def pool(x):
        return functional.max_pool2d(x, 3, 2, 1).square()

    def tangent():
        with torch.autograd.forward_ad.dual_level():
            y = pool(torch.autograd.forward_ad.make_dual(IMAGES, -IMAGES))
            return torch.autograd.forward_ad.unpack_dual(y).tangent

    for work in (
        lambda: torch.vmap(pool)(IMAGES),
        lambda: torch.vmap(torch.func.grad(lambda image: pool(image).sum()))(IMAGES),
        lambda: torch.func.hessian(lambda image: pool(image).sum())(IMAGES[0, :1, :4, :4]),
        tangent,
    ):
        calls.clear()
        with_and_without(work)
        assert calls


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_torchscript(calls):
    with_and_without(lambda: values_and_gradient(torch.jit.script(Network()), IMAGES))
    assert calls.count("gradient") == 5
    with torch.no_grad():
        with_and_without(lambda: torch.jit.trace(Network(), IMAGES)(IMAGES))


def test_compile(device, calls):
    def pool(x):  # Inductor leaves so large a window to PyTorch's operator, and checks its layout
        return functional.max_pool2d(x, 11, 2, 5, dilation=(1, 2))

    torch.compiler.reset()
    x, last = IMAGES.to(device), IMAGES.to(device, memory_format=torch.channels_last)
    expected = values_and_gradient(Network().to(device), x), pool(last)
    with enable():
        network = torch.compile(Network().to(device), fullgraph=True, backend="aot_eager")
        got = values_and_gradient(network, x), torch.compile(pool, fullgraph=True)(last)
    torch.testing.assert_close(got, expected, rtol=0, atol=0)
    assert calls.count("gradient") == 5


@pytest.mark.parametrize("mode", [nullcontext, torch.no_grad])
def test_exported_graphs_are_the_same_before_during_and_after(mode, calls):
    def graphs():
        with mode():
            program = torch.export.export(Network(), (IMAGES,))
        programs = program, program.run_decompositions({}), program.run_decompositions()
        assert_equal(program.module()(IMAGES), Network()(IMAGES))
        return [program.graph_module.code for program in programs]

    before = graphs()
    with enable():
        assert graphs() == before
    assert calls and "maxpool" not in str(before) and graphs() == before


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_captums_deeplift(calls):
    attr = pytest.importorskip("captum.attr")
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(120, 2))
    with_and_without(lambda: attr.DeepLift(copy.deepcopy(model)).attribute(IMAGES, target=1))
    assert "gradient" in calls
