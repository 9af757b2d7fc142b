"""The arrays that the suites pool: plain noise, the standard workloads, and random cases."""

import json
import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from . import FOLDER


@cache
def noise(*shape: int, dtype: str = "float32") -> np.ndarray:
    """Return normally distributed floats, or integers from 0 to 255. Callers share the array."""
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape, np.float32).astype(dtype, copy=False)
    return rng.integers(0, 256, shape, dtype)


def uniform_noise(*shape: int, dtype: str = "float32", high: float = 1) -> np.ndarray:
    """Return a new array of numbers that are spread evenly from 0 up to `high`."""
    cells = np.random.default_rng(0).random(shape, np.float32)
    cells *= high
    return cells.astype(dtype, copy=False)


@dataclass
class Case:
    """One pooling call, as a row of `workloads.json` describes it."""

    name: str
    shape: list[int]
    dtype: str
    window: list[int]
    stride: list[int]
    padding: int
    axes: list[int] | None

    @property
    def pooled_axes(self):
        return self.axes or list(range(len(self.shape) - len(self.window), len(self.shape)))

    @property
    def channels_last(self):
        return self.pooled_axes[-1] != len(self.shape) - 1

    @property
    def out_shape(self):
        shape = list(self.shape)
        for axis, k, s in zip(self.pooled_axes, self.window, self.stride, strict=True):
            shape[axis] = (shape[axis] + 2 * self.padding - k) // s + 1
        return shape

    def array(self):
        rng = np.random.default_rng(0)
        if np.dtype(self.dtype).kind == "f":
            return rng.standard_normal(self.shape, np.float32).astype(self.dtype)
        # Some peers compute in float32, so wider integers would not survive.
        low, high = max(np.iinfo(self.dtype).min, -(2**20)), min(np.iinfo(self.dtype).max, 2**20)
        return rng.integers(low, high, self.shape, self.dtype, endpoint=True)


def standard_cases() -> list[Case]:
    rows = json.loads((FOLDER / "workloads.json").read_text(encoding="utf-8"))
    return [Case(**row) for row in rows]


def random_cases(count: int, seed: int) -> list[Case]:
    """Draw 1-D to 3-D cases with odd sizes, unequal windows, awkward channels and narrow types."""
    rng, cases = np.random.default_rng(seed), []

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    while len(cases) < count:
        rank = one_of(1, 2, 2, 2, 2, 3)
        longest = one_of(*{1: (50, 3000, 500_000), 2: (16, 60, 300, 2500), 3: (12, 70)}[rank])
        sizes = rng.integers(longest // 3, longest, rank).tolist()
        window = [one_of(2, 2, 3, 3, 3, 4, 5, 6, 7, 9, 12, 16, 25)] * rank
        if rng.random() < 0.3:
            window = [one_of(1, 2, 3, 4, 5, 8) for _ in sizes]
        stride = one_of(window, window, [1] * rank, [2] * rank, [max(k - 1, 1) for k in window])
        padding = one_of(0, 0, min(window) // 2)
        channels = one_of(1, 1, 1, 1, 1, 2, 3, 3, 4, 5, 7, 12, 24, 48, 100, 256)
        batch = max(one_of(200_000, 1_000_000, 5_000_000) // (math.prod(sizes) * channels), 1)
        shape = [batch, *sizes] + [channels] * (channels > 1)
        visits = math.prod(shape) * math.prod(window) / math.prod(stride)
        if max(window) == 1 or max(window) > min(sizes) or visits > 6e7 or math.prod(shape) > 2e7:
            continue
        dtype = one_of(*["float32"] * 5, "uint8", "int8", "uint16", "int16", "float16", "float64")
        text = ["×".join(map(str, part)) for part in (shape, window, stride)]
        name = f"{dtype} {text[0]}{' last' * (channels > 1)}, {text[1]}/{text[2]}+{padding}"
        cases.append(Case(name, shape, dtype, window, stride, padding, list(range(1, rank + 1))))
    return cases
