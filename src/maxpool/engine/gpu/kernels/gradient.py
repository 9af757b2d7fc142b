"""The GPU kernel for the backward pass of max pooling.

Each thread owns a few input cells, and sums the gradients of the windows whose maximum was one of
those cells. No atomic additions are needed, so the sums are the same on every run.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from itertools import product
from math import gcd, prod
from typing import NamedTuple

from ....geometry import AnyAxis, Axis, ceil_div
from ...llvm.vector import Number, Type, Value, Variable, maximum, minimum, select
from ..dims import INPUT, POSITIONS, VALUES, Dim, Pass, with_aligned_rows
from ..spec import Kernel
from .memory import Shifts, Tile, safe_shifts
from .thread import Thread

_MOST_CELLS = 64  # the most input cells that one thread handles
_MOST_PAIRS = 400  # the most (cell, window) pairs that are unrolled in one thread's code
_MOST_WINDOWS = 96  # the most windows whose gradients and positions one thread loads
# Each GPU thread is given more input cells until it writes this many bytes of gradient.
_ENOUGH_BYTES = 64


class Side(NamedTuple):
    """How a GPU thread finds the pooling windows that cover its input cells, along one axis.

    There are three ways. The windows lie at offsets known at compile time (`_fixed`), or a few are
    computed at run time (`_found`), or a loop visits them (`_looped`).
    """

    tile: int  # how many input cells a thread handles along this dim
    safe_cells: int
    dilation: int
    adaptive: bool
    # This describes the pooling windows as seen from a thread's first input cell. It is None unless
    # the windows lie at the same offsets for every thread.
    fixed: Axis | None = None
    # A saved argmax may be a flat offset within its window. This is how much that offset grows from
    # one window element to the next along this axis. It is used only if `fixed` is set.
    weight: int = 0
    safe_windows: int = 1
    # The most windows that overlap one thread's cells, or 0 if a run-time loop visits them.
    windows: int = 0

    @property
    def pairs(self) -> int:
        if self.fixed:
            return self.tile // self.fixed.stride * self.fixed.window
        return self.tile * max(self.windows, 1)


def offer(step: Pass, alignments: Sequence[int]) -> Kernel:
    step = with_aligned_rows(step)
    lanes = [step.lanes(array, alignment) for array, alignment in enumerate(alignments)]
    cell_bytes, sides = step.cell_bytes(INPUT), list[Side]()
    wide = ceil_div(cell_bytes, 4)

    def fit(chosen: Sequence[Side]) -> bool:
        return (
            prod(side.tile for side in chosen) * wide <= _MOST_CELLS
            and prod(side.pairs for side in chosen) * wide <= _MOST_PAIRS
            and prod(max(side.windows, 1) for side in chosen) * wide <= _MOST_WINDOWS
        )

    for dim in reversed(step.dims):
        tile = 1 if sides else max(lanes[INPUT], 1)
        whole_steps = dim.axis.stride if sides else tile
        options = _fixed(step, dim, whole_steps), _found(dim, tile), _looped(dim, tile)
        sides.insert(0, next(side for side in options if side and fit([side, *sides])))
    for at, dim in reversed(list(enumerate(step.dims[:-1]))):
        while prod(side.tile for side in sides) * cell_bytes < _ENOUGH_BYTES:
            side = sides[at]
            same = partial(_fixed, step) if side.fixed else _found if side.windows else _looped
            taller = same(dim, side.tile * 2) if side.tile * 2 <= dim.axis.size else None
            if taller is None or not fit([*sides[:at], taller, *sides[at + 1 :]]):
                break
            sides[at] = taller
    row = sides[-1]
    for array in (VALUES, POSITIONS):
        run = row.tile // row.fixed.stride if row.fixed else 1
        lanes[array] = lanes[array] and gcd(lanes[array], run)
    return Kernel.of(step, write, sides, lanes, backward=True)


def _looped(dim: Dim, tile: int) -> Side:
    a: AnyAxis = dim.axis
    safe = safe_shifts(a.size, tile, ceil_div(a.size, tile), tile)
    return Side(tile, safe, a.dilation, not isinstance(a, Axis))


def _found(dim: Dim, tile: int) -> Side | None:
    if not isinstance(a := dim.axis, Axis):
        return None
    phases = gcd(tile, a.stride)
    latest = a.stride - phases + (a.before - a.span) % phases
    windows = (latest + a.span + tile - 1) // a.stride
    return _looped(dim, tile)._replace(safe_windows=0, windows=windows)


def _fixed(step: Pass, dim: Dim, tile: int) -> Side | None:
    if not isinstance(a := dim.axis, Axis) or tile % a.stride:
        return None
    first, stop = (a.before - a.span) // a.stride + 1, (tile - 1 + a.before) // a.stride + 1
    own = tile // a.stride
    safe = safe_shifts(a.length, own, ceil_div(a.size, tile), stop, stop - own)
    return _looped(dim, tile)._replace(
        fixed=a._replace(size=tile, length=own), weight=0 if step.indexed else dim.weight,
        safe_windows=safe, windows=min(stop - first, tile * a.window),
    )  # fmt: skip


class _Pair(NamedTuple):
    """An input cell and a pooling window that may cover it, along one axis."""

    window: int  # the window's index, counted from the thread's first window
    cell: int
    # This is this axis's share of the cell's flat position. The cell was the window's maximum if
    # the shares of all axes add up to the argmax position that the forward pass saved.
    named: Number


def write(thread: Thread) -> None:
    spec, k = thread.spec, thread.k
    sides: Sequence[Side] = spec.sides
    corner = [place * side.tile for place, side in zip(thread.place, sides, strict=True)]
    zero = k.constant(Type("f", max(spec.cells.bits, 32)), 0)
    cells = list(product(*(range(side.tile) for side in sides)))
    held = {cell: Variable(zero) for cell in cells if not all(side.windows for side in sides)}
    with ExitStack() as loops:
        firsts, pairs = zip(*(_over(thread, *each, loops) for each in enumerate(corner)))  # noqa: B905
        safe = [side.safe_windows for side in sides]
        gradients, positions = (Tile(thread.array(a), firsts, safe) for a in (VALUES, POSITIONS))
        nothing = k.constant(Type("u", spec.cells.bits), 0)
        sums: dict[Shifts, Value] = {cell: variable.get() for cell, variable in held.items()}
        shares: dict[Shifts, tuple[Value, Value]] = {}
        for window, cell, named in sorted(
            (tuple(zip(*pair, strict=True)) for pair in product(*pairs)), key=lambda p: p[0]
        ):
            if window not in shares:
                share = _widened(gradients.read(window, nothing), spec.cells.kind)
                shares[window] = share, positions.read(window).to(thread.type)
            share, position = shares[window]
            # The cell was the window's maximum if the per-axis terms in `named` add up to the saved
            # argmax `position`. Moving all but the last term to the left side lets the compiler
            # reuse both sides of the comparison for other cells and windows.
            if isinstance(named[-1], Value) and not spec.indexed:
                won = (position - sum(named[:-1])).equals(named[-1])
            else:
                won = position.equals(sum(named))
            total = sums[cell] + share if cell in sums else share
            sums[cell] = select(won, total, sums.get(cell, zero))
        for cell, variable in held.items():
            variable.set(sums[cell])
    totals = {cell: held[cell].get() if held else sums.get(cell, zero) for cell in cells}
    result = Tile(thread.array(INPUT), corner, [side.safe_cells for side in sides])
    result.write(totals, partial(_narrowed, spec.cells.kind) if spec.cells.bits == 16 else None)


def _over(thread: Thread, at: int, corner: Value, loops: ExitStack) -> tuple[Value, list[_Pair]]:
    """Return the first pooling window that covers a thread's input cells along axis `at`.

    Also return the (window, cell) pairs that the thread has to test. If the windows need a run-time
    loop, that loop is opened on `loops`.
    """
    spec, side, dim = thread.spec, thread.spec.sides[at], thread.dims[at]
    cells = range(side.tile)
    indices = [(corner + cell) * dim.weight if spec.weighted[at] else 0 for cell in cells]
    if a := side.fixed:
        pairs = []
        for cell, tap in product(cells, range(a.window)):
            window, between = divmod(cell + a.before - tap * a.dilation, a.stride)
            named = indices[cell] if spec.indexed else tap * side.weight
            pairs += [_Pair(window, cell, named)] * (not between)
        return thread.place[at] * a.length, pairs
    if side.adaptive:
        first = thread.divided(corner * dim.length, at)
        stop = thread.divided((corner + side.tile) * dim.length + dim.size - 1, at)
    else:
        last_tap = (dim.window - 1) * side.dilation
        first = thread.divided(maximum(corner + dim.before - last_tap + dim.stride - 1, 0), at)
        stop = thread.divided(corner + dim.before + side.tile - 1, at) + 1
    if not side.windows:
        first = loops.enter_context(thread.k.range(first, minimum(stop, dim.length)))

    def named_by_tap(window: int, cell: int) -> Value:
        into = corner + dim.before - (first + window) * dim.stride + cell
        is_tap = into.compare("ule", last_tap) & (into % side.dilation).equals(0)
        # For a cell outside the window, return a value so negative that the sum over up to three
        # axes can never equal a saved argmax position.
        return select(is_tap, into // side.dilation * dim.weight, -1 << thread.type.bits - 2)

    return first, [
        _Pair(window, cell, indices[cell] if spec.indexed else named_by_tap(window, cell))
        for window, cell in product(range(max(side.windows, 1)), cells)
    ]


def _widened(raw: Value, kind: str) -> Value:
    """Reinterpret raw bits as floats of at least 32 bits.

    PyTorch too sums 16-bit gradients as float32 on a GPU.
    """
    if kind == "bf":
        return (raw.to(Type("u", 32)) << 16).view(Type("f", 32))
    return raw.view(raw.type.of("f")).to(Type("f", max(raw.type.bits, 32)))


def _narrowed(kind: str, sums: Value) -> Value:
    narrow, bits = (
        f"<{sums.type.lanes} x {'bfloat' if kind == 'bf' else 'half'}>",
        sums.type.of("u", 16),
    )
    rounded = sums.k.emit(bits, f"fptrunc {sums} to {narrow}")
    return sums.k.emit(bits, f"bitcast {narrow} {rounded.name} to {bits}")
