"""What the suites for PyTorch share."""

import ctypes
import platform
from collections.abc import Sequence
from statistics import median

import torch

from .tables import factor
from .timing import Call, take_turns

FORMATS = {"NCHW": torch.contiguous_format, "channels-last": torch.channels_last}


def steady_the_heap() -> None:
    """Stop glibc from returning freed memory, or page faults would outweigh either library."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)  # glibc would settle here by itself.


def median_milliseconds(trials: Sequence[Call], budget: float) -> list[float]:
    """Return each trial's median over about `budget` seconds. A trial returns its own time."""
    take_turns(trials, 2)  # The kernels are compiled in these rounds.
    return [1000 * median(times) for times in take_turns(trials, 5, budget, alternate=True)]


def with_gain(theirs: float, ours: float) -> tuple[float, float, str]:
    return theirs, ours, factor(theirs / ours)
