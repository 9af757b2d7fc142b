"""Emit the comparisons that choose a maximum or minimum, for every dtype and every kernel.

A `Best` is a vector of candidate values. If argmax positions are wanted, each value carries its
index, and the smaller index wins a tie. So candidates may be merged in any order and any number of
times. Padding and skipped cells hold the worst value (the lowest, for maxima) and an index above
every real one. For minima the same rules hold with each comparison reversed.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from .cell_type import CellType
from .llvm.targets import Traits
from .llvm.vector import INT, Builder, Number, Type, Value, Variable, maximum, minimum, select

_FRACTION_BITS = {("f", 16): 10, ("bf", 16): 7, ("f", 32): 23, ("f", 64): 52}
_EXTRA_EXPONENT = 0x7000_0000  # the bits of a float32's exponent that a float16 lacks


class Best(NamedTuple):
    value: Value
    index: Value | None = None  # type: ignore[assignment]  # hides tuple.index

    @property
    def lanes(self) -> int:
        return self.value.type.lanes

    def shuffle(self, picks: Sequence[int | None], second: Best | None = None) -> Best:
        others = second or (None, None)
        parts = zip(self, others, strict=True)
        return Best._make(a if a is None else a.shuffle(picks, b) for a, b in parts)


class Held:
    """Mutable kernel variables that hold a running maximum and its index across a loop."""

    def __init__(self, initial: Best) -> None:
        self._parts = [Variable(part) for part in initial if part is not None]

    def get(self) -> Best:
        return Best(*(part.get() for part in self._parts))

    def set(self, best: Best) -> None:
        for variable, part in zip(self._parts, best, strict=False):
            assert part is not None
            variable.set(part)


class Order:
    """Emits the comparisons that choose a maximum or minimum.

    This base class handles plain integers. Subclasses override what differs for other dtypes.
    """

    def __init__(self, k: Builder, cells: CellType, traits: Traits, nodata: Value) -> None:
        self.k, self.cells, self.traits = k, cells, traits
        self.stored = Type("u" if cells.kind == "u" else "i", cells.bits)
        self.index = Type("i", cells.index_bits) if cells.index_bits else None
        self.nodata = nodata.to(self.stored)
        top = (1 << cells.bits - (cells.kind != "u")) - 1
        bottom = 0 if cells.kind == "u" else -top - 1
        self.worst_integer = (1 if cells.boolean else top) if cells.minimum else bottom
        self.worst_bits = self.worst_integer

    def encode(self, raw: Value) -> Value:
        """Convert cells from their stored form to the form in which they are compared."""
        bits = self.cells.lane_bits
        return raw if bits == raw.type.bits else raw.to(raw.type.of("i", bits))

    def decode(self, value: Value) -> Value:
        return value.to(self.stored.times(value.type.lanes))

    def worst(self, lanes: int) -> Value:
        return self.encode(self.k.constant(self.stored.times(lanes), self.worst_bits))

    def skipped(self, raw: Value) -> Value:
        return raw.equals(self.nodata)

    def beats(self, a: Value, b: Value) -> Value:
        return a < b if self.cells.minimum else a > b

    def extreme(self, values: Sequence[Value]) -> Value:
        return minimum(*values) if self.cells.minimum else maximum(*values)

    def nothing(self, lanes: int) -> Best:
        """Return a running maximum's starting value: a vector that loses to every input cell."""
        if self.index is None:
            return Best(self.worst(lanes))
        return Best(
            self.worst(lanes), self.k.constant(self.index.times(lanes), self.cells.no_index)
        )

    def read(self, address: Value, lanes: int, position: Number) -> Best:
        """Load a vector of candidates from `address`, all with the index `position`."""
        return self.candidates(address.load(self.stored.times(lanes)), position)

    def candidates(self, raw: Value, position: Number, hidden: Value | None = None) -> Best:
        """Turn a loaded vector of cells into comparable (value, index) candidates for the maximum.

        Nodata cells, and lanes in which the mask `hidden` is set, are made to lose every
        comparison. `position` is one index for all lanes, or a vector of indices.
        """
        lanes = raw.type.lanes
        if self.cells.swapped:
            raw = self.k.intrinsic(f"llvm.bswap.v{lanes}i{raw.type.bits}", raw.type, raw)
        index = None if self.index is None else self.k.value(position)
        if self.index is not None and index is not None and not index.type.lanes:
            index = index.to(self.index).splat(lanes) if lanes else index.to(self.index)
        best = self._paired(raw, index)
        if self.cells.skips:
            hidden = self.skipped(raw) if hidden is None else hidden | self.skipped(raw)
        return best if hidden is None else self.without(best, hidden)

    def without(self, best: Best, hidden: Value) -> Best:
        """Return `best` with its `hidden` lanes replaced by candidates that always lose."""
        return _choose(hidden, self.nothing(best.lanes), best)

    def _paired(self, raw: Value, index: Value | None) -> Best:
        return Best(self.encode(raw), index)

    def further(self, best: Best, steps: Value) -> Best:
        """Return the candidate maxima `best` with their argmax indices increased by `steps`."""
        assert best.index is not None
        return Best(best.value, best.index + steps)

    def separated(self, best: Best) -> Best:
        """Return the candidate maxima `best` with their values and indices in two separate vectors.

        Only a subclass that packs each value and its index into one integer has anything to do.
        """
        return best

    def merge(self, candidates: Sequence[Best], in_order: bool = False) -> Best:
        """Return the winner in each lane.

        `in_order` promises that indices increase from one candidate to the next, which makes ties
        cheaper.
        """
        if self.index is None:
            values = [candidate.value for candidate in candidates]
            return Best(self.extreme(values) if len(values) > 1 else values[0])
        if len(candidates) == 1:
            return candidates[0]
        half = len(candidates) // 2
        a, b = self.merge(candidates[:half], in_order), self.merge(candidates[half:], in_order)
        assert a.index is not None and b.index is not None
        rising = in_order and not self.cells.has_gaps
        # x86 cannot compare unsigned vectors, but it can take their maximum or minimum.
        if rising and a.value.type.kind == "u":
            value = self.extreme([a.value, b.value])
            return Best(value, select(value.equals(a.value), a.index, b.index))
        wins = self.beats(b.value, a.value)
        if not rising:
            wins = wins | ((b.index < a.index) & ~self.beats(a.value, b.value))
        return _choose(wins, b, a)

    def replaces(self, held: Best, later: Best) -> Value:
        """Return a mask of the lanes in which `later` beats the running maximum `held`.

        `later` must come after every cell in `held`, so it loses ties. If no indices are tracked,
        the `Order` must come from `order_for(..., exact_bits=True)`.
        """
        if held.index is None:
            return Order.beats(self, later.value, held.value)
        return self.beats(later.value, held.value) | (held.index >= self.cells.no_index)

    def updated(self, held: Best, later: Best) -> Best:
        """Return the running maximum `held`, updated with `later`.

        `later` must have a higher index than any real cell in `held`, so it loses ties.
        """
        if held.index is None:
            return self.merge([held, later])
        return _choose(self.replaces(held, later), later, held)

    def result(self, best: Best, index: Value | None, interim_bits: int = 0) -> Best:
        """Convert the maxima `best` and their argmax positions to the types of the output arrays.

        `index` is `best.index` converted to a flat index or to an offset within the window. A
        window without valid cells gets the index -1 or the offset 0, and the nodata value if there
        is one.

        `interim_bits` is set if the positions go to a temporary array for another pooling pass.
        They are then that many bits wide, and an empty window gets -1 even if they are offsets.
        """
        value = self.decode(best.value)
        if best.index is None or index is None:
            if self.cells.skips:
                bits = self.stored.times(best.lanes)
                empty = best.value.view(bits).equals(self.worst(best.lanes).view(bits))
                value = select(empty, value.like(self.nodata), value)
            return Best(value)
        offset_bits = 0 if interim_bits else self.cells.offset_bits
        stored = Type("i", interim_bits or offset_bits or INT.bits, best.lanes)
        if self.cells.has_gaps:
            empty = best.index >= self.cells.no_index
            index = select(empty, 0 if offset_bits else -1, index)
            value = select(empty, value.like(self.nodata), value) if self.cells.skips else value
        return Best(value, index.to(stored))


