"""Lines of candidates that a kernel can load from: input rows, and scratch memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from .order import Best, Order
from .spec import Sizes, Spec
from .vector import Builder, Number, Value


class Frame(NamedTuple):
    """What every part of a kernel needs at hand."""

    k: Builder
    spec: Spec
    sizes: Sizes
    order: Order
    scratch: Value


class Line(Protocol):
    def load(self, offset: Number, lanes: int) -> Best: ...


class Row(NamedTuple):
    """A row of the input: its address, and the index of its first cell."""

    address: Value
    index: Number


class InputRows:
    """Several input rows, folded into one line as they are loaded. It begins at cell `start`."""

    def __init__(self, frame: Frame, rows: Sequence[Row], start: Number) -> None:
        self._frame, self._start = frame, start
        self._rows = [Row(at + start * frame.order.stored.bytes, index) for at, index in rows]

    def load(self, offset: Number, lanes: int) -> Best:
        k, spec, sizes, order, _ = self._frame
        at = offset * order.stored.bytes
        candidates = [order.read(row.address + at, lanes, row.index) for row in self._rows]
        value, index = order.merge(candidates, spec.in_order)
        if index is None:
            return Best(value)
        lane, cell, weight = (
            k.constant(index.type, range(lanes)),
            self._start + offset,
            sizes.axes[-1].weight,
        )
        if spec.channels == 1:
            return Best(value, index + (lane * weight + cell * weight))
        # Splitting the scalar first keeps the vector's numbers small.
        within = lane + cell % spec.channels
        pixel = within // spec.channels
        channel = within - pixel * spec.channels
        along = (pixel + cell // spec.channels) * weight
        return Best(value, index + along + channel * sizes.channel_weight)


class ScratchLine:
    """Line `number` of the scratch memory, from cell `start` on: its values, then its indices."""

    def __init__(self, frame: Frame, number: Number, start: Number = 0) -> None:
        cells, pitch = frame.spec.cells, frame.sizes.pitch
        self._frame = frame
        self._types = [part.type for part in frame.order.nothing(1) if part is not None]
        base = frame.scratch + number * (pitch * cells.scratch_bytes)
        self._parts = []
        for type in self._types:
            self._parts.append(base + start * type.bytes)
            base += pitch * type.bytes

    def load(self, offset: Number, lanes: int) -> Best:
        parts = zip(self._parts, self._types, strict=True)
        return Best(*((at + offset * type.bytes).load(type.times(lanes)) for at, type in parts))

    def store(self, offset: Number, best: Best) -> None:
        for at, part in zip(self._parts, best, strict=False):
            assert part is not None
            (at + offset * part.type.bytes).store(part)

    def clear(self, start: Number, stop: Number) -> None:
        """Fill cells with what always loses. Up to a vector more after `stop` is written too."""
        k, spec, _, order, _ = self._frame
        with k.range(start, stop, spec.lanes) as offset:
            self.store(offset, order.nothing(spec.lanes))
