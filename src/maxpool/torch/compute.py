"""Implement the PyTorch pooling operators: allocate the outputs, and run CPU or CUDA kernels.

A model repeats its calls, so each is prepared once and cached by its tensors' metadata.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import settings
from ..engine.caches import PREPARED
from ..engine.call import Positions
from ..geometry import Plan
from . import cpu, cuda, portable
from .cpu import Fill
from .metadata import FLOATS, TensorMeta, keeps_channels_last, metadata_of
from .options import WindowOptions


def decline(*_: object) -> Any:
    """Return NotImplemented, which tells the caller to use PyTorch's own pooling instead.

    Pass this as the `fallback` of `prepare_forward` or `prepare_backward`, which runs whenever no
    compiled kernel is available.
    """
    return NotImplemented


class Forward(NamedTuple):
    """A prepared forward pass, for tensors of one shape, layout, type and device."""

    channels_last: bool
    values: TensorMeta
    positions: TensorMeta | None
    fill: Fill

    def run(self, x: Tensor) -> Any:
        """Pool `x`. Return the values, or (values, argmax positions) if both were planned."""
        values = self.values.allocate()
        positions = self.positions.allocate() if self.positions else None
        if self.fill(x, values, positions) is NotImplemented:
            return NotImplemented
        return values if positions is None else (values, positions)


class Backward(NamedTuple):
    """A backward pass of max pooling, planned for tensors of one shape, layout, type and device."""

    result: TensorMeta
    fill: Fill

    def run(self, grad: Tensor, positions: Tensor) -> Any:
        result = self.result.allocate()
        return NotImplemented if self.fill(grad, positions, result) is NotImplemented else result


def forward(
    x: Tensor, kind: Positions, channels_last: bool | None, windows: WindowOptions
) -> Forward:
    """Return the planned forward pass for tensors like `x`, from a cache if possible.

    If `channels_last` is None, the result gets the memory format that PyTorch's own pooling gives.
    """
    return _prepared(prepare_forward, (metadata_of(x),), kind, channels_last, windows)


def backward(
    grad: Tensor,
    positions: Tensor,
    shape: Sequence[int],
    channels_last: bool,
    windows: WindowOptions,
) -> Tensor:
    """Return the gradient of max pooling with respect to its input, which has the given `shape`.

    `grad` is the gradient of the output. `positions` holds the argmax positions that the forward
    pass saved, as flat indices or as offsets within their windows.
    """
    tensors = metadata_of(grad), metadata_of(positions)
    prepared = _prepared(prepare_backward, tensors, tuple(shape), channels_last, windows)
    return prepared.run(grad, positions)


def _prepared(prepare: Callable[..., Any], tensors: tuple[Any, ...], *options: Any) -> Any:
    key = prepare, tensors, options, torch.get_num_threads(), settings.fingerprint()
    return PREPARED.get(key) or PREPARED.keep(
        key, prepare(*(TensorMeta(*f) for f in tensors), *options)
    )


def prepare_forward(
    x: TensorMeta,
    kind: Positions,
    channels_last: bool | None,
    windows: WindowOptions,
    fallback: Fill | None = None,
) -> Forward:
    """Plan the forward pass for tensors that have the shape, strides, dtype and device of `x`.

    The function `fallback` computes the result whenever no compiled kernel is available. It
    defaults to a NumPy implementation on a CPU, and to PyTorch's own operator on a GPU.
    """
    rank, plan = len(windows.size), windows.plan(x.shape)
    if channels_last is None:
        channels_last = keeps_channels_last(x, rank, windows.is_adaptive(), bool(kind))
    values = x.resized(plan.out_shape, rank, channels_last)
    positions = values.with_dtype(windows.position_dtype(kind)) if kind else None
    fill: Fill
    if 0 in values.shape:
        fill = _nothing
    elif x.device.type == "cpu" and _has_the_other_layout(x, rank, channels_last):
        other = prepare_forward(x, kind, not channels_last, windows, fallback)
        fill = partial(_copy_results, other.run)
    elif x.device.type == "cpu":
        fill = cpu.forward(plan, x, values, kind, fallback)
    else:
        theirs = fallback or partial(
            _copy_results, partial(portable.pytorchs_results, kind, windows)
        )
        fill = cuda.forward(plan, x, values, positions, theirs)
    return Forward(channels_last, values, positions, fill)


def prepare_backward(
    grad: TensorMeta,
    positions: TensorMeta,
    shape: Sequence[int],
    channels_last: bool,
    windows: WindowOptions,
    fallback: Fill | None = None,
) -> Backward:
    plan = windows.plan(shape)
    _check_backward(grad, positions, plan, windows)
    result = grad.resized(shape, len(plan.axes), channels_last)
    fill: Fill = fallback or partial(_copy_portable_gradient, windows)
    if 0 in shape:
        fill = _nothing
    elif grad.device.type == "cpu":
        fill = cpu.backward(plan, grad, positions, channels_last, fill)
    else:
        fill = cuda.backward(plan, grad, positions, result, fill)
    return Backward(result, fill)


def _nothing(*_: object) -> None:
    """Do nothing, since an empty result needs no filling."""


def _has_the_other_layout(x: TensorMeta, rank: int, channels_last: bool) -> bool:
    """Return whether `x` is channels-first while the result must be channels-last, or the reverse.

    CPU kernels write in their input's memory format, so the result must then be copied.
    """
    return x.is_dense(rank, not channels_last) and not x.is_dense(rank, channels_last)


def _copy_results(
    pool: Callable[[Tensor], Any], x: Tensor, values: Tensor, positions: Tensor | None
) -> Any:
    if (pooled := pool(x)) is NotImplemented:
        return NotImplemented
    values.copy_(pooled if isinstance(pooled, Tensor) else pooled[0])
    if positions is not None:
        positions.copy_(pooled[1])
    return None


def _copy_portable_gradient(
    windows: WindowOptions, grad: Tensor, positions: Tensor, result: Tensor
) -> None:
    result.copy_(portable.backward(grad, positions, result.shape, windows))


def _check_backward(
    grad: TensorMeta, positions: TensorMeta, plan: Plan, windows: WindowOptions
) -> None:
    """Raise RuntimeError for a wrong shape, dtype or device, which the kernels do not check."""
    if not (
        grad.shape == positions.shape == plan.out_shape
        and grad.device == positions.device
        and grad.dtype in FLOATS
        and positions.dtype in (torch.int64, windows.position_dtype(windows.narrowest_positions()))
    ):
        given = (f"{t.dtype} {tuple(t.shape)} on {t.device}" for t in (grad, positions))
        raise RuntimeError(
            f"expected a float gradient, and int64 indices or these windows' offsets, of shape "
            f"{plan.out_shape} on one device, not {' and '.join(given)}"
        )
