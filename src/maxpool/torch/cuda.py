"""CUDA tensors: lay a grid of tiles over a result, and launch the Triton kernel that fills it."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..geometry import AdaptiveAxis, AnyAxis, Axis, Plan, ceil_div
from .layout import Form, describe

_OLDEST_TRITON = (3, 4)  # the kernels take tuples
_OLDEST_GPU = (8, 0)  # the compute capability that Triton supports
_TILE_CELLS = 512  # four for each thread of Triton's default four warps
_SMALL_TILE_CELLS = 128  # one for each, where there would be too few tiles to fill a GPU
_ENOUGH_TILES = 1024
_COLUMNS = (128, 64, 32)  # down to one warp
_NARROW_LIMIT = 2**31 - 2 * _TILE_CELLS  # the last tile's spare lanes count on past the end


@cache
def triton_works(device: torch.device) -> bool:
    """Whether Triton can launch a kernel there. It needs a supported GPU and a C compiler."""
    try:
        import triton

        if tuple(map(int, triton.__version__.split(".")[:2])) < _OLDEST_TRITON:
            raise ImportError(f"Triton {triton.__version__} is too old")
        if torch.cuda.get_device_capability(device) < _OLDEST_GPU:
            raise RuntimeError(f"the {torch.cuda.get_device_name(device)} is too old")
        x = torch.zeros(1, 1, device=device)
        form = Form(*describe(x))
        forward(Plan((1, 1), (1,), (Axis(1, 1),)), form, form)(x, form.empty(), None)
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


def forward(plan: Plan, x: Form, values: Form) -> Callable[[Tensor, Tensor, Tensor | None], None]:
    """A function that fills the values, and any indices, for an input of form `x`."""
    from . import kernels

    return partial(_run, kernels.forward, _plan_launch(plan, False, x.strides, values.strides))


def backward(
    plan: Plan, grad: Form, indices: Form, result: Form
) -> Callable[[Tensor, Tensor, Tensor], None]:
    """A function that fills the input's gradient."""
    from . import kernels

    launch = _plan_launch(plan, True, grad.strides, indices.strides, result.strides)
    return partial(_run, kernels.backward, launch)


def _run(kernel: Any, launch: Launch, *tensors: Any) -> None:
    with torch.cuda.device_of(tensors[0]):
        kernel[(launch.tiles,)](*tensors, *launch.arguments, **launch.constants)


def _plan_launch(plan: Plan, backwards: bool, *strides: tuple[int, ...]) -> Launch:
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
    cells = _TILE_CELLS if prod(written) >= _TILE_CELLS * _ENOUGH_TILES else _SMALL_TILE_CELLS
    columns = _columns(width)
    rows = cells // columns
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


def _columns(width: int) -> int:
    """The widest tile of those that leave the fewest lanes idle past the end of a row."""
    if width < _COLUMNS[-1]:
        return 1 << (width - 1).bit_length()
    return min(_COLUMNS, key=lambda columns: -width % columns)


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
    turns = min(ceil_div(axis.span, axis.stride), axis.length) if backwards else axis.window
    return turns, axis.stride, axis.dilation, axis.before, axis.span
