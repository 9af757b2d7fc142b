"""Emit the top-k list that holds the highest peaks found so far.

For a small k, the list is kept sorted by insertion. For a large k, it becomes a min-heap once it is
full, with the lowest peak at the root.
"""

from __future__ import annotations

from ...llvm.vector import INT, POINTER, Builder, Module, Type, Value, Variable, minimum, select

_SHORT = 64  # For a list of up to this many peaks, insertion sort is faster than a heap.

Peak = tuple[Value, Value]  # a value and an index


def _is_weaker(one: Peak, other: Peak) -> Value:
    return (one[0] < other[0]) | (one[0].compare("oeq", other[0]) & (one[1] > other[1]))


class _Lists:
    def __init__(self, cell: Type, values: Value, indices: Value) -> None:
        self.cell, self.values, self.indices = cell, values, indices

    def get(self, slot: Value) -> Peak:
        value = (self.values + slot * self.cell.bytes).load(self.cell)
        return value, (self.indices + slot * INT.bytes).load(INT)

    def put(self, slot: Value, peak: Peak) -> None:
        (self.values + slot * self.cell.bytes).store(peak[0])
        (self.indices + slot * INT.bytes).store(peak[1])


def define_sift(module: Module, name: str, cell: Type) -> None:
    """Emit the sift-down function, which moves a peak from a heap slot down to where it belongs."""
    with module.function(name, [POINTER, POINTER, INT, INT, cell, INT], private=True) as k:
        values, indices, count, start, value, index = k.arguments
        lists, slot = _Lists(cell, values, indices), Variable(start)
        with k.repeat() as go_on_if:
            left = 2 * slot.get() + 1
            go_on_if(left < count)
            right = minimum(left + 1, count - 1)
            takes_right = _is_weaker(lists.get(right), lists.get(left))
            child = left + takes_right.view(Type("u", 1)).to(INT)
            go_on_if(_is_weaker(lists.get(child), (value, index)))
            lists.put(slot.get(), lists.get(child))
            slot.set(child)
        lists.put(slot.get(), (value, index))


class Heap(_Lists):
    """Emits code that keeps the `capacity` highest peaks.

    `floor` is the lowest value that a new peak may have and still enter the list.
    """

    def __init__(
        self, k: Builder, sift: str, values: Value, indices: Value, capacity: Value, least: Value
    ) -> None:
        super().__init__(least.type, values, indices)
        self.k, self.sift_name, self.capacity = k, sift, capacity
        self.count, self.floor = Variable(k.value(0)), Variable(least)
        self.is_short = capacity <= _SHORT

    def sift(self, count: Value, slot: Value | int, peak: Peak) -> None:
        self.k.call(self.sift_name, None, self.values, self.indices, count, slot, *peak)

    def arrange(self) -> None:
        parents = self.count.get() >> 1
        with self.k.range(0, parents) as turn:
            slot = parents - 1 - turn
            self.sift(self.count.get(), slot, self.get(slot))

    def weakest(self) -> Peak:
        """Return the peak that would be evicted next. The list must be full."""
        return self.get(select(self.is_short, self.capacity - 1, 0))

    def admits(self, peak: Peak) -> Value:
        return (self.count.get() < self.capacity) | _is_weaker(self.weakest(), peak)

    def add(self, peak: Peak) -> None:
        """Add a peak to the heap. The caller must have checked it with `admits`."""
        k, count = self.k, self.count.get()
        self.count.set(minimum(count + 1, self.capacity))
        is_full = self.count.get().equals(self.capacity)
        with k.when(self.is_short):
            self.insert(peak)
        with k.when(~self.is_short):
            with k.when(count.equals(self.capacity)):
                self.sift(count, 0, peak)
            with k.when(count < self.capacity):
                self.put(count, peak)
                with k.when(is_full):
                    self.arrange()
        self.floor.set(select(is_full, self.weakest()[0], self.floor.get()))

    def insert(self, peak: Peak) -> None:
        slot = Variable(self.count.get() - 1)
        # The first loop moves the new peak past lower values, and the second breaks ties by index.
        # Ties are rare, so the cheaper first loop does nearly all the work.
        for must_move in (lambda other: other[0] < peak[0], lambda other: _is_weaker(other, peak)):
            with self.k.repeat() as go_on_if:
                go_on_if(slot.get() > 0)
                before = self.get(slot.get() - 1)
                go_on_if(must_move(before))
                self.put(slot.get(), before)
                slot.set(slot.get() - 1)
        self.put(slot.get(), peak)

    def sort(self) -> None:
        """Emit code that sorts the peaks from the highest to the lowest."""
        k, root, count = self.k, self.k.value(0), self.count.get()
        with k.when(~self.is_short):
            with k.when(count < self.capacity):
                self.arrange()
            with k.range(1, count) as turn:
                last = count - turn
                moved = self.get(last)
                self.put(last, self.get(root))
                self.sift(last, root, moved)
