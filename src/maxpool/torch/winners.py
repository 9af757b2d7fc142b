"""Implement the maximum of each group of tensor elements, as in `scatter_max`, and its gradient.

For a group without elements, the maximum is 0 and the argmax is `src.size(dim)`, which is one past
the last valid index.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import dtypes
from ..arguments import group_plan, segment_plan, window_plan
from ..engine import dispatch
from ..engine import groups as group_engine
from ..engine.call import Call, Positions
from ..engine.policy import Cost, Route, beats_pytorch
from ..geometry import Plan
from . import cpu, portable_groups
from .metadata import TensorMeta, metadata_of


def of_groups(
    src: Tensor, index: Tensor, dim: int, size: int | None, minimum: bool
) -> tuple[Tensor, Tensor]:
    """Return each group's extreme value along `dim`, and its position.

    `index` has the shape of `src`.
    """
    if (line := _common_line(src, index, dim)) is None:
        return portable_groups.of_groups(src, index, dim, size, minimum)
    values, indices = _pool_groups(src, line, dim, size, minimum, "indices")
    return _with_empty_groups(src, dim, values, indices)


def values_of_groups(src: Tensor, index: Tensor, dim: int, size: int | None) -> Tensor:
    """Return each group's maximum without its position, which is faster than `of_groups`."""
    if (line := _common_line(src, index, dim)) is None:
        return portable_groups.of_groups(src, index, dim, size, False)[0]
    values, _ = _pool_groups(src, line, dim, size, False, "")
    if (_first_line(values, dim) == dtypes.lowest(values.dtype)).any():
        # A group without elements must give 0, but so far has the dtype's lowest value, as a real
        # maximum might. To tell them apart, take each group's maximum of the group numbers in
        # `line`. Those are never negative, so only an empty group gives a negative result.
        numbers, _ = _pool_groups(line, line, 0, values.shape[dim], False, "")
        np.moveaxis(values, dim, 0)[numbers < 0] = 0
    return _tensor(values, src.dtype)


def of_segments(src: Tensor, indptr: Tensor) -> tuple[Tensor, Tensor]:
    """Return each segment's maximum and its position.

    The last axis of `indptr` holds the edges, and its other axes match those of `src`.
    """
    dim = indptr.ndim - 1
    if (line := _common_line(src, indptr, dim)) is None:
        return portable_groups.of_segments(src, indptr)
    x = cpu.array(src)
    call = _call(segment_plan(x.shape, cpu.array(line), dim), src, "indices")
    return _with_empty_groups(src, dim, *dispatch.run(x, call))


def of_axis(src: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """Compute `torch.max(src, dim, keepdim=True)` for a non-empty CPU tensor."""
    if not beats_pytorch(src.numel(), "CPU", at_its_slowest=src.stride(dim) != 1):
        values, positions = torch.max(src, dim, keepdim=True)
        return values.contiguous(), positions.contiguous()
    x = cpu.array(src)
    call = _call(window_plan(x.shape, x.shape[dim], axes=dim), src, "indices")
    pooled, indices = dispatch.run(x, call)
    return _tensor(pooled, src.dtype), _tensor(indices, torch.int64)


def gradient(grad: Tensor, positions: Tensor, dim: int, length: int) -> Tensor:
    """Return a tensor of `length` along `dim` that holds `grad` at `positions`, and 0 elsewhere.

    No position may occur twice along `dim`, since gradients are stored and not added up.
    """
    # The kernel checks neither shape nor dtype.
    if grad.shape != positions.shape or positions.dtype != torch.int64:
        raise RuntimeError(f"expected int64 positions of shape {tuple(grad.shape)}")
    shape = portable_groups.resized(grad, dim, length)
    with_pytorch = partial(portable_groups.gradient, grad, positions, dim, length)
    if grad.device.type != "cpu" or not length * grad.numel():
        return with_pytorch()

    def compile() -> Callable[[], Tensor]:
        from ..engine.cpu.groups.gradient import scatter

        return partial(with_kernel, scatter)

    def with_kernel(scatter: Callable[..., None]) -> Tensor:
        # A large `np.zeros` is zeroed lazily by the system, so each thread faults in its own pages.
        result = np.zeros(shape, dtypes.from_torch(grad.dtype))
        arrays = (np.ascontiguousarray(cpu.array(part)) for part in (grad, positions))
        planes = (x.reshape(prod(shape[:dim]), x.shape[dim], -1) for x in (*arrays, result))
        scatter(*planes, torch.get_num_threads(), cpu.openmp_library())
        return _tensor(result, grad.dtype)

    return Route(Cost(gradient, prod(shape), grad.numel()), compile, with_pytorch)()


def _common_line(src: Tensor, index: Tensor, dim: int) -> Tensor | None:
    """If `index` is one vector along `dim`, broadcast over the other axes, return that vector.

    The CPU kernels need that form. Return None otherwise, and also for tensors that are empty or
    not on the CPU.
    """
    if src.device.type != "cpu" or not src.numel() or not index.numel():
        return None
    others = (axis for axis in range(index.ndim) if axis != dim)
    if any(index.shape[axis] > 1 and index.stride(axis) for axis in others):
        return None
    return _first_line(index, dim)


def _first_line(x: Any, dim: int) -> Any:
    return x[tuple(slice(None) if axis == dim else 0 for axis in range(x.ndim))]


def _call(plan: Plan, src: Tensor, positions: Positions) -> Call:
    return cpu.call_for(plan, TensorMeta(*metadata_of(src)), positions)


def _pool_groups(
    src: Tensor, line: Tensor, dim: int, size: int | None, minimum: bool, positions: Positions
) -> Any:
    x, groups = cpu.array(src), cpu.array(line)
    call = _call(group_plan(x.shape, groups, dim), src, positions)
    return group_engine.run(x, groups, size, call._replace(extreme="min" if minimum else "max"))


def _with_empty_groups(src: Tensor, dim: int, values: Any, indices: Any) -> tuple[Tensor, Tensor]:
    empty = (slice(None),) * dim + (np.flatnonzero(_first_line(indices, dim) < 0),)
    values[empty], indices[empty] = 0, src.shape[dim]
    return _tensor(values, src.dtype), _tensor(indices, torch.int64)


def _tensor(result: Any, dtype: torch.dtype) -> Tensor:
    """Wrap a new NumPy array as a contiguous tensor of `dtype`, sharing its memory."""
    bits = np.ascontiguousarray(result).view(f"i{result.itemsize}")
    return torch.from_numpy(bits).view(dtype)
