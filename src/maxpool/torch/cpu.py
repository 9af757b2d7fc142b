"""CPU tensors: the compiled kernels work in the tensors' own memory, on PyTorch's own threads."""

from __future__ import annotations

import ctypes
import mmap
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import dtypes
from ..engine import dispatch
from ..engine.call import Call, Positions
from ..engine.memory import memory_order
from ..engine.policy import Cost, Route
from ..geometry import Plan
from .metadata import TensorMeta
from .private import LIBRARY_PATH

# A function that writes results in place. It takes (x, values, positions or None) in the forward
# pass, and (grad, positions, result) in the backward pass.
Fill = Callable[..., Any]

_LARGE_BYTES = 4 << 20  # An array of this size contains a whole huge page wherever it starts.
_ALL_MEMORY: Any = ctypes.c_char * sys.maxsize


def forward(
    plan: Plan, x: TensorMeta, values: TensorMeta, kind: Positions, fallback: Fill | None
) -> Fill:
    """Return a function that writes the values and any positions for an input like `x`."""
    call = call_for(plan, x, kind)

    def through_arrays(x: Tensor, values: Tensor, positions: Tensor | None) -> None:
        _, winners = dispatch.run(array(x), call, array(values))
        if positions is not None:
            array(positions)[...] = winners

    def compile() -> Fill:
        read, written = (
            [axis for axis in memory_order(meta.shape, meta.strides) if values.shape[axis] > 1]
            for meta in (x, values)
        )
        # A kernel writes its results in its input's memory order, so `values` must have that order.
        fits = read == written and all(axis.always_occupied for axis in plan.windows)
        return (_forward_kernel(call) if fits else None) or through_arrays

    return Route(Cost.of(call), compile, fallback or through_arrays)


def _forward_kernel(call: Call) -> Fill | None:
    """Return a function that runs `call` as one kernel, or None if it needs several passes."""
    from ..engine.cpu import job

    if not isinstance(prepared := job.prepare(call), job.KernelJob):
        return None

    def fill(x: Tensor, values: Tensor, positions: Tensor | None) -> None:
        where = 0 if positions is None else _with_huge_pages(positions)
        # Refer to `prepared` itself, so that this closure keeps alive the tables that the kernel
        # reads.
        prepared.launch.run(address(x), _with_huge_pages(values), where)

    return fill


def backward(
    plan: Plan, grad: TensorMeta, positions: TensorMeta, channels_last: bool, fallback: Fill
) -> Fill:
    """Return a function that writes the input's gradient, by a kernel or else by `fallback`."""
    call = call_for(plan, grad, "indices" if positions.dtype == torch.int64 else "offsets")
    layout = len(plan.axes), channels_last
    dense_grad, dense_positions = (
        None if meta.is_dense(*layout) else meta.dense(*layout) for meta in (grad, positions)
    )

    def compile() -> Fill | None:
        from ..engine.cpu import gradient

        launch = gradient.prepare(call, plan.shape[plan.axes[0] - 1] if channels_last else 1)
        return partial(fill, launch.run) if launch else None

    def fill(run: Callable[..., None], grad: Tensor, positions: Tensor, result: Tensor) -> None:
        if dense_grad:
            grad = dense_grad.empty().copy_(grad)
        if dense_positions:
            positions = dense_positions.empty().copy_(positions)
        run(address(grad), _with_huge_pages(result), address(positions))

    return Route(Cost.of(call), compile, fallback)


def call_for(plan: Plan, x: TensorMeta, positions: Positions) -> Call:
    dtype = dtypes.from_torch(x.dtype)
    return Call(
        plan, dtype, in_bytes(x.strides, dtype), positions=positions,
        threads=torch.get_num_threads(), openmp_library=openmp_library(),
    )  # fmt: skip


def openmp_library() -> str:
    """Return the path of PyTorch's library if its OpenMP threads can run kernels, or else ""."""
    has_openmp = sys.platform == "linux" and torch.backends.openmp.is_available()
    return LIBRARY_PATH if has_openmp else ""


def address(tensor: Tensor) -> int:
    # A tensor's data pointer can be null, since sharded training (FSDP) frees its storage.
    if not (address := tensor.data_ptr()):
        raise RuntimeError("cannot pool a tensor that has no storage")
    return address


def _with_huge_pages(result: Tensor) -> int:
    """Ask Linux to back a large new tensor with huge pages, and return its address.

    Faulting it in 4 KiB at a time would take longer than filling it.
    """
    address = result.data_ptr()
    if result.nbytes >= _LARGE_BYTES and sys.platform == "linux":
        skipped = -address % mmap.PAGESIZE
        start, length = ctypes.c_void_p(address + skipped), ctypes.c_size_t(result.nbytes - skipped)
        _libc().madvise(start, length, mmap.MADV_HUGEPAGE)
    return address


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def array(tensor: Tensor) -> np.ndarray:
    """Return a NumPy view of a tensor's memory, which does not keep the tensor alive.

    `Tensor.numpy` is avoided because it makes the tensor unresizable.
    """
    dtype, memory = dtypes.from_torch(tensor.dtype), _ALL_MEMORY.from_address(address(tensor))
    return np.ndarray(tensor.shape, dtype, memory, 0, in_bytes(tensor.stride(), dtype))


def in_bytes(strides: tuple[int, ...], dtype: np.dtype) -> tuple[int, ...]:
    return tuple(step * dtype.itemsize for step in strides)
