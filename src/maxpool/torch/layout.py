"""The memory format of results. Models `view` them, so it has to be the one PyTorch gives."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor


def keeps_channels_last(x: Tensor, rank: int, adaptive: bool, indexed: bool) -> bool:
    """Whether PyTorch returns channels-last results when it pools `rank` axes of `x`."""
    if rank == 3 and adaptive:
        return False
    if x.dim() == rank + 1:
        return rank == 3 and not x.is_contiguous() and x.movedim(0, -1).is_contiguous()
    if rank == 1 and x.is_cpu and not (indexed or adaptive):
        return False
    return _looks_channels_last(x.shape, x.stride())


def _looks_channels_last(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """PyTorch's guess at a batch's memory format. It takes in crops, and ties go to contiguous."""
    reached = 0
    for axis in innermost_first(len(shape), len(shape) - 2, True):
        if shape[axis] == 0 or strides[axis] < reached or (axis == 0 and reached == strides[1]):
            return False
        reached = strides[axis] * shape[axis]
    # Not `return strides[1] != 0`, which is a symbol under torch.compile.
    return True if strides[1] else False  # noqa: SIM210


def innermost_first(ndim: int, rank: int, channels_last: bool) -> list[int]:
    order = list(range(ndim - 1, -1, -1))
    if channels_last:
        order.insert(0, order.pop(rank))
    return order


def _dense_strides(shape: Sequence[int], rank: int, channels_last: bool) -> tuple[int, ...]:
    strides, step = [0] * len(shape), 1
    for axis in innermost_first(len(shape), rank, channels_last):
        strides[axis] = step
        step = step * shape[axis]
    return tuple(strides)


def empty(
    like: Tensor, shape: Sequence[int], rank: int, channels_last: bool, dtype: torch.dtype
) -> Tensor:
    """A dense tensor on `like`'s device, whose last `rank` axes are the pooled ones."""
    return like.new_empty_strided(shape, _dense_strides(shape, rank, channels_last), dtype=dtype)


def dense(x: Tensor, rank: int, channels_last: bool) -> Tensor:
    """`x` laid out as `empty` would be. It is copied only if need be."""
    strides = zip(x.shape, x.stride(), _dense_strides(x.shape, rank, channels_last), strict=True)
    if all(size == 1 or step == wanted for size, step, wanted in strides):
        return x
    return empty(x, x.shape, rank, channels_last, x.dtype).copy_(x)
