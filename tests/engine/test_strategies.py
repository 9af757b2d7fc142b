"""Every strategy in the registry, forced, against the oracle and between guard pages."""

import itertools

import awkward
import numpy as np
import pytest
from guards import check_between_guards

import maxpool
from maxpool.engine import caches
from maxpool.engine.cpu import choice, strategies, strategy
from maxpool.engine.cpu.kernel.across import finish
from maxpool.engine.cpu.kernel.lines import InputRows
from maxpool.engine.cpu.kernel.windows import inner_window, row_groups, runs
from maxpool.engine.explain import explain
from maxpool.engine.llvm import targets

CELL_WIDTHS = [["uint8", "int8"], ["int16", "float16"], ["float32", "uint32"], ["float64", "int64"]]
TILE_BYTES = 256  # so that small arrays have several tiles

# Shapes whose 0 is the length that varies. Each strategy is given those that it can do.
PROBLEMS = [
    ((5, 0), {"window": 2}),
    ((7, 0), {"window": 3, "stride": 1, "padding": 1}),
    ((2, 9, 0), {"window": (4, 5), "stride": 1, "padding": [(2, 1), (0, 3)]}),
    ((6, 0, 3), {"window": (2, 3), "stride": 2, "axes": (0, 1)}),
    ((27, 0), {"window": (13, 1), "stride": (3, 1)}),
    ((31, 0), {"window": (14, 1), "stride": (2, 1), "dilation": (3, 1), "padding": (9, 0)}),
    ((5, 0), {"window": (2, 11), "stride": (2, 6), "ceil_mode": True}),
    ((3, 0), {"window": (2, 515), "stride": 1, "padding": (0, 257)}),
    ((2, 0), {"window": (2, 37), "stride": 1, "dilation": (1, 2), "padding": (0, 30)}),
    ((2, 0, 4), {"window": (2, 70), "stride": (1, 5), "padding": (0, 34), "axes": (0, 1)}),
    ((0, 4, 4), {"window": (2, 2)}),
    ((0, 5), {"window": (3,), "stride": 2, "padding": 1}),
    ((0, 2, 3), {"window": (2, 2), "stride": (1, 2), "ceil_mode": True}),
    ((2, 0), {"edges": None, "axis": 1}),
]


@pytest.fixture
def chosen(monkeypatch):
    """The strategies of the kernels that are prepared from now on, with small tiles."""
    seen, choose = [], choice.choose

    def spy(*arguments):
        spec = choose(*arguments)
        seen.extend([type(spec.vertical), type(spec.horizontal)])
        return spec

    monkeypatch.setenv("MAXPOOL_BACKEND", "native")
    monkeypatch.setattr(choice, "choose", spy)
    monkeypatch.setattr(strategy, "_STAGED_TILE_BYTES", TILE_BYTES)
    monkeypatch.setattr(strategy, "_UNSTAGED_TILE_BYTES", TILE_BYTES)
    caches.PREPARED.clear()
    yield seen
    caches.PREPARED.clear()


class Refused(Exception):
    """The forced strategy cannot do the problem."""


def force(monkeypatch, forced, vector_bytes):
    """LLVM splits vectors that are wider than the host's, so each width runs anywhere."""
    choose, target = choice.choose, targets.runnable(None)._replace(vector_bytes=vector_bytes)

    others = [one for one in strategies.REGISTRY if issubclass(one, strategy.Horizontal)]
    others.append(strategies.Staged)

    def only(*arguments):
        spec = choose(*arguments)
        if forced not in (type(spec.vertical), type(spec.horizontal)):
            raise Refused
        return spec

    monkeypatch.setattr(targets, "runnable", lambda _: target)
    monkeypatch.setattr(strategies, "REGISTRY", [forced, *others, strategies.Direct])
    monkeypatch.setattr(forced, "pays", lambda *_: True)
    monkeypatch.setattr(choice, "choose", only)


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize("dtypes", CELL_WIDTHS, ids=lambda dtypes: dtypes[0])
@pytest.mark.parametrize("forced", strategies.REGISTRY, ids=lambda one: one.__name__)
def test_around_every_vector_and_tile_boundary(
    rng, monkeypatch, chosen, forced, dtypes, vector_bytes
):
    force(monkeypatch, forced, vector_bytes)
    dtype = np.dtype(awkward.one_of(rng, dtypes))
    lanes, tile = vector_bytes // dtype.itemsize, TILE_BYTES // dtype.itemsize
    edges = sorted({2 * lanes, 4 * lanes, max(2 * tile, 8 * lanes), 700})
    lengths = [edge + step for edge, step in itertools.product(edges, (-1, 0, 1, 2))]
    for number in rng.permutation(len(PROBLEMS)):
        shape, options = PROBLEMS[number]
        minimum, compact = rng.random(2) < 0.3
        done = 0
        for length in reversed(lengths):
            sizes = [size or length for size in shape]
            few = rng.choice(awkward.special_values(dtype), 3)  # so that most windows hold ties
            x = awkward.cells(rng, sizes, dtype) if length % 2 else rng.choice(few, sizes)
            if "edges" in options:
                options = options | {"edges": awkward.edges(rng, length)}
            try:
                check_between_guards(x, [1, 1], True, compact, **options, minimum=minimum)
            except Refused:
                break
            done += 1
        if done >= len(lengths) // 2:
            return
    pytest.fail(f"{forced.__name__} can do none of the problems; add one that it can")


def test_a_new_strategy_needs_only_its_entry(rng, monkeypatch, chosen):
    class Backwards(strategy.Vertical):
        """Output rows from the last to the first."""

        @classmethod
        def offer(cls, spec, layout):
            return spec._replace(vertical=cls()) if spec.across.halving else None

        def fold(self, kernel, tile, first, stop):
            with (
                runs(kernel, first, stop) as run,
                row_groups(kernel, run.outer) as outer,
                kernel.k.do_range(0, run.stop - run.start) as done,
            ):
                row = run.stop - 1 - done
                line = InputRows(kernel, inner_window(kernel, row).rows(outer), tile.origin)
                finish(kernel, tile, line, run.base + row)

    monkeypatch.setattr(strategies, "REGISTRY", [Backwards, *strategies.REGISTRY])
    check_between_guards(awkward.cells(rng, (30, 200), "float32"), [1, 2], window=2)
    assert chosen[::2] == [Backwards] * 4


@pytest.mark.parametrize("axes", [0, 1])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (5, 1), (2, 3), (7, 7)])
def test_long_windows_get_a_strategy_of_constant_time(chosen, axes, stride, dilation):
    x = np.zeros((40_000, 40) if axes == 0 else (2, 40_000), np.float32)
    maxpool.max_pool(x, 5000, stride, dilation=dilation, axes=axes)
    assert {"Sliding", "Scanning"} & {one.__name__ for one in chosen}


def test_explain_says_what_was_chosen_and_why(capsys):
    explain(np.zeros((600, 600), np.float32), 31, stride=1)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[0] == "360,000 cells: compiled at once"
    for verdict in ("Shifting: cannot do it", "Quadrupling: chosen Pool", "Sliding: chosen Fold"):
        assert any(line.startswith(verdict) for line in lines)
