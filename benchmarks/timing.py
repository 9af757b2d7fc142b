"""How every benchmark here takes a time."""

import statistics
import time

import numpy as np


def median_seconds(call, budget=0.25, warm_up=0.05):
    """The median time of `call`, over about `budget` seconds and at least three calls."""

    def repeat(seconds, at_least):
        times, end = [], time.perf_counter() + seconds
        while len(times) < at_least or time.perf_counter() < end:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        return times

    repeat(warm_up, 1)
    return statistics.median(repeat(budget, 3))


def in_turns(calls):
    """A row of times in seconds for each turn. Compare within rows: a machine's speed drifts."""
    return np.array([[median_seconds(call, 0.02, 0.005) for call in calls] for _ in range(15)])


def race(runners, rounds):
    """Each runner's median time in milliseconds, and its result. They take turns."""
    results = [run() for run in runners]
    times = [[] for _ in runners]
    for _ in range(rounds):
        for run, taken in zip(runners, times, strict=True):
            start = time.perf_counter()
            run()
            taken.append(1000 * (time.perf_counter() - start))
    return [statistics.median(taken) for taken in times], results
