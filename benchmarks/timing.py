"""The timer of every suite, for calls in this process and for whole commands.

All times are in seconds. The speed of a shared machine drifts, so contenders take turns.
"""

import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

Call = Callable[[], Any]
Command = Sequence[str]

# A new process inherits its parent's peak memory, so a small Python starts each command.
_LAUNCHER = r"""
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\n{time.perf_counter() - start} {usage.ru_maxrss * 1024 / 1e6}", end="")
sys.exit(status != 0)
"""


class Usage(NamedTuple):
    """A command's time, its peak resident memory, and what it printed."""

    seconds: float
    megabytes: int
    output: bytes = b""


def timed(call: Call) -> tuple[float, Any]:
    """Return the time of one call, and its result. Freeing the result is not counted."""
    start = perf_counter()
    result = call()
    return perf_counter() - start, result


def seconds(call: Call) -> float:
    """Return the time of one call, including the time to free its result."""
    start = perf_counter()
    call()
    return perf_counter() - start


def take_turns(
    trials: Sequence[Call], rounds: int, budget: float = 0, alternate: bool = False
) -> list[list[Any]]:
    """Run the trials in turn, and return a list of measurements for each.

    A trial is a function that returns its own measurement. The turns go on for at least `rounds`
    rounds and `budget` seconds. With `alternate`, every second round runs in reverse order.
    """
    measurements: list[list[Any]] = [[] for _ in trials]
    order = list(zip(trials, measurements, strict=True))
    deadline = perf_counter() + budget
    while len(measurements[0]) < rounds or perf_counter() < deadline:
        for trial, series in order:
            series.append(trial())
        if alternate:
            order.reverse()
    return measurements


def median_seconds(call: Call, budget: float = 0.25, warm_up: float = 0.05) -> float:
    """Return the median time of `call`, over about `budget` seconds and at least three calls."""
    trials = [partial(seconds, call)]
    take_turns(trials, 1, warm_up)
    return median(take_turns(trials, 3, budget)[0])


def least_seconds(call: Call) -> float:
    """Return the shortest time of two calls, or of up to five if they take under 10 ms in all."""
    times = [seconds(call), seconds(call)]
    while len(times) < 5 and sum(times) < 0.01:
        times.append(seconds(call))
    return min(times)


def paired_seconds(calls: Sequence[Call], rounds: int = 15, warm_up: float = 0.005) -> np.ndarray:
    """Return a row of times for each call. Each column is one round, so divide within columns."""
    trials = [partial(median_seconds, call, 0.02, warm_up) for call in calls]
    return np.array(take_turns(trials, rounds))


def race(calls: Sequence[Call], rounds: int) -> tuple[list[float], list[Any]]:
    """Return each call's median time, and the result of a first call that is not timed."""
    results = [call() for call in calls]
    times = take_turns([partial(seconds, call) for call in calls], rounds)
    return [median(series) for series in times], results


def maxpool_command(line: str) -> list[str]:
    """Return the command `maxpool -q LINE`. The line is split at its spaces."""
    return [sys.executable, "-m", "maxpool", "-q", *line.split()]


def python_command(code: str, *arguments: str) -> list[str]:
    return [sys.executable, "-c", code, *arguments]


def run_command(command: Command, environment: Mapping[str, str] | None = None) -> Usage:
    """Run a whole command once. The unit of its peak memory is right only on Linux."""
    launch = [sys.executable, "-S", "-c", _LAUNCHER, *command]
    finished = subprocess.run(launch, env=environment, stdout=subprocess.PIPE)
    if finished.returncode:
        raise subprocess.CalledProcessError(finished.returncode, command)
    output, _, figures = finished.stdout.rpartition(b"\n")
    elapsed, megabytes = map(float, figures.split())
    return Usage(elapsed, round(megabytes), output)


def remove_outputs() -> None:
    """Delete what is named `out*` in the current folder, which `inputs.workspace` has made."""
    for path in Path().glob("out*"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def race_commands(
    commands: Sequence[Command], rounds: int, before_round: Call = lambda: None
) -> list[Usage]:
    """Return each command's median time, its highest peak of memory, and its last output."""
    trials = [partial(run_command, command) for command in commands]
    _, *runs = take_turns([before_round, *trials], rounds)
    return [summary(series) for series in runs]


def summary(runs: Sequence[Usage]) -> Usage:
    """Return the median time of several runs, their highest peak of memory, and the last output."""
    times, peaks, outputs = zip(*runs, strict=True)
    return Usage(median(times), max(peaks), outputs[-1])
