"""What the operators do: allocate the results, and hand them to a device's kernels.

A model repeats its calls, so all that follows from the tensors' forms is worked out once.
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
from .layout import FLOATS, Form, describe, keeps_channels_last
from .windows import Windows

# Writes the results: (x, values, positions or None) forward, (grad, positions, result) backward.
Fill = Callable[..., Any]


def decline(*_: object) -> Any:
    """A fallback for callers that have their own way: they get NotImplemented for a result."""
    return NotImplemented


class Forward(NamedTuple):
    """Pools tensors of one form."""

    channels_last: bool
    values: Form
    positions: Form | None
    fill: Fill

    def run(self, x: Tensor) -> Any:
        """The values, or the values and positions."""
        values = self.values.allocate()
        positions = self.positions.allocate() if self.positions else None
        if self.fill(x, values, positions) is NotImplemented:
            return NotImplemented
        return values if positions is None else (values, positions)


class Backward(NamedTuple):
    """Finds gradients of one form."""

    result: Form
    fill: Fill

    def run(self, grad: Tensor, positions: Tensor) -> Any:
        result = self.result.allocate()
        return NotImplemented if self.fill(grad, positions, result) is NotImplemented else result


def forward(x: Tensor, kind: Positions, channels_last: bool | None, windows: Windows) -> Forward:
    """Without `channels_last`, the results have the layout that PyTorch gives them."""
    return _prepared(prepare_forward, (describe(x),), kind, channels_last, windows)


def backward(
    grad: Tensor, positions: Tensor, shape: Sequence[int], channels_last: bool, windows: Windows
) -> Tensor:
    """The gradient of an input of `shape`, from indices or offsets."""
    forms = describe(grad), describe(positions)
    prepared = _prepared(prepare_backward, forms, tuple(shape), channels_last, windows)
    return prepared.run(grad, positions)


def _prepared(prepare: Callable[..., Any], forms: tuple[Any, ...], *options: Any) -> Any:
    key = prepare, forms, options, torch.get_num_threads(), settings.fingerprint()
    return PREPARED.get(key) or PREPARED.keep(key, prepare(*(Form(*f) for f in forms), *options))


def prepare_forward(
    x: Form,
    kind: Positions,
    channels_last: bool | None,
    windows: Windows,
    fallback: Fill | None = None,
) -> Forward:
    """`fallback` takes the place of the device's own, where no kernel is compiled."""
    rank, plan = len(windows.size), windows.plan(x.shape)
    if channels_last is None:
        channels_last = keeps_channels_last(x, rank, windows.adaptive, bool(kind))
    values = x.resized(plan.out_shape, rank, channels_last)
    positions = values.of(windows.position_dtype(kind)) if kind else None
    fill: Fill
    if 0 in values.shape:
        fill = _nothing
    elif x.device.type == "cpu" and _has_the_other_layout(x, rank, channels_last):
        other = prepare_forward(x, kind, not channels_last, windows, fallback)
        fill = partial(_copy_results, other.run)
    elif x.device.type == "cpu":
        fill = cpu.forward(plan, x, values, kind, fallback)
    else:
        theirs = fallback or partial(_copy_results, partial(_pytorchs_results, kind, windows))
        fill = cuda.forward(plan, x, values, positions, theirs)
    return Forward(channels_last, values, positions, fill)


def prepare_backward(
    grad: Form,
    positions: Form,
    shape: Sequence[int],
    channels_last: bool,
    windows: Windows,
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
    """Fills an empty result."""


def _has_the_other_layout(x: Form, rank: int, channels_last: bool) -> bool:
    """The CPU's kernels keep their input's layout, and PyTorch is the quickest at changing it."""
    return x.is_dense(rank, not channels_last) and not x.is_dense(rank, channels_last)


def _pytorchs_results(kind: Positions, windows: Windows, x: Tensor) -> tuple[Tensor, Tensor]:
    """PyTorch's own results, with this package's positions for empty windows and those of -inf."""
    # Its channels-last kernels index a window of nothing but -inf outside that window.
    values, indices = windows.pytorch_pool(x.contiguous() if kind else x)
    if kind == "offsets":
        return values, portable.offsets_of(indices, x.shape, windows)
    if kind and not all(axis.always_occupied for axis in windows.plan(x.shape).windows):
        offsets = portable.offsets_of(indices, x.shape, windows).to(torch.int32)
        indices = portable.indices_of(offsets, x.shape, windows)
    return values, indices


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
    windows: Windows, grad: Tensor, positions: Tensor, result: Tensor
) -> None:
    result.copy_(portable.backward(grad, positions, result.shape, windows))


def _check_backward(grad: Form, positions: Form, plan: Plan, windows: Windows) -> None:
    """The kernels trust all of this."""
    if not (
        grad.shape == positions.shape == plan.out_shape
        and grad.device == positions.device
        and grad.dtype in FLOATS
        and positions.dtype in (torch.int64, windows.position_dtype(windows.compact))
    ):
        given = (f"{t.dtype} {tuple(t.shape)} on {t.device}" for t in (grad, positions))
        raise RuntimeError(
            f"expected a float gradient, and int64 indices or these windows' offsets, of shape "
            f"{plan.out_shape} on one device, not {' and '.join(given)}"
        )
