"""The functions of `torch.nn.functional`, and the choice of which calls stay with PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor
from torch._jit_internal import boolean_dispatched
from torch._subclasses import FakeTensor
from torch.autograd import forward_ad
from torch.nn import functional

from . import operators
from .layout import keeps_channels_last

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
    unset = stride is None or (isinstance(stride, (tuple, list)) and len(stride) == 0)
    sizes = [_ints(given, rank) for given in (size, size if unset else stride, padding, dilation)]
    if not (_is_covered(x, rank) and all(sizes) and isinstance(ceil_mode, bool)):
        theirs = getattr(functional, f"max_pool{rank}d")
        return theirs(x, size, stride, padding, dilation, ceil_mode, indexed)
    if rank == 3 and not indexed:
        x = _autocast(x)
    return _pool(x, indexed, *sizes, ceil_mode)


def _adaptive_max_pool(rank: int, x: Tensor, size: Any, indexed: bool) -> Any:
    sizes = []
    if _is_covered(x, rank):
        if not isinstance(size, (tuple, list)):
            sizes = _ints(size, rank)
        elif len(size) == rank:
            kept = [n if m is None and rank > 1 else m for m, n in zip(size, x.shape[-rank:])]  # noqa: B905
            sizes = _ints(kept, rank)
    if not sizes or not all(length > 0 for length in sizes):
        return getattr(functional, f"adaptive_max_pool{rank}d")(x, size, indexed)
    return _pool(_autocast(x) if rank == 3 else x, indexed, sizes, [], [], [], False)


def _pool(x: Tensor, indexed: bool, size: list[int], stride: list[int], *rest: Any) -> Any:
    learns = x.requires_grad and torch.is_grad_enabled()
    channels_last = keeps_channels_last(x, len(size), not stride, indexed or learns)
    results = operators.call(x, indexed or learns, learns, channels_last, size, stride, *rest)
    return results[0] if learns and not indexed else results


def _ints(given: Any, rank: int) -> list[Any]:
    """An int for each pooled axis; none if it is for PyTorch to read, or to refuse."""
    ints = []
    for item in given if isinstance(given, (tuple, list)) else (given,):
        if type(item) in (int, torch.SymInt):
            ints.append(item)
        elif isinstance(item, Integral) and not isinstance(item, bool):
            ints.append(int(item))
        else:
            return []
    return ints * rank if len(ints) == 1 else ints if len(ints) == rank else []


def _is_covered(x: Any, rank: int) -> bool:
    """Whether the operators can take `x`. PyTorch handles, or refuses, everything else."""
    return (
        type(x) in (Tensor, torch.nn.Parameter, FakeTensor)
        and (x.is_cpu or x.is_cuda)
        and x.dtype in _DTYPES
        and x.layout == torch.strided
        and not x.is_nested
        and x.dim() - rank in (1, 2)
        # Operators defined in Python have neither `torch.func` rules nor forward derivatives.
        and not torch._C._are_functorch_transforms_active()
        and forward_ad._current_level < 0
        # A TorchScript or ONNX file has to run without Python.
        and not torch.jit.is_tracing()
        and not (type(x) is FakeTensor and torch.onnx.is_in_onnx_export())
    )


def _autocast(x: Tensor) -> Tensor:
    """PyTorch's CPU autocast runs most 3-D pooling in float32."""
    return x.float() if x.dtype in _HALVES and x.is_cpu and torch.is_autocast_enabled("cpu") else x
