"""Loads and stores. Each declares its alignment: a misaligned one ends the CUDA context."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import cache
from typing import NamedTuple

from ...llvm.vector import INT, Number, Type, Value, select

WORD = Type("u", 32)
_GLOBAL = "ptr addrspace(1)"

Shifts = tuple[int, ...]  # along each dim, from a tile's corner


class Array(NamedTuple):
    """Offsets count cells, and are multiples of `lanes`."""

    address: Value
    bits: int
    lanes: int
    strides: Sequence[Number] = ()
    extents: Sequence[Value] = ()

    @property
    def _words(self) -> Type:
        """What one access moves. A register holds 32 bits, so narrower cells travel packed."""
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
        """The words of one vector. Nothing writes to an array while a kernel reads it."""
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
    """The cells of an array at constant shifts from a corner, which is the start of a vector.

    Along each dim, shifts from 0 up to `safe` are inside the array for every thread, and the
    others are tested. Nothing outside it is touched.
    """

    def __init__(self, array: Array, corner: Sequence[Value], safe: Sequence[int]) -> None:
        self._array, self._corner, self._safe = array, corner, safe
        self._origin = sum(at * stride for at, stride in zip(corner, array.strides, strict=True))
        self._locate, self._words = cache(self._located), cache(self._loaded)
        self._padded_words = cache(self._padded)

    def _located(self, shifts: Shifts) -> tuple[Value, int, Value | None]:
        """A cell's offset, as run-time and constant parts, and its bounds test if one is needed."""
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
        # No branch, so that all of a thread's loads are in flight at once.
        return self._array.load(select(inside, offset + further, 0))

    def _padded(self, shifts: Shifts, padding: Value | None) -> list[Value]:
        words, inside = self._words(shifts), self._locate(shifts)[2]
        if inside is None or padding is None:
            return words
        filled = self._array.filled_word(padding)
        return [select(inside, word, filled) for word in words]

    def read(self, shifts: Shifts, padding: Value | None = None) -> Value:
        """One cell. Outside the array it is `padding`, or arbitrary if there is none."""
        lane = shifts[-1] % self._array.lanes
        words = self._padded_words((*shifts[:-1], shifts[-1] - lane), padding)
        return self._array.cell(words, lane)

    def write(
        self, cells: Mapping[Shifts, Value], convert: Callable[[Value], Value] | None = None
    ) -> None:
        """`convert` turns a vector of these cells into the array's type."""
        lanes = self._array.lanes
        for *row, first in (shifts for shifts in cells if shifts[-1] % lanes == 0):
            vector = vector_of([cells[(*row, first + lane)] for lane in range(lanes)])
            offset, further, inside = self._locate((*row, first))
            with nullcontext() if inside is None else offset.k.when(inside):
                self._array.store(convert(vector) if convert else vector, offset, further)


def safe_shifts(extent: int, step: int, tiles: int, needed: int, usual_excess: int = 0) -> int:
    """A `Tile`'s `safe`, for tiles that are `step` apart and use the shifts below `needed`.

    It is exact if the last tile overhangs by at most `usual_excess`. Otherwise every shift but 0
    is tested, so that all such sizes share one kernel.
    """
    left = extent - (tiles - 1) * step
    return min(left, needed) if needed - left <= usual_excess else int(left > 0)
