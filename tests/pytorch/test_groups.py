"""The functions for groups: results against plain loops, gradients, and `torch.compile`."""

import doctest
import runpy
from pathlib import Path

import guards
import numpy as np
import oracle
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import maxpool.torch as ours
from maxpool.engine.cpu.groups.gradient import scatter
from maxpool.torch import group_operators, groups

INDEX, EDGES = torch.tensor([3, 0, 3, 1, 0, 3]), torch.tensor([1, 3, 3, 6])
POOLS = {
    "scatter_max": lambda x: ours.scatter_max(x, INDEX, 0, dim_size=5)[0],
    "scatter_min": lambda x: ours.scatter_min(x.T, INDEX)[0],
    "an index for each cell": lambda x: ours.scatter_max(x, torch.stack([INDEX, 3 - INDEX], 1), 0)[
        0
    ],
    "out": lambda x: ours.scatter_max(x, INDEX, 0, out=x[1:] * 0.9)[0],
    "segment_max_csr": lambda x: ours.segment_max_csr(x, EDGES)[0],
    "global_max_pool": lambda x: ours.global_max_pool(x, INDEX, 4),
    "max": lambda x: ours.max(x, 0).values,
}


def tied(rng, shape, dtype):
    x = torch.from_numpy(rng.integers(0, 4, shape)).to(dtype)
    if dtype.is_floating_point:
        for special in (torch.nan, -torch.inf):
            x[torch.from_numpy(rng.random(shape) < 0.1)] = special
    return x


def by_loops(src, index, dim, size, minimum=False):
    """Pool each line along `dim` alone. `index` has the shape of `src`."""
    lines, numbers = (part.movedim(dim, -1) for part in (src.double(), index))
    shape = (*lines.shape[:-1], size)
    values, positions = np.zeros(shape), np.zeros(shape, np.int64)
    for at in np.ndindex(shape[:-1]):
        found = oracle.group_argmax_pool(lines[at].numpy(), numbers[at], size, minimum=minimum)
        values[at] = np.where(found[1] < 0, 0, found[0])
        positions[at] = np.where(found[1] < 0, src.size(dim), found[1])
    values, positions = (torch.from_numpy(part).movedim(-1, dim) for part in (values, positions))
    return values.to(src.dtype), positions


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64], ids=str)
def test_results_equal_plain_loops(rng, backend, dtype):
    for dim, src in enumerate(
        [tied(rng, (9, 2, 3), dtype), tied(rng, (9, 3, 2), dtype).mT.transpose(0, 1)]
    ):
        line = torch.from_numpy(rng.integers(-1, 5, 9))
        spread = line.view(9, *[1] * (2 - dim)).expand_as(src)
        for index, full in [(line, spread), (spread, spread), (torch.randint_like(spread, 5),) * 2]:
            assert_same(ours.scatter_max(src, index, dim, None, 6), by_loops(src, full, dim, 6))
            assert_same(
                ours.scatter_min(src, index, dim, None, 6), by_loops(src, full, dim, 6, True)
            )
    assert_same(ours.global_max_pool(src, line, 6), by_loops(src, spread, 1, 6)[0])
    for edges in (torch.tensor([[1, 4, 4, 8]]), torch.tensor([[0, 0, 5, 9], [2, 3, 7, 7]])):
        numbers = (torch.arange(9).view(-1, 1, 1) >= edges).sum(2).T - 1
        numbers = numbers.masked_fill(numbers == 3, -1)[..., None].expand_as(src)
        assert_same(ours.segment_max_csr(src, edges), by_loops(src, numbers, 1, 3))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.uint8], ids=str)
def test_max_and_argmax_equal_pytorchs(rng, backend, dtype):
    x = tied(rng, (5, 3, 20), dtype).transpose(0, 1)
    for dim, keepdim in [(0, False), (1, True), (-1, False)]:
        found = ours.max(x, dim, keepdim)
        assert type(found) is torch.return_types.max
        assert_same(found, torch.max(x, dim, keepdim))
        assert_same(ours.argmax(x, dim, keepdim), found.indices)
        assert_same(ours.argmax(x, None, keepdim), torch.argmax(x, None, keepdim))
    assert_same(ours.global_max_pool(x[0], None), x[0].amax(0, keepdim=True))
    assert ours.argmax(torch.tensor(3.0), 0) == 0
    with pytest.raises(IndexError):
        ours.max(torch.zeros(0, 3), 0)


def test_out_competes_and_wins_ties():
    out = torch.tensor([2.0, 1.0, -7.0])
    values, positions = ours.scatter_max(torch.tensor([2.0, 3.0]), torch.tensor([0, 1]), out=out)
    assert values is out
    assert (out.tolist(), positions.tolist()) == ([2, 3, -7], [2, 1, 2])


