"""CPU tensors: the compiled kernels work in the tensors' own memory, on PyTorch's own threads."""

from __future__ import annotations

import ctypes
import mmap
import sys
from collections.abc import Callable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from .. import dispatch, dtypes, settings
from ..geometry import Plan
from . import layout

if TYPE_CHECKING:
    from ..backends.native.openmp import Team

_LARGE_BYTES = 4 << 20  # holds a whole huge page wherever it starts
_ALL_MEMORY = ctypes.c_char * sys.maxsize


def forward(x: Tensor, plan: Plan, channels_last: bool, values: Tensor, indexed: bool) -> Any:
    """Fill `values`, and return the indices, in the same layout, if they are wanted."""
    _ask_for_huge_pages(values)
    count = torch.get_num_threads()
    options = {"positions": indexed, "out": _array(values), "threads": count}
    _, indices = _on_pytorchs_threads(count, dispatch.pool, _array(x), plan, **options)
    if indices is None:
        return None
    # A copy only where the results' layout is not the input's.
    order = layout.innermost_first(indices.ndim, len(plan.axes), channels_last)[::-1]
    dense = torch.from_numpy(np.ascontiguousarray(indices.transpose(order)))
    return dense.as_strided_(values.shape, values.stride())


def backward(
    grad: Tensor, indices: Tensor, plan: Plan, channels_last: bool, result: Tensor
) -> bool:
    """Fill `result`, unless no kernel can be had."""
    count = torch.get_num_threads()
    scatter = _scatter(plan, channels_last, grad.dtype, count, settings.fingerprint())
    if scatter is None:
        return False
    _ask_for_huge_pages(result)
    grad, indices = (layout.dense(t, len(plan.axes), channels_last) for t in (grad, indices))
    _on_pytorchs_threads(count, scatter, grad.data_ptr(), indices.data_ptr(), result.data_ptr())
    return True


@lru_cache(maxsize=1024)
def _scatter(
    plan: Plan, channels_last: bool, dtype: torch.dtype, count: int, _settings: object
) -> Callable[[int, int, int], None] | None:
    if settings.backend() == "numpy":
        return None
    channels = plan.shape[plan.axes[0] - 1] if channels_last else 1
    try:
        from ..backends.native import scatter

        return scatter.prepare(plan, channels, _numpy_dtype(dtype), count)
    except (ImportError, OSError):
        return None


def _array(tensor: Tensor) -> np.ndarray:
    """A view that does not own its memory. `Tensor.numpy` would make the tensor unresizable."""
    dtype = _numpy_dtype(tensor.dtype)
    strides = [step * dtype.itemsize for step in tensor.stride()]
    if not (address := tensor.data_ptr()):  # sharded training releases the storage of tensors
        raise RuntimeError("cannot pool a tensor that has no storage")
    return np.ndarray(tensor.shape, dtype, _ALL_MEMORY.from_address(address), 0, strides)


@cache
def _numpy_dtype(dtype: torch.dtype) -> np.dtype:
    if dtype == torch.bfloat16:
        return dtypes.BFLOAT16_BITS
    return np.dtype(str(dtype).removeprefix("torch."))


def _on_pytorchs_threads(count: int, work: Callable[..., Any], *args: Any, **options: Any) -> Any:
    team = _team(count)
    return work(*args, **options) if team is None else team.call(work, *args, **options)


@cache
def _team(count: int) -> Team | None:
    """PyTorch's OpenMP threads, where they can be had. Otherwise the engine starts its own."""
    if count == 1 or sys.platform != "linux" or not torch.backends.openmp.is_available():
        return None
    try:
        from ..backends.native.openmp import Team

        return Team(torch._C.__file__, count)
    except (AttributeError, ImportError, OSError):
        return None


def _ask_for_huge_pages(tensor: Tensor) -> None:
    """As NumPy does. Faulting in a fresh result 4 KiB at a time takes longer than filling it."""
    if sys.platform == "linux" and tensor.nbytes >= _LARGE_BYTES:
        skipped = -tensor.data_ptr() % mmap.PAGESIZE
        start, length = tensor.data_ptr() + skipped, tensor.nbytes - skipped
        _libc().madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), mmap.MADV_HUGEPAGE)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