class _PackedIntegers(Order):
    """Compares narrow integers that are packed with their index into one int32.

    The value is in the high bits, and the inverted index in the low bits. One integer maximum then
    finds both, and the lower index wins a tie. Only padding and skipped cells are negative.
    """

    def __init__(self, k: Builder, cells: CellType, traits: Traits, nodata: Value) -> None:
        super().__init__(k, cells, traits, nodata)
        self._shift = 31 - cells.bits
        # XOR with this mask turns a cell into an unsigned integer, such that the largest integer
        # stands for the maximum, or for the minimum if that is wanted. It flips the sign bit of
        # signed types, and for minima then flips every bit.
        self._flips = (cells.kind == "i") << cells.bits - 1 ^ (
            (1 << cells.bits) - 1
        ) * cells.minimum

    def nothing(self, lanes: int) -> Best:
        return Best(self.k.constant(Type("i", 32, lanes), -1))

    def _paired(self, raw: Value, index: Value | None) -> Best:
        assert index is not None
        ranked = raw.view(raw.type.of("u")).to(index.type) ^ self._flips
        return Best((ranked << self._shift) + ((1 << self._shift) - 1 - index))

    def further(self, best: Best, steps: Value) -> Best:
        return Best(best.value - steps)

    def separated(self, best: Best) -> Best:
        key = best.value
        found = Best(key >> self._shift ^ self._flips, ~key & (1 << self._shift) - 1)
        return (
            _choose(key < 0, super().nothing(best.lanes), found) if self.cells.has_gaps else found
        )

    def merge(self, candidates: Sequence[Best], in_order: bool = False) -> Best:
        return Best(maximum(*(candidate.value for candidate in candidates)))


