"""Emit GPU loads and stores. Alignment matters: a misaligned access kills the CUDA context."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import cache
from typing import NamedTuple

from ...llvm.vector import INT, Number, Type, Value, select

WORD = Type("u", 32)
_GLOBAL = "ptr addrspace(1)"

Shifts = tuple[int, ...]  # a cell's distance from a tile's corner along each dim


class Array(NamedTuple):
    """An array in GPU memory. Offsets into it count cells, and must be multiples of `lanes`."""

    address: Value
    bits: int
    lanes: int
    strides: Sequence[Number] = ()
    extents: Sequence[Value] = ()

    @property
    def _words(self) -> Type:
        """Return the type that one access moves. Cells under 32 bits are packed into words."""
        total = self.bits * self.lanes
        word = max(self.bits, min(total, WORD.bits))
        return Type("u", word, total // word if total > word else 0)

    def _operand(self, offset: Value, further: int) -> str:
        k, size = offset.k, self.bits // 8
        start = k.emit(INT, f"inttoptr {self.address} to {_GLOBAL}").name
        for step in (offset.to(INT) * size, k.value(further * size)):
            start = k.emit(INT, f"getelementptr i8, {_GLOBAL} {start}, {step}").name
        return f"{_GLOBAL} {start}, align {size * self.lanes}"

    def load(self, offset: Value, further: int = 0) -> list[Value]:
        """Emit one vector load, and return its machine words.

        The load is marked invariant, so the array must not change while the kernel runs.
        """
        kind = self._words
        text = f"load {kind}, {self._operand(offset, further)}, !invariant.load !{{}}"
        loaded = offset.k.emit(kind, text)
        return [loaded.lane(n) for n in range(kind.lanes)] or [loaded]

    def cell(self, words: Sequence[Value], lane: int) -> Value:
        number, shift = divmod(lane * self.bits, self._words.bits)
        return (words[number] >> shift if shift else words[number]).to(Type("u", self.bits))

    def filled_word(self, cell: Value) -> Value:
        kind = self._words.times(0)
        ones = sum(1 << shift for shift in range(0, kind.bits, self.bits))
        return cell.view(cell.type.of("u")).to(kind) * ones

    def store(self, vector: Value, offset: Value, further: int = 0) -> None:
        offset.k.do(f"store {vector.view(self._words)}, {self._operand(offset, further)}")


def vector_of(cells: Sequence[Value]) -> Value:
    k, kind = cells[0].k, cells[0].type.times(len(cells))
    vector = Value(k, kind, "poison")
    for lane, cell in enumerate(cells):
        vector = k.emit(kind, f"insertelement {vector}, {cell}, i32 {lane}")
    return vector


class Tile:
    """Emits loads and stores for the small block of an array that one GPU thread handles.

    A cell is addressed by its shifts: its constant offsets from the block's aligned `corner`. Along
    axis `i`, shifts from 0 to below `safe[i]` are inside the array for every thread. Other shifts
    get a bounds check, so no memory outside the array is touched.
    """

    def __init__(self, array: Array, corner: Sequence[Value], safe: Sequence[int]) -> None:
        self._array, self._corner, self._safe = array, corner, safe
        self._origin = sum(at * stride for at, stride in zip(corner, array.strides, strict=True))
        self._locate, self._words = cache(self._located), cache(self._loaded)
        self._padded_words = cache(self._padded)

    def _located(self, shifts: Shifts) -> tuple[Value, int, Value | None]:
        """Return the address of the cell at `shifts` from the corner, and its bounds check.

        The address is an element offset in two parts: a run-time value and a constant. The check is
        None if the cell is always inside the array.
        """
        if not shifts:
            assert isinstance(self._origin, Value)
            return self._origin, 0, None
        (offset, _, inside), at, shift = self._locate(shifts[:-1]), len(shifts) - 1, shifts[-1]
        if not 0 <= shift < self._safe[at]:
            here = (self._corner[at] + shift).compare("ult", self._array.extents[at])
            inside = here if inside is None else inside & here
        step = self._array.strides[at] * shift if shift else 0
        return (offset, step, inside) if isinstance(step, int) else (offset + step, 0, inside)

    def _loaded(self, shifts: Shifts) -> list[Value]:
        offset, further, inside = self._locate(shifts)
        if inside is None:
            return self._array.load(offset, further)
        # If the address is out of bounds, load the array's first cell instead. A branch around the
        # load would keep a thread's loads from being in flight together.
        return self._array.load(select(inside, offset + further, 0))

    def _padded(self, shifts: Shifts, padding: Value | None) -> list[Value]:
        words, inside = self._words(shifts), self._locate(shifts)[2]
        if inside is None or padding is None:
            return words
        filled = self._array.filled_word(padding)
        return [select(inside, word, filled) for word in words]

    def read(self, shifts: Shifts, padding: Value | None = None) -> Value:
        """Read one cell. A cell outside the array gives `padding`, or any value if that is None."""
        lane = shifts[-1] % self._array.lanes
        words = self._padded_words((*shifts[:-1], shifts[-1] - lane), padding)
        return self._array.cell(words, lane)

    def write(
        self, cells: Mapping[Shifts, Value], convert: Callable[[Value], Value] | None = None
    ) -> None:
        """Store those `cells` that lie inside the array, after `convert` changes their type."""
        lanes = self._array.lanes
        for *row, first in (shifts for shifts in cells if shifts[-1] % lanes == 0):
            vector = vector_of([cells[(*row, first + lane)] for lane in range(lanes)])
            offset, further, inside = self._locate((*row, first))
            with nullcontext() if inside is None else offset.k.when(inside):
                self._array.store(convert(vector) if convert else vector, offset, further)


def safe_shifts(extent: int, step: int, tiles: int, needed: int, usual_excess: int = 0) -> int:
    """Return how many cells along one axis every GPU thread may access without a bounds check.

    The axis has `extent` cells. There are `tiles` threads along it, which start `step` cells apart
    and access `needed` cells each. If the last thread overruns the axis by at most `usual_excess`,
    the result is the number of its cells that are in bounds. Otherwise the result is at most 1, so
    that all such array sizes share one compiled kernel.
    """
    left = extent - (tiles - 1) * step
    return min(left, needed) if needed - left <= usual_excess else int(left > 0)
