"""The prologue of every GPU kernel: read the parameters, and find this thread's share of work."""

from __future__ import annotations

from ...llvm.vector import INT, Builder, Module, Number, Type, Value, minimum
from ..dims import POSITIONS
from ..spec import BLOCK, WARP, Numbers, Pointers, Spec, Totals
from .memory import WORD, Array


def define(spec: Spec, name: str) -> Module:
    count = len(Pointers._fields) + len(Totals._fields) + len(Numbers._fields) * len(spec.sides)
    module = Module()
    with module.function(name, [INT] * count) as k:
        thread = Thread(k, spec)
        # If several threads share a tile, they exchange values by warp shuffles, in which every
        # thread of the warp must take part. So threads past the last tile recompute it and do not
        # exit.
        if spec.group > 1:
            spec.write(thread)
        else:
            with k.when(thread.has_work):
                spec.write(thread)
    return module


class Thread:
    def __init__(self, k: Builder, spec: Spec) -> None:
        self.k, self.spec, self.type = k, spec, Type("i", spec.number_bits)
        given = iter(k.arguments)
        self.pointers = Pointers._make(next(given) for _ in Pointers._fields)
        self.totals = Totals._make(next(given) for _ in Totals._fields)
        self.dims = [
            Numbers._make(next(given).to(self.type) for _ in Numbers._fields) for _ in spec.sides
        ]
        block, within = (
            k.intrinsic(f"llvm.nvvm.read.ptx.sreg.{name}.x", WORD).to(self.type)
            for name in ("ctaid", "tid")
        )
        number, tiles = block * BLOCK + within, self.totals.tiles.to(self.type)
        self.member, tile = number % spec.group, number // spec.group
        self.has_work = tile < tiles
        # Neighbouring threads take neighbouring tiles, so that a warp's accesses coalesce.
        rest = minimum(tile, tiles - 1) if spec.group > 1 else tile
        self.place: list[Value] = []
        for dim in reversed(self.dims[1:]):
            quotient = _divided(rest, dim.tiles_multiplier, dim.tiles_shift)
            self.place.insert(0, rest - quotient * dim.tiles)
            rest = quotient
        self.place.insert(0, rest)

    def number(self, number: Number) -> Value:
        return self.k.constant(self.type, number) if isinstance(number, int) else number

    def divided(self, number: Value, at: int) -> Value:
        """Divide `number` by the pooling stride along axis `at`.

        Adaptive windows have no fixed stride. For them the divisor is the axis's output length in
        the forward pass, and its input length in the backward pass.
        """
        return _divided(number, self.dims[at].divisor_multiplier, self.dims[at].divisor_shift)

    def array(self, which: int, more: bool = False) -> Array:
        """Return the kernel's INPUT, VALUES or POSITIONS array.

        A "minmax" kernel has two sets of outputs, and `more` selects the second set, the maxima.
        """
        cells, lanes, at = self.spec.cells, self.spec.lanes[which], self.pointers
        second = at.input, at.more_values, at.more_positions
        address = (second if more else (at.input, at.values, at.positions))[which]
        bits = cells.offset_bits or INT.bits if which == POSITIONS else cells.bits
        strides = [(d.input_stride, d.values_stride, d.positions_stride)[which] for d in self.dims]
        if lanes:
            strides[-1] = 1
        extents = [dim.length if which else dim.size for dim in self.dims]
        return Array(address, bits, max(lanes, 1), strides, extents)

    def from_partner(self, value: Value, distance: int) -> Value:
        """Fetch `value` from the warp's thread whose lane number is this one's XOR `distance`."""
        k, bits = self.k, value.view(value.type.of("u"))

        def word(part: Value) -> Value:
            all_threads, lane, last_lane = (k.constant(WORD, n) for n in (-1, distance, WARP - 1))
            arguments = all_threads, part.to(WORD), lane, last_lane
            return k.intrinsic("llvm.nvvm.shfl.sync.bfly.i32", WORD, *arguments).to(bits.type)

        whole = word(bits) | word(bits >> 32) << 32 if bits.type.bits > 32 else word(bits)
        return whole.view(value.type)


def _divided(number: Value, multiplier: Value, shift: Value) -> Value:
    """Divide by multiplying with a reciprocal, since a GPU has no integer division instruction."""
    unsigned = number.type.of("u")
    double = unsigned.of("u", 2 * unsigned.bits)
    a, b, by = (part.view(unsigned).to(double) for part in (number, multiplier, shift))
    return (a * b >> by).to(number.type)
