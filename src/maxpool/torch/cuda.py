"""CUDA tensors: lay a grid of tiles over a result, and launch the Triton kernel that fills it."""

from __future__ import annotations

import warnings
from functools import cache, lru_cache
from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..geometry import AdaptiveAxis, AnyAxis, Axis, Plan, ceil_div

_OLDEST_TRITON = (3, 4)  # the kernels take tuples
_TILE_CELLS = 512  # four for each thread of Triton's default four warps
_MOST_COLUMNS = 128
_NARROW_LIMIT = 2**31 - 2 * _TILE_CELLS  # the last tile's spare lanes count on past the end


@cache
def triton_works() -> bool:
    """Whether Triton can launch a kernel here. It needs a supported GPU and a C compiler."""
    try:
        import triton

        if tuple(map(int, triton.__version__.split(".")[:2])) < _OLDEST_TRITON:
            raise ImportError(f"Triton {triton.__version__} is too old")
        x = torch.zeros(1, 1, device="cuda")
        forward(x, Plan((1, 1), (1,), (Axis(1, 1),)), torch.empty_like(x), None)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        message = f"maxpool uses PyTorch's own CUDA kernels, because Triton cannot run: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return False
    return True


class Launch(NamedTuple):
    """A kernel's arguments after its tensors: those read at run time, and those compiled in."""

    tiles: int
    arguments: tuple[Any, ...]
    constants: dict[str, Any]


def forward(x: Tensor, plan: Plan, values: Tensor, indices: Tensor | None) -> None:
    from . import kernels

    launch = plan_launch(plan, False, x.stride(), values.stride())
    _run(kernels.forward, launch, x, values, indices)


def backward(grad: Tensor, indices: Tensor, plan: Plan, result: Tensor) -> None:
    from . import kernels

    launch = plan_launch(plan, True, grad.stride(), indices.stride(), result.stride())
    _run(kernels.backward, launch, grad, indices, result)


def _run(kernel: Any, launch: Launch, *tensors: Any) -> None:
    with torch.cuda.device_of(tensors[0]):
        kernel[(launch.tiles,)](*tensors, *launch.arguments, **launch.constants)


@lru_cache(maxsize=1024)
def plan_launch(plan: Plan, backwards: bool, *strides: tuple[int, ...]) -> Launch:
    """`strides` are those of the tensors read, then of the one written."""
    rank = len(plan.axes)

    def five(numbers: tuple[int, ...], filler: int) -> tuple[int, ...]:
        batch = (filler, *numbers[:-rank])[-2:]
        return (*batch, *[filler] * (3 - rank), *numbers[-rank:])

    shape, out_shape = five(plan.shape, 1), five(plan.out_shape, 1)
    steps = [five(tensor, 0) for tensor in strides]
    shapes = (out_shape, out_shape, shape) if backwards else (shape, out_shape)
    written = shapes[-1]
    channels_last = steps[-1][1] == 1 and written[1] > 1
    width = written[1 if channels_last else 4]
    columns = min(1 << (width - 1).bit_length(), _MOST_COLUMNS)
    rows = _TILE_CELLS // columns
    axes = (*[Axis(1, 1)] * (3 - rank), *plan.windows)
    largest = max(*map(_extent, shapes, steps), *map(_reach, axes))
    return Launch(
        ceil_div(prod(written) // width, rows) * ceil_div(width, columns),
        (shape, out_shape, *steps),
        {
            "enable_fp_fusion": False,  # nothing to fuse, and Triton warns if it is left unsaid
            "AXES": tuple(_constants(axis, backwards) for axis in axes),
            "TILE": (rows, columns, channels_last, rank, largest >= _NARROW_LIMIT),
        },
    )


def _extent(shape: tuple[int, ...], steps: tuple[int, ...]) -> int:
    """No cell's offset or number is larger."""
    return max(prod(shape), sum((n - 1) * step for n, step in zip(shape, steps, strict=True)))


def _reach(axis: AnyAxis) -> int:
    """No position or product that the kernels form along this axis is larger."""
    if isinstance(axis, AdaptiveAxis):
        return (axis.size + 1) * (axis.length + 1)
    return axis.size + axis.before + axis.span + axis.stride


def _constants(axis: AnyAxis, backwards: bool) -> tuple[int, ...]:
    """(turns of the loop, stride, dilation, padding, span). Stride 0 marks adaptive windows.

    The forward loop visits a window's cells, and the backward one the windows over a cell.
    """
    if isinstance(axis, AdaptiveAxis):
        over_a_cell = min(ceil_div(axis.length, axis.size) + 1, axis.length)
        return over_a_cell if backwards else axis.window, 0, 1, 0, 0
    turns = ceil_div(axis.span, axis.stride) if backwards else axis.window
    return turns, axis.stride, axis.dilation, axis.before, axis.span
