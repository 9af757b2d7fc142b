"""Drop-in versions of `torch.nn.functional`'s max pooling. Unsupported calls go to PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..engine.policy import takes_cuda_tensors
from . import operators, private
from .metadata import FLOATS
from .options import WindowOptions, ints
from .private import FakeTensor

Size = int | Sequence[int]
OutputSize = int | Sequence[int | None]

_HALVES = (torch.float16, torch.bfloat16)
_DTYPES = (
    *FLOATS,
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
    """Max-pool the last axis, exactly as `torch.nn.functional.max_pool1d` does."""
    return _max_pool(1, input, return_indices, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Max-pool the last two axes, exactly as `torch.nn.functional.max_pool2d` does."""
    return _max_pool(2, input, return_indices, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool3d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Max-pool the last three axes, exactly as `torch.nn.functional.max_pool3d` does."""
    return _max_pool(3, input, return_indices, kernel_size, stride, padding, dilation, ceil_mode)


def adaptive_max_pool1d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """Pool to `output_size`, exactly as `torch.nn.functional.adaptive_max_pool1d` does."""
    return _adaptive_max_pool(1, input, output_size, return_indices)


def adaptive_max_pool2d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """Pool to `output_size`, exactly as `torch.nn.functional.adaptive_max_pool2d` does."""
    return _adaptive_max_pool(2, input, output_size, return_indices)


def adaptive_max_pool3d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """Pool to `output_size`, exactly as `torch.nn.functional.adaptive_max_pool3d` does."""
    return _adaptive_max_pool(3, input, output_size, return_indices)


# Save PyTorch's functions at import, since a program may later replace them with ours.
_THEIRS = {
    name: getattr(functional, name)
    for name in (f"{kind}max_pool{rank}d" for kind in ("", "adaptive_") for rank in (1, 2, 3))
}
for _name, _function in _THEIRS.items():
    # TorchScript runs without Python, so it compiles PyTorch's function instead.
    private.script_as(globals()[_name], _function)


def _max_pool(rank: int, x: Tensor, indexed: bool, *options: Any) -> Any:
    windows = WindowOptions.read(rank, *options)
    if windows is None or not _is_covered(x, rank):
        return _THEIRS[f"max_pool{rank}d"](x, *options, indexed)
    if rank == 3 and not indexed:
        x = _autocast(x)
    return operators.call(x, windows, bool(indexed))


def _adaptive_max_pool(rank: int, x: Tensor, size: Any, indexed: bool) -> Any:
    sizes: tuple[Any, ...] = ()
    if _is_covered(x, rank):
        if not isinstance(size, (tuple, list)):
            sizes = ints(size, rank)
        elif len(size) == rank:
            kept = [n if m is None and rank > 1 else m for m, n in zip(size, x.shape[-rank:])]  # noqa: B905
            sizes = ints(kept, rank)
    if not sizes or not all(length > 0 for length in sizes):
        return _THEIRS[f"adaptive_max_pool{rank}d"](x, size, indexed)
    return operators.call(_autocast(x) if rank == 3 else x, WindowOptions(sizes), bool(indexed))


def _is_covered(x: Any, rank: int) -> bool:
    """Return whether maxpool's operators support `x`. Other inputs are left to PyTorch."""
    return (
        type(x) in (Tensor, torch.nn.Parameter, FakeTensor)
        and (x.is_cpu or (x.is_cuda and _takes_cuda_tensors()))
        and x.dtype in _DTYPES
        and x.layout == torch.strided
        and not x.is_nested
        # Leave tracing and ONNX export to PyTorch, since the exported file has to run without
        # Python.
        and not torch.jit.is_tracing()
        and not (type(x) is FakeTensor and torch.onnx.is_in_onnx_export())
        # Our operators support neither `torch.func` transforms nor forward-mode differentiation.
        and not private.transformed()
        and x.dim() - rank in (1, 2)
        # Leave a tensor with zero channels to PyTorch, since only some of its functions accept one.
        and x.shape[-rank - 1] != 0
    )


def _takes_cuda_tensors() -> bool:
    return takes_cuda_tensors()


private.treat_as_constant(_takes_cuda_tensors)


def _autocast(x: Tensor) -> Tensor:
    """Cast a 16-bit CPU tensor to float32 under autocast, as PyTorch does for 3-D pooling."""
    return x.float() if x.dtype in _HALVES and x.is_cpu and torch.is_autocast_enabled("cpu") else x
