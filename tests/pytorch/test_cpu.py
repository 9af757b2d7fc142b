"""How CPU tensors reach the compiled kernels: in place, and on PyTorch's threads."""

import sys
from contextlib import contextmanager

import pytest
import torch
from tensors import (
    arranged,
    assert_equal,
)
from torch.nn import functional as theirs

import maxpool.torch as ours
from maxpool.engine import caches, policy
from maxpool.engine.cpu.runtime.launch import Launch


@pytest.fixture
def kernel_calls(monkeypatch):
    """The threads and addresses of each run of a compiled forward kernel."""
    calls, run = [], Launch.run

    def spy(launch, *addresses):
        if "values" in sys._getframe(1).f_locals:
            calls.append((launch.threads, *addresses[:3]))
        run(launch, *addresses)

    monkeypatch.setenv("MAXPOOL_BACKEND", "auto")
    monkeypatch.setattr(Launch, "run", spy)
    monkeypatch.setattr(policy, "_work_done", caches.BoundedCache(9))
    caches.PREPARED.clear()
    yield calls
    caches.PREPARED.clear()


SMALL = torch.arange(96.0).reshape(2, 3, 4, 4)
LARGE = torch.randn(5, 16, 150, 150, generator=torch.Generator().manual_seed(0))


def test_positions_are_computed_only_when_needed(kernel_calls):
    learned = LARGE.clone().requires_grad_()
    ours.max_pool2d(LARGE, 2)
    with torch.no_grad():
        ours.max_pool2d(learned, 2)
    ours.max_pool2d(LARGE, 2, return_indices=True)
    ours.max_pool2d(learned, 2).sum().backward()
    assert [indices != 0 for *_, indices in kernel_calls] == [False, False, True, True]


@pytest.mark.parametrize("layout", ["contiguous", "channels last", "cropped", "cropped last"])
def test_kernels_work_in_the_tensors_own_memory(layout, kernel_calls):
    x = arranged(LARGE, 2, layout)
    results = ours.max_pool2d(x, 2, return_indices=True)
    assert kernel_calls[0][1:] == tuple(tensor.data_ptr() for tensor in (x, *results))


def test_a_small_call_gets_a_kernel_once_it_is_repeated(kernel_calls):
    ours.max_pool2d(SMALL, 2)
    assert not kernel_calls
    for _ in range(5):
        assert_equal(ours.max_pool2d(SMALL, 2), theirs.max_pool2d(SMALL, 2))
    assert kernel_calls


@pytest.mark.parametrize("layout", ["contiguous", "channels last"])
@pytest.mark.parametrize("options", [(3, 2, 1), (2,), (5, 1, 2), (4, 4, 1, 1, True), (150,)])
@pytest.mark.parametrize(("threads", "batch"), [(1, 2), (3, 1), (3, 5)])
def test_large_tensors_on_threads(threads, batch, options, layout):
    x = arranged(LARGE[:batch], 2, layout).requires_grad_()
    with torch_threads(threads):
        got, expected = (library.max_pool2d(x, *options) for library in (ours, theirs))
        assert_equal(got, expected)
        assert_equal(*(torch.autograd.grad(y, x, expected)[0] for y in (got, expected)))


def test_threads_follow_pytorch(kernel_calls):
    for threads in (1, 3):
        with torch_threads(threads):
            ours.max_pool2d(LARGE, 2)
    assert [threads for threads, *_ in kernel_calls] == [1, 3]


@contextmanager
def torch_threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
