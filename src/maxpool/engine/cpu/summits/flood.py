"""Follow a flat from one of its cells, run by run, until it ends or proves to be no summit.

A run is a stretch of equal cells in one row. A flood labels each run that it reaches. One that
gives up leaves its labels behind, and a later flood that meets them is in the same flat, so it
gives up too. No cell is therefore flooded twice.
"""

from __future__ import annotations

from collections.abc import Callable

from ...llvm.vector import INT, POINTER, Module, Type, Value, Variable, minimum, select
from .frame import LABEL, Frame, bits, highest_bit, item, lowest_bit, minus_infinity

# A run is stored as its row, its first column, and the column after its last.
RUN_BYTES = 3 * LABEL.bytes
_BYTE = Type("u", 8)
# With this many rows below a window's centre, it pays to skip rows that hold nothing higher.
_TALL_WINDOW = 12


def define(module: Module, name: str, cell: Type) -> None:
    """Write the function `name`(table, scratch, row, column, label, first).

    It returns the number of cells of the flat, or 0 if the flat has a higher cell near it, or
    another flood's label. At `first` it stores `row * width + column` of the flat's first cell.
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
    """Emit code that finds a row's maximum.

    The last vector reads on into the next row, which can only make the maximum too high.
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


# Each of these steps runs on a row when a flood first needs it. Most rows of noise never need them.
_PREPARATIONS = _clear_labels, _find_maximum


def _claim_run(f: Frame, row: Value, column: Value, label: Value, run: Value) -> None:
    """Label the run that holds this cell, and describe it at `run`."""
    k, labels = f.k, LABEL.times(f.lanes)
    own, every_lane = f.cell_at(row, column).load(f.cell), (1 << f.lanes) - 1

    def others(start: Value) -> Value:
        """Return the `bits` of the cells from `start` on that cannot join the run."""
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
        """Claim the run that holds this cell, and return the column after it."""
        number = self.waiting.get()
        self.k.call(
            self.claim, None, *self.f.addresses, row, column, self.label, self.run_at(number)
        )
        self.waiting.set(number + 1)
        return self.run(number)[2]

    def check_windows(self, middle: Value, start: Value, stop: Value) -> None:
        """Give up if a higher cell is in the window of any cell of this run."""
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
        """Claim the runs of the flat that have a cell between these columns of a row."""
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
