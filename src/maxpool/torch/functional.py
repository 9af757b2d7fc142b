"""The functions of `torch.nn.functional`, and the choice of which calls stay with PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor
from torch._jit_internal import boolean_dispatched
from torch._subclasses import FakeTensor
from torch.nn import functional

from . import cuda, operators
from .windows import Windows

Size = int | Sequence[int]
OutputSize = int | Sequence[int | None]

_HALVES = (torch.float16, torch.bfloat16)
_DTYPES = (
    *(torch.float32, torch.float64, *_HALVES),
    *(torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.uint8, torch.uint16, torch.uint32, torch.uint64),
)


def max_pool1d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `torch.nn.functional.max_pool1d`."""
    return _max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `torch.nn.functional.max_pool2d`."""
    return _max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool3d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `torch.nn.functional.max_pool3d`."""
    return _max_pool(3, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def adaptive_max_pool1d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """As `torch.nn.functional.adaptive_max_pool1d`."""
    return _adaptive_max_pool(1, input, output_size, return_indices)


def adaptive_max_pool2d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """As `torch.nn.functional.adaptive_max_pool2d`."""
    return _adaptive_max_pool(2, input, output_size, return_indices)


def adaptive_max_pool3d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """As `torch.nn.functional.adaptive_max_pool3d`."""
    return _adaptive_max_pool(3, input, output_size, return_indices)


# TorchScript runs without Python, so have it compile PyTorch's function in place of each of ours.
for _name in (f"{kind}max_pool{rank}d" for kind in ("", "adaptive_") for rank in (1, 2, 3)):
    boolean_dispatched[globals()[_name]] = boolean_dispatched[getattr(functional, _name)]


def _max_pool(
    rank: int,
    x: Tensor,
    size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: Any,
    indexed: bool,
) -> Any:
    size_ints = _ints(size, rank)
    unset = stride is None or (isinstance(stride, (tuple, list)) and len(stride) == 0)
    stride_ints = size_ints if unset else _ints(stride, rank)
    fields = size_ints, stride_ints, _ints(padding, rank), _ints(dilation, rank)
    if not (all(fields) and isinstance(ceil_mode, bool) and _is_covered(x, rank)):
        theirs = getattr(functional, f"max_pool{rank}d")
        return theirs(x, size, stride, padding, dilation, ceil_mode, indexed)
    if rank == 3 and not indexed:
        x = _autocast(x)
    return operators.call(x, Windows(*fields, ceil_mode), bool(indexed))


def _adaptive_max_pool(rank: int, x: Tensor, size: Any, indexed: bool) -> Any:
    sizes: tuple[Any, ...] = ()
    if _is_covered(x, rank):
        if not isinstance(size, (tuple, list)):
            sizes = _ints(size, rank)
        elif len(size) == rank:
            kept = [n if m is None and rank > 1 else m for m, n in zip(size, x.shape[-rank:])]  # noqa: B905
            sizes = _ints(kept, rank)
    if not sizes or not all(length > 0 for length in sizes):
        return getattr(functional, f"adaptive_max_pool{rank}d")(x, size, indexed)
    return operators.call(_autocast(x) if rank == 3 else x, Windows(sizes), bool(indexed))


def _ints(given: Any, rank: int) -> tuple[Any, ...]:
    """An int for each pooled axis; none if it is for PyTorch to read, or to refuse."""
    if type(given) is int:
        return (given,) * rank
    ints: tuple[Any, ...] = ()
    for item in given if isinstance(given, (tuple, list)) else (given,):
        if type(item) is int or type(item) is torch.SymInt:
            ints += (item,)
        elif isinstance(item, Integral) and not isinstance(item, bool):
            ints += (int(item),)
        else:
            return ()
    return ints * rank if len(ints) == 1 else ints if len(ints) == rank else ()


def _is_covered(x: Any, rank: int) -> bool:
    """Whether the operators can take `x`. PyTorch handles, or refuses, everything else."""
    return (
        type(x) in (Tensor, torch.nn.Parameter, FakeTensor)
        and (x.is_cpu or (x.is_cuda and _is_for_triton(x)))
        and x.dtype in _DTYPES
        and x.layout == torch.strided
        and not x.is_nested
        # A TorchScript or ONNX file has to run without Python.
        and not torch.jit.is_tracing()
        and not (type(x) is FakeTensor and torch.onnx.is_in_onnx_export())
        and not operators.transformed()
        and x.dim() - rank in (1, 2)
        and x.shape[-rank - 1] != 0  # some of PyTorch's functions take no channels, others do not
    )


def _is_for_triton(x: Tensor) -> bool:
    """A graph may run on another machine, so its operators decide that for themselves."""
    return torch.compiler.is_compiling() or type(x) is FakeTensor or cuda.triton_works(x.device)


def _autocast(x: Tensor) -> Tensor:
    """PyTorch's CPU autocast runs most 3-D pooling in float32."""
    return x.float() if x.dtype in _HALVES and x.is_cpu and torch.is_autocast_enabled("cpu") else x
