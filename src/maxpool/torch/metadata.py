"""Describe tensors, and give results the memory format that PyTorch would.

Models depend on that format when they call `view`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .private import empty_on_cpu

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)

_CPU = torch.device("cpu")


def metadata_of(x: Tensor) -> tuple[Any, ...]:
    """Return the fields of a `TensorMeta` for `x` as a plain tuple, which is quicker to make."""
    return x.shape, x.stride(), x.dtype, x.device


class TensorMeta(NamedTuple):
    """A tensor's description, without its data."""

    shape: Sequence[int]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device

    def allocate(self) -> Tensor:
        """Allocate an uninitialized tensor with this metadata, faster than `self.empty()` does.

        On a CPU this bypasses PyTorch's dispatcher, so tracers such as `torch.compile` do not
        record the allocation.
        """
        if empty_on_cpu and self.device == _CPU:
            return empty_on_cpu(tuple(self.shape), self.strides, self.dtype)
        return self.empty()

    def empty(self) -> Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=self.device)

    def dense(self, rank: int, channels_last: bool) -> TensorMeta:
        """Return this metadata with the strides of a contiguous or a channels-last tensor.

        The last `rank` axes are the spatial (pooled) ones, and the axis before them holds channels.
        """
        strides, step = [0] * len(self.shape), 1
        for axis in _innermost_first(len(self.shape), rank, channels_last):
            strides[axis] = step
            step = step * self.shape[axis]
        return TensorMeta(self.shape, tuple(strides), self.dtype, self.device)

    def is_dense(self, rank: int, channels_last: bool) -> bool:
        wanted = self.dense(rank, channels_last).strides
        return all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, wanted))  # noqa: B905

    def resized(self, shape: Sequence[int], rank: int, channels_last: bool) -> TensorMeta:
        return self._replace(shape=shape).dense(rank, channels_last)

    def with_dtype(self, dtype: torch.dtype) -> TensorMeta:
        return self._replace(dtype=dtype)


def keeps_channels_last(x: TensorMeta, rank: int, adaptive: bool, indexed: bool) -> bool:
    """Return whether PyTorch gives channels-last results when it pools `rank` axes of `x`."""
    if rank == 3 and adaptive:
        return False
    if len(x.shape) == rank + 1:
        return rank == 3 and not x.is_dense(rank, False) and x.is_dense(rank, True)
    if rank == 1 and x.device.type == "cpu" and not (indexed or adaptive):
        return False
    return _looks_channels_last(x.shape, x.strides)


def _looks_channels_last(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Guess as PyTorch does whether a batch is channels-last.

    A crop of a channels-last batch counts as one, and an ambiguous layout counts as contiguous.
    """
    reached = 0
    for axis in _innermost_first(len(shape), len(shape) - 2, True):
        if shape[axis] == 0 or strides[axis] < reached or (axis == 0 and reached == strides[1]):
            return False
        reached = strides[axis] * shape[axis]
    # Force a real bool. Under `torch.compile` strides may be symbolic, and the comparison
    # `strides[1] != 0` would then return a `SymBool`.
    return True if strides[1] else False  # noqa: SIM210


def _innermost_first(ndim: int, rank: int, channels_last: bool) -> list[int]:
    order = list(range(ndim - 1, -1, -1))
    if channels_last:
        order.insert(0, order.pop(rank))
    return order
