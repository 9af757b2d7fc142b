"""Assemble a kernel from the strategies that its spec names."""

from __future__ import annotations

from collections.abc import Sequence

from .lines import Frame, Line
from .order import order_class
from .spec import Sizes, Spec
from .strategies import across, condensing, direct, doubling, sliding, staged
from .vector import INT, POINTER, Module, Number, Value, maximum, minimum
from .windows import tile_at

# sizes, input, values, indices, scratch; then the first unit of work, and the one after the last
PARAMETERS = (POINTER,) * 5 + (INT,) * 2

_DOWN = {"direct": direct.fold, "staged": staged.fold, "sliding": sliding.fold}


def define(module: Module, name: str, spec: Spec, private: bool = False) -> None:
    with module.function(name, PARAMETERS, private=private) as k:
        fields, source, values, indices, scratch, first, stop = k.arguments
        sizes = Sizes.from_flat([(fields + 8 * i).load(INT) for i in range(Sizes.count(spec))])
        order = order_class(spec.cells)(k, spec, sizes.nodata)
        frame = Frame(k, spec, sizes, order, scratch + (0 - scratch.view(INT) & 63))

        with k.loop(first // sizes.rows, (stop - 1) // sizes.rows + 1) as number:
            tile = tile_at(frame, number)

            def finish(line: Line, row: Value) -> None:
                shifts: Sequence[Number] = spec.across.shifts
                if spec.doubling:
                    line, shifts = doubling.grow(frame, tile, line)
                if spec.condensing:
                    line = condensing.condense(frame, tile, line)
                cell = (row * sizes.axes[-1].length + tile.first) * spec.channels
                targets = values + cell * order.stored.bytes, indices + cell * INT.bytes
                across.write(frame, tile, line, shifts, *targets)

            done = number * sizes.rows
            rows = maximum(first - done, 0), minimum(stop - done, sizes.rows)
            _DOWN[spec.down](frame, source, tile, *rows, finish)
