"""Running maxima within vectors, and reducing a vector to its winner."""

from __future__ import annotations

from ...order import Best, Held, Order


class Scan:
    """A running maximum over consecutive vectors, in which taps lie `step` lanes apart.

    `in_order` promises that indices increase along the lanes.
    """

    def __init__(
        self, order: Order, lanes: int, step: int, backwards: bool, in_order: bool
    ) -> None:
        self._order, self._lanes, self._step = order, lanes, step
        self._backwards, self._in_order = backwards, in_order
        # For each lane, the winner among the vectors so far.
        self.carried = Held(order.nothing(lanes))

    def __call__(self, best: Best) -> Best:
        """Take the next vector, and return the winner up to each of its lanes."""
        order, lanes, step = self._order, self._lanes, self._step
        for shift in (step << n for n in range(((lanes - 1) // step).bit_length())):
            passed = self._picked(best, [i - shift if i >= shift else i for i in range(lanes)])
            best = order.merge(
                [best, passed] if self._backwards else [passed, best], self._in_order
            )
        carried, last = self.carried.get(), [lanes - step + i % step for i in range(lanes)]
        result = order.merge([best, carried])
        if lanes % step:
            self.carried.set(self._picked(result, last))
        else:  # Each lane keeps its channel, so the next vector need not wait for a shuffle.
            self.carried.set(order.merge([self._picked(best, last), carried]))
        return result

    def _picked(self, best: Best, picks: list[int]) -> Best:
        mirrored = [self._lanes - 1 - lane for lane in picks[::-1]]
        return best.shuffle(mirrored if self._backwards else picks)


def reduced(order: Order, best: Best, lanes: int = 1) -> Best:
    """Merge the halves of a vector until it has only `lanes` lanes."""
    while best.lanes > lanes:
        half = best.lanes // 2
        best = order.merge([best.shuffle(range(at, at + half)) for at in (0, half)])
    return best