class _GappedIntegers(Order):
    """Compares integers that have a nodata value, when no argmax positions are wanted.

    Nodata cells must lose to all others. So for maxima they are replaced by the dtype's lowest
    value, and every value below nodata is temporarily raised by one to keep that lowest value free.
    For minima the highest value is used, and the values above nodata are lowered.
    """

    def encode(self, raw: Value) -> Value:
        if self.cells.minimum:
            return raw + (raw > self.nodata).to(raw.type)
        return raw - (raw < self.nodata).to(raw.type)

    def decode(self, value: Value) -> Value:
        if self.cells.minimum:
            return value - (value >= self.nodata).to(value.type)
        return value + (value <= self.nodata).to(value.type)

    def worst(self, lanes: int) -> Value:
        return self.k.constant(self.stored.times(lanes), self.worst_integer)


class _Floats(Order):
    """float32 and float64, compared by the processor. NaN wins unless it is skipped."""

    def __init__(self, k: Builder, cells: CellType, traits: Traits, nodata: Value) -> None:
        super().__init__(k, cells, traits, nodata)
        self.magnitude = (1 << cells.bits - 1) - 1
        self.fraction = (1 << _FRACTION_BITS[cells.kind, cells.bits]) - 1
        self.infinity = self.magnitude - self.fraction
        self.worst_bits = self.infinity - (0 if cells.minimum else self.magnitude + 1)

    def encode(self, raw: Value) -> Value:
        return raw.view(raw.type.of("f"))

    def skipped(self, raw: Value) -> Value:
        if self.cells.bits > 16 and not self.traits.flushes_subnormals:
            value = raw.view(raw.type.of("f"))
            if self.cells.skips == "nan":
                return value.compare("uno", value)
            return value.compare("ueq", self.nodata.view(self.stored.of("f")))
        is_nan = (raw & self.magnitude) > self.infinity
        if self.cells.skips == "nan":
            return is_nan
        # A cell is nodata if all its bits equal nodata's. If nodata is zero, the sign bit is
        # ignored, so that both 0.0 and -0.0 match.
        signless = (self.nodata & self.magnitude).equals(0)
        counted = select(signless, self.nodata.like(self.magnitude), -1)
        return is_nan | ((raw ^ self.nodata) & counted).equals(0)

    def beats(self, a: Value, b: Value) -> Value:
        if self.cells.skips:
            return super().beats(a, b)
        return a.compare("ult" if self.cells.minimum else "ugt", b) & b.compare("ord", b)

    def extreme(self, values: Sequence[Value]) -> Value:
        if self.traits.native_nan:
            return super().extreme(values)
        # x86's maximum propagates NaN only from its last operand, so look for NaN separately. Each
        # "uno" comparison checks two values.
        top = reduce(lambda a, b: select(Order.beats(self, a, b), a, b), values)
        pairs = zip(values[:-1:2], values[1::2], strict=True)
        any_nan = reduce(or_, (a.compare("uno", b) for a, b in pairs))
        bits = top.type.of("i")
        return (top.view(bits) | any_nan.to(bits)).view(top.type)