def test_an_empty_input_has_only_empty_groups():
    x, index = torch.zeros(0, 2, requires_grad=True), torch.zeros(0, dtype=torch.int64)
    assert ours.scatter_max(x, index, 0)[0].shape == (0, 2)
    values, positions = ours.scatter_max(x, index, 0, dim_size=1)
    assert values.tolist() == positions.tolist() == [[0, 0]]
    assert torch.autograd.grad(values.sum(), x)[0].shape == (0, 2)


def test_bad_arguments_are_named():
    x = torch.zeros(6, 2)
    for call, error, message in [
        (lambda: ours.scatter_max(x, INDEX, 0, dim_size=3), ValueError, "has the number 3"),
        (lambda: ours.scatter_max(x, INDEX), ValueError, "6 group numbers.* along `dim=1`"),
        (lambda: ours.scatter_max(x, INDEX.view(2, 3)), ValueError, "`index`.* does not expand"),
        (lambda: ours.scatter_max(x, INDEX.tolist(), 0), TypeError, "list; give a tensor"),
        (lambda: ours.scatter_max(x, INDEX.float(), 0), TypeError, "give integers"),
        (lambda: ours.scatter_max(x, INDEX, 2), IndexError, "`dim=2`"),
        (lambda: ours.scatter_max(x, INDEX, 0, out=torch.zeros(4, 3)), ValueError, "`out`"),
        (lambda: ours.segment_max_csr(x, torch.tensor([0, 7])), ValueError, "holds 7"),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("name", POOLS)
def test_gradients(rng, backend, name):
    x = torch.from_numpy(rng.standard_normal((6, 2))).requires_grad_()
    assert gradcheck(POOLS[name], x, check_batched_grad=True, check_forward_ad=True)
    assert gradgradcheck(POOLS[name], x)


def test_only_positions_are_saved_and_one_winner_has_the_gradient(backend):
    x, saved = torch.ones(6, 2, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        values = ours.global_max_pool(x, INDEX)
    assert [(t.dtype, t.shape) for t in saved] == [(torch.int64, (4, 2))]
    values.relu_().sum().backward()
    assert x.grad[:, 0].tolist() == [1, 1, 0, 1, 0, 0]


def test_the_gradient_kernel_skips_positions_out_of_range():
    grad, positions = np.ones((2, 3, 1), np.float32), np.array([[4, 3, -1], [0, 1 << 62, 4]])
    for at_end in (0, 1):
        arrays = grad, positions[..., None], np.zeros((2, 4, 1), np.float32)
        *given, result = (guards.guarded_copy(array, at_end) for array in arrays)
        scatter(*given, result, 2, "")
        assert result.ravel().tolist() == [0, 0, 0, 1, 1, 0, 0, 0]


def test_opcheck():
    x, index = torch.randn(2, 6).T.requires_grad_(), INDEX[:, None].expand(6, 2)
    positions = ours.scatter_max(x, INDEX, 0)[1]
    for operator, arguments in [
        (group_operators.group_winners, (x, index, 0, 5, False)),
        (group_operators.group_winners, (x, index.contiguous(), 0, None, True)),
        (group_operators.group_values, (x.detach(), index, 0, 5)),
        (group_operators.segment_winners, (x, EDGES)),
        (group_operators.axis_winners, (x, 1)),
        (
            group_operators.winners_backward,
            (torch.randn(4, 2, requires_grad=True), positions, 0, 6),
        ),
    ]:
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


def test_the_functions_compile_into_one_graph():
    def everything(x):
        return sum(pool(x).square().sum() for pool in POOLS.values()) + ours.argmax(x)

    x = torch.randn(6, 2, requires_grad=True)
    compiled = torch.compile(everything, backend="aot_eager", fullgraph=True, dynamic=True)
    results = compiled(x), everything(x)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(result, x) for result in results))


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_graph_break_does_not_lead_the_compiler_into_the_kernels():
    graphs = []
    pool = torch.compile(POOLS["scatter_min"], backend=lambda g, _: graphs.append(g) or g.forward)
    x = torch.randn(6, 2)
    assert_same(pool(x), POOLS["scatter_min"](x))
    assert not any("numpy" in graph.code for graph in graphs)


def test_transforms_and_other_devices_use_pytorchs_operators():
    batch = torch.randn(3, 6, 2)
    for name in ("scatter_max", "segment_max_csr", "global_max_pool", "max"):
        assert_same(torch.vmap(POOLS[name])(batch), torch.stack([*map(POOLS[name], batch)]))
    assert ours.global_max_pool(batch.to("meta"), INDEX.to("meta"), 7).shape == (3, 7, 2)


def test_the_examples_run():
    failed, attempted = doctest.testmod(groups)
    assert attempted > failed == 0


def test_graphsage_trains_with_the_same_losses_both_ways(monkeypatch):
    monkeypatch.setattr("sys.argv", ["graphsage.py", "100"])
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "graphsage.py"))
    assert example["ours"] == pytest.approx(example["theirs"])
    assert example["ours"][-1] < 0.9 * example["ours"][0]
