"""Training keeps each winner's place in its window, and finds the gradient from that."""

import pytest
import torch
from tensors import arranged, assert_equal, random_case, small_integers, tied
from torch.nn import functional as theirs

import maxpool.torch as ours
from maxpool.torch import operators, portable
from maxpool.torch.options import WindowOptions


def saved_by(work):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        return work(), saved


@pytest.mark.parametrize("layout", ["contiguous", "channels last"])
@pytest.mark.parametrize(
    ("shape", "options", "size"),
    [
        ((2, 9, 30, 31), (3, 2, 1), 1),
        ((2, 9, 30, 31), (16, 5, 8), 1),
        ((2, 9, 30, 31), (17, 9, 3), 2),
        ((2, 9, 700), (257, 99), 2),
        ((1, 9, 8, 9, 10), (7, 2, 3), 2),
        ((1, 2, 260, 260), (257, 3), 4),
    ],
)
def test_only_the_narrowest_offsets_are_saved(shape, options, size, layout, device, backend):
    rank = len(shape) - 2
    x = arranged(torch.randn(shape, device=device), rank, layout).requires_grad_()
    pool, their_pool = (getattr(library, f"max_pool{rank}d") for library in (ours, theirs))
    y, saved = saved_by(lambda: pool(x, *options))
    assert [tensor.untyped_storage().nbytes() for tensor in saved] == [size * y.numel()]
    grad = small_integers(y, 0)
    assert_equal(*(torch.autograd.grad(z, x, grad)[0] for z in (y, their_pool(x, *options))))


def test_indices_that_were_asked_for_are_all_that_is_saved(device):
    x = torch.randn(2, 3, 8, 8, device=device, requires_grad=True)
    (_, indices), saved = saved_by(lambda: ours.max_pool2d(x, 2, return_indices=True))
    assert [tensor.data_ptr() for tensor in saved] == [indices.data_ptr()]


@pytest.mark.parametrize("seed", [s for s in range(24) if not random_case(s).adaptive])
def test_pytorchs_operators_convert_both_ways(seed, device):
    case = random_case(seed)
    x, windows = tied(case, torch.float32, seed, device), WindowOptions.of(*case.options.values())
    _, offsets = operators.pool_with_offsets(x, False, *windows)
    _, indices = case.oracle(x)
    assert_equal(portable.indices_of(offsets, x.shape, windows), indices)
    assert_equal(portable.pytorchs_results("offsets", windows, x)[1], offsets.long())


@pytest.mark.parametrize("layout", ["contiguous", "channels last"])
def test_offsets_beyond_the_window_stay_inside_the_result(layout, device, backend):
    shape, windows = (1, 4, 48, 48), WindowOptions.read(2, 3, 2, 1)
    grad = arranged(torch.ones(1, 4, 24, 24, device=device), 2, layout)
    offsets = torch.full_like(grad, 255, dtype=torch.uint8)
    result = operators.pool_backward_offsets(grad, offsets, shape, "last" in layout, *windows)
    assert 0 <= result.sum() <= grad.sum()


@pytest.mark.parametrize("windows", [WindowOptions.read(1, 300), WindowOptions((1,))])
def test_offsets_of_another_width_are_refused(windows):
    grad, offsets = torch.ones(1, 1), torch.zeros(1, 1, dtype=torch.uint8)
    with pytest.raises(RuntimeError, match="these windows' offsets"):
        operators.pool_backward_offsets(grad, offsets, (1, 300), False, *windows)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_gradients_too_large_for_the_cache(dtype):
    x = arranged(torch.randn(2, 96, 150, 150).to(dtype), 2, "channels last").requires_grad_()
    results = [library.max_pool2d(x, 3, 2, 1) for library in (ours, theirs)]
    grad = small_integers(results[0], 0)
    assert_equal(*(torch.autograd.grad(y, x, grad)[0] for y in results))