class _FloatBits(_Floats):
    """Compares floats by their bits as integers, when no argmax positions are wanted.

    It serves 16-bit floats, and any float type with NaN or nodata cells to skip.
    """

    @property
    def _wrap(self) -> int:
        """Return the constant to add to a float's sortable integer form so that every NaN wins.

        In that form, negative NaNs lie below -inf and positive NaNs above +inf. The addition
        overflows, which moves the NaNs at the losing end round to the winning end.
        """
        return 0 if self.cells.skips else self.fraction if self.cells.minimum else -self.fraction

    def _flip(self, bits: Value) -> Value:
        return bits ^ ((bits >> self.cells.bits - 1) & self.magnitude)

    def encode(self, raw: Value) -> Value:
        return self._flip(raw) + self._wrap

    def decode(self, value: Value) -> Value:
        return self._flip(value + -self._wrap)

    def worst(self, lanes: int) -> Value:
        return self.k.constant(self.stored.times(lanes), self.worst_integer)

    def extreme(self, values: Sequence[Value]) -> Value:
        return Order.extreme(self, values)


class _WidenedHalves(_Floats):
    """Compares float16 or bfloat16 cells as float32, when argmax positions are wanted.

    The values then have the same lane width as their 32-bit indices.
    """

    def encode(self, raw: Value) -> Value:
        wide = raw.type.of("f", 32)
        if self.cells.kind == "bf":
            return (raw.to(wide.of("i")) << 16).view(wide)
        # Widen by hand, since the processor's conversion would change the bits of a signalling NaN.
        # Setting the three extra exponent bits keeps infinity and NaN intact; zero is left as it
        # is.
        bits = (raw.to(wide.of("i")) << 13) & ~_EXTRA_EXPONENT
        return select((bits << 1).equals(0), bits, bits | _EXTRA_EXPONENT).view(wide)

    def decode(self, value: Value) -> Value:
        stored, bits = value.type.of("i", 16), value.view(value.type.of("i"))
        if self.cells.kind == "bf":
            return (bits >> 16).to(stored)
        return ((bits >> 16) & ~self.magnitude | (bits >> 13) & self.magnitude).to(stored)


class _RankedFloats(_Floats):
    """Compares floats by their bits as integers, when argmax positions are wanted.

    It is used on processors that flush subnormals to zero, where a float comparison would make all
    subnormals tie with 0.
    """

    encode = Order.encode

    def _rank(self, bits: Value) -> Value:
        size = bits & self.magnitude
        rank = select(bits < 0, 0 - size, size)
        best = -self.magnitude if self.cells.minimum else self.magnitude
        return rank if self.cells.skips else select(size > self.infinity, best, rank)

    def beats(self, a: Value, b: Value) -> Value:
        return Order.beats(self, self._rank(a), self._rank(b))


def _choose(mask: Value, a: Best, b: Best) -> Best:
    value = select(mask, a.value, b.value)
    if a.index is None or b.index is None:
        return Best(value)
    return Best(value, select(mask, a.index, b.index))


def order_for(
    k: Builder, cells: CellType, traits: Traits, nodata: Value, exact_bits: bool = False
) -> Order:
    """Return the `Order` that emits the comparisons for cells of this type.

    `nodata` holds the bits of the nodata value in an int64. 0.0 and -0.0 normally tie, so either
    may be the maximum. With `exact_bits`, the same one wins in whatever order the values are
    merged.
    """
    if exact_bits and cells.kind not in "iu" and not cells.index_bits:
        return _FloatBits(k, cells, traits, nodata)
    return _order_class(cells, traits)(k, cells, traits, nodata)


def _order_class(cells: CellType, traits: Traits) -> type[Order]:
    if cells.packed:
        return _PackedIntegers
    if cells.kind in "iu":
        return _GappedIntegers if cells.skips and not cells.index_bits else Order
    if traits.flushes_subnormals:
        return _RankedFloats if cells.index_bits else _FloatBits
    if traits.compares_halves and cells.bits == 16 and (cells.index_bits or not cells.skips):
        return _WidenedHalves if cells.kind == "bf" else _Floats
    if cells.index_bits:
        return _WidenedHalves if cells.bits == 16 else _Floats
    return _FloatBits if cells.skips or cells.bits == 16 else _Floats
