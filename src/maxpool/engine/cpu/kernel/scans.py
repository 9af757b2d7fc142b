"""Emit cumulative maxima (prefix scans) and reductions across the lanes of SIMD vectors."""

from __future__ import annotations

from ...order import Best, Held, Order


class Scan:
    """Emits a cumulative maximum over a sequence of SIMD vectors, which are passed in one by one.

    Each lane is combined only with elements a multiple of `step` away, so that interleaved channels
    stay separate. Set `in_order` if later lanes always hold later argmax indices. Ties can then be
    broken without comparing the indices.
    """

    def __init__(
        self, order: Order, lanes: int, step: int, backwards: bool, in_order: bool
    ) -> None:
        self._order, self._lanes, self._step = order, lanes, step
        self._backwards, self._in_order = backwards, in_order
        # This carries the maximum of all earlier vectors into each lane of the next one.
        self.carried = Held(order.nothing(lanes))

    def __call__(self, best: Best) -> Best:
        """Take the next vector of the sequence, and return the cumulative maximum at each lane."""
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
        # When `step` divides the lane count, each channel stays in the same lanes from one vector
        # to the next. So only the new vector is shuffled, not the carried maximum, which keeps the
        # shuffle's latency out of the loop-carried dependency chain.
        else:
            self.carried.set(order.merge([self._picked(best, last), carried]))
        return result

    def _picked(self, best: Best, picks: list[int]) -> Best:
        mirrored = [self._lanes - 1 - lane for lane in picks[::-1]]
        return best.shuffle(mirrored if self._backwards else picks)


def reduced(order: Order, best: Best, lanes: int = 1) -> Best:
    """Reduce a vector to `lanes` lanes by repeatedly taking the maximum of its two halves."""
    while best.lanes > lanes:
        half = best.lanes // 2
        best = order.merge([best.shuffle(range(at, at + half)) for at in (0, half)])
    return best
