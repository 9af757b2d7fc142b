"""What the operators do: allocate the results, and hand them to a device's kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..geometry import Plan
from . import cpu, cuda
from .layout import empty
from .windows import Windows


def forward(indexed: bool, x: Tensor, channels_last: bool, *fields: Any) -> Any:
    """The values, or the values and indices."""
    windows = Windows(*fields)
    plan = windows.plan(x.shape)
    layout = plan.out_shape, len(plan.axes), channels_last
    values = empty(x, *layout, x.dtype)
    if x.is_cpu and x.numel():
        indices = cpu.forward(x, plan, channels_last, values, indexed)
    else:
        indices = empty(x, *layout, torch.int64) if indexed else None
        if x.numel() and cuda.triton_works():
            cuda.forward(x, plan, values, indices)
        elif x.numel():
            for ours, theirs in zip((values, indices), windows.pytorch_pool(x), strict=True):
                if ours is not None:
                    ours.copy_(theirs)
    return (values, indices) if indexed else values


def backward(
    grad: Tensor, indices: Tensor, shape: Sequence[int], channels_last: bool, *fields: Any
) -> Tensor:
    """The gradient of an input of `shape`."""
    plan = Windows(*fields).plan(shape)
    _check_backward(grad, indices, plan)
    result = empty(grad, shape, len(plan.axes), channels_last, grad.dtype)
    if not result.numel():
        return result
    if grad.is_cuda and cuda.triton_works():
        cuda.backward(grad, indices, plan, result)
    elif not (grad.is_cpu and cpu.backward(grad, indices, plan, channels_last, result)):
        planes, grad, indices = (t.flatten(plan.axes[0]) for t in (result, grad, indices))
        lost = (indices < 0) | (indices >= planes.shape[-1])
        planes.zero_().scatter_add_(-1, indices.masked_fill(lost, 0), grad.masked_fill(lost, 0))
    return result


def _check_backward(grad: Tensor, indices: Tensor, plan: Plan) -> None:
    """The kernels trust all of this."""
    if not (
        grad.shape == indices.shape == plan.out_shape
        and grad.device == indices.device
        and grad.dtype in (torch.float32, torch.float64, torch.float16, torch.bfloat16)
        and indices.dtype == torch.int64
    ):
        given = (f"{t.dtype} {tuple(t.shape)} on {t.device}" for t in (grad, indices))
        raise RuntimeError(
            f"expected a float gradient and int64 indices of shape {plan.out_shape} on one "
            f"device, not {' and '.join(given)}"
        )
