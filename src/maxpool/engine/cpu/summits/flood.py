"""Flood-fill a plateau (connected cells of equal value) to find out whether it is a peak.

This is a scanline fill: it labels one run, a horizontal sequence of equal cells, at a time. It
stops as soon as it finds a higher cell nearby, and leaves its labels in place. A later fill that
meets those labels must be on the same plateau, so it stops too. No cell is therefore filled twice.
"""

from __future__ import annotations

from collections.abc import Callable

from ...llvm.vector import INT, POINTER, Module, Type, Value, Variable, minimum, select
from .frame import LABEL, Frame, bits, highest_bit, item, lowest_bit, minus_infinity

# The flood fill's stack stores each horizontal run of cells as (row, start column, stop column).
RUN_BYTES = 3 * LABEL.bytes
_BYTE = Type("u", 8)
# If the window has at least this many rows below its centre, the flood fill caches each row's
# maximum, so that it can skip rows with nothing higher than the plateau.
_TALL_WINDOW = 12


def define(module: Module, name: str, cell: Type) -> None:
    """Emit the flood-fill function `name(table, scratch, row, column, label, first)`.

    The function labels the plateau that contains (row, column), and returns its number of cells. It
    returns 0 instead if a higher cell is near the plateau, or if it meets an earlier fill's label.
    On success, it stores the index `row * width + column` of the plateau's first cell at `first`.
    """
    for number, prepare in enumerate(_PREPARATIONS):
        with module.function(f"{name}.{number}", [POINTER, POINTER, INT], private=True) as k:
            prepare(Frame(k, cell, *k.arguments[:2]), k.arguments[2])
    with module.function(
        f"{name}.claim", [POINTER, POINTER, INT, INT, INT, POINTER], private=True
    ) as k:
        _claim_run(Frame(k, cell, *k.arguments[:2]), *k.arguments[2:])
    with module.function(name, [POINTER, POINTER, *[INT] * 3, POINTER], INT, private=True) as k:
        table, scratch, row, column, label, first = k.arguments
        flood = _Flood(Frame(k, cell, table, scratch), name, label)
        flood.write(row, column, first)


def _clear_labels(f: Frame, row: Value) -> None:
    k, t = f.k, f.table
    stop = select(item(t.row_roles, row) >= 0, t.stop, t.start)
    for start, end, label in [(0, t.start, -1), (t.start, stop, 0), (stop, t.width, -1)]:
        with k.range(start, end, f.lanes) as column:
            f.label_at(row, column).store(k.constant(LABEL.times(f.lanes), label))


def _find_maximum(f: Frame, row: Value) -> None:
    """Emit code that finds a row's maximum and caches it in scratch memory.

    The last vector may read into the next row. That can only make the maximum too high, which is
    safe, because it is used only to skip rows.
    """
    k, t = f.k, f.table
    highest = Variable(minus_infinity(k, f.cell).splat(f.lanes))
    with k.do_range(0, t.width, f.lanes) as column:
        cells = f.cell_at(row, column).load(f.vector)
        highest.set(select(cells > highest.get(), cells, highest.get()))
    most = highest.get()
    while (half := most.type.lanes // 2) > 0:
        low, high = most.shuffle(range(half)), most.shuffle(range(half, 2 * half))
        most = select(low > high, low, high)
    (f.scratch + t.maxima_at + row * f.cell.bytes).store(most.lane(0))


# These functions initialise a row's labels and its cached maximum. They run lazily, when a flood
# fill first needs the row, because noisy data has few plateaus and most rows never need them.
_PREPARATIONS = _clear_labels, _find_maximum


def _claim_run(f: Frame, row: Value, column: Value, label: Value, run: Value) -> None:
    """Emit code that labels the horizontal run of equal cells through (`row`, `column`).

    The run's row, start column and stop column are stored at the address `run`.
    """
    k, labels = f.k, LABEL.times(f.lanes)
    own, every_lane = f.cell_at(row, column).load(f.cell), (1 << f.lanes) - 1

    def others(start: Value) -> Value:
        """Test one vector of cells from column `start` on, and return one bit for each cell.

        A bit is set if the cell differs from the plateau's value, or has been labelled already.
        """
        is_equal = f.cell_at(row, start).load(f.vector).compare("oeq", own)
        return bits(is_equal & f.label_at(row, start).load(labels).equals(0)) ^ every_lane

    start = Variable(column)
    with k.repeat() as go_on_if:
        count = f.lanes - highest_bit(others(start.get() - f.lanes) * 2 | 1)
        start.set(start.get() - count)
        go_on_if(count.equals(f.lanes))
    stop = Variable(start.get())
    with k.repeat() as go_on_if:
        count, at = lowest_bit(others(stop.get()) | 1 << f.lanes), f.label_at(row, stop.get())
        at.store(select(k.constant(labels, range(f.lanes)) < count, at.load(labels).like(label),
                        at.load(labels)))  # fmt: skip
        stop.set(stop.get() + count)
        go_on_if(count.equals(f.lanes))
    for number, field in enumerate([row, start.get(), stop.get()]):
        (run + number * LABEL.bytes).store(field.to(LABEL))


class _Flood:
    def __init__(self, f: Frame, name: str, label: Value) -> None:
        self.f, self.k, self.label = f, f.k, label
        self.name, self.claim = name, f"{name}.claim"
        self.waiting = Variable(f.k.value(0))

    def write(self, row: Value, column: Value, first_at: Value) -> None:
        f, k, t = self.f, self.k, self.f.table
        self.own = f.cell_at(row, column).load(f.cell)
        self.make_ready(row)
        self.give_up_if(f.label_at(row, column).load(LABEL) > 0)
        self.add_run(row, column)
        size, first = Variable(k.value(0)), Variable(row * t.width + column)
        with k.repeat() as go_on_if:
            go_on_if(self.waiting.get() > 0)
            self.waiting.set(self.waiting.get() - 1)
            row, start, stop = self.run(self.waiting.get())
            size.set(size.get() + stop - start)
            first.set(minimum(first.get(), row * t.width + start))
            self.check_windows(row, start, stop)
            with k.do_range(0, t.touching_row_count) as number:
                self.spread(row + item(t.touching_rows, number), start - 1, stop + 1)
        first_at.store(first.get())
        k.leave(size.get())

    def give_up_if(self, condition: Value) -> None:
        with self.k.when(condition):
            self.k.leave(self.k.value(0))

    def make_ready(self, row: Value, prepare: Callable[..., None] = _clear_labels) -> None:
        f, number = self.f, _PREPARATIONS.index(prepare)
        is_done = f.scratch + f.table.ready_at + (2 * row + number)
        with self.k.when(is_done.load(_BYTE).equals(0)):
            is_done.store(self.k.constant(_BYTE, 1))
            self.k.call(f"{self.name}.{number}", None, *f.addresses, row)

    def run_at(self, number: Value) -> Value:
        return self.f.scratch + self.f.table.runs_at + number * RUN_BYTES

    def run(self, number: Value) -> list[Value]:
        return [(self.run_at(number) + i * LABEL.bytes).load(LABEL).to(INT) for i in range(3)]

    def add_run(self, row: Value, column: Value) -> Value:
        """Label the horizontal run of equal cells through this cell, and push it on the stack.

        Return the column just past the end of the run.
        """
        number = self.waiting.get()
        self.k.call(
            self.claim, None, *self.f.addresses, row, column, self.label, self.run_at(number)
        )
        self.waiting.set(number + 1)
        return self.run(number)[2]

    def check_windows(self, middle: Value, start: Value, stop: Value) -> None:
        """Emit code that aborts the flood fill if a higher cell is near a run of the plateau.

        The run is the columns `start:stop` of row `middle`. Near means inside the window of any of
        its cells.
        """
        f, k, t = self.f, self.k, self.f.table
        start, stop = start - t.distance, stop + t.distance
        with k.do_range(0, 2 * t.window_row_count + 1) as turn:
            apart = item(t.window_rows, (turn + 1) >> 1)
            row = middle + select((turn & 1) > 0, apart, 0 - apart)
            may_be_higher = Variable(k.value(1))
            with k.when(t.window_row_count >= _TALL_WINDOW):
                self.make_ready(row, _find_maximum)
                most = (f.scratch + t.maxima_at + row * f.cell.bytes).load(f.cell)
                may_be_higher.set(select(most > self.own, 1, 0))
            with k.when(may_be_higher.get() > 0), k.do_range(start, stop, f.lanes) as column:
                higher = bits(f.cell_at(row, column).load(f.vector) > self.own)
                self.give_up_if((higher & f.first_lanes(stop - column)) > 0)

    def spread(self, row: Value, start: Value, stop: Value) -> None:
        """Extend the flood fill to the plateau's cells in columns `start:stop` of `row`."""
        f, k = self.f, self.k
        self.make_ready(row)
        column = Variable(start)
        with k.repeat() as go_on_if:
            here = column.get()
            go_on_if(here < stop)
            is_equal = f.cell_at(row, here).load(f.vector).compare("oeq", self.own)
            equal = bits(is_equal) & f.first_lanes(stop - here)
            labels = f.label_at(row, here).load(LABEL.times(f.lanes))
            self.give_up_if((equal & bits((labels > 0) & (labels < self.label))) > 0)
            free = equal & bits(labels.equals(0))
            column.set(here + f.lanes)
            with k.when(free > 0):
                column.set(self.add_run(row, here + lowest_bit(free)))
