"""Pooling and its gradients, written with PyTorch's own operators as a fallback.

They work on every device, and under `torch.func` transforms.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor

from ..engine.call import Positions
from ..engine.offsets import Taps, to_indices, to_offsets
from .options import WindowOptions


def backward(
    grad: Tensor, positions: Tensor, shape: Sequence[int], windows: WindowOptions
) -> Tensor:
    """Compute the gradient of an input of `shape`, using only PyTorch's own operators."""
    rank, indices = len(windows.size), indices_of(positions, shape, windows)
    planes, cells = prod(shape[:-rank]), prod(shape[-rank:])
    lost = (indices < 0) | (indices >= cells)
    starts = torch.arange(planes, device=grad.device).view(*shape[:-rank], *[1] * rank) * cells
    places, parts = indices.masked_fill(lost, 0) + starts, grad.masked_fill(lost, 0)
    # On a flat CPU tensor, `index_add` adds in order and rounds at each step, as our kernels do.
    summed = grad.new_zeros(planes * cells).index_add(0, places.flatten(), parts.flatten())
    return summed.view(shape)


def winners(x: Tensor, positions: Tensor, windows: WindowOptions) -> Tensor:
    """Gather the cells of `x` at `positions`, with 0 for an empty window."""
    indices = indices_of(positions, x.shape, windows)
    planes = (*indices.shape[: -len(windows.size)], -1 if indices.numel() else 0)
    found = x.reshape(planes).gather(-1, indices.reshape(planes).clamp(min=0))
    return found.reshape(indices.shape).masked_fill(indices < 0, 0)


def indices_of(positions: Tensor, shape: Sequence[int], windows: WindowOptions) -> Tensor:
    """Return `positions` as flat indices, converting them if they are window offsets."""
    if positions.dtype == torch.int64:
        return positions
    return to_indices(positions.long(), _taps(positions, shape, windows))


def pytorchs_results(kind: Positions, windows: WindowOptions, x: Tensor) -> tuple[Tensor, Tensor]:
    """Pool with PyTorch's own operator, and return values and positions in maxpool's form."""
    # PyTorch's channels-last kernels give an index outside the window if it holds only -inf. Some
    # shapes count as both contiguous and channels-last, and `contiguous()` leaves their strides
    # alone. Flattening and reshaping resets the strides, which avoids those kernels.
    values, indices = windows.pytorch_pool(x.flatten().view(x.shape) if kind else x)
    if not kind or windows.is_adaptive():
        return values, indices
    taps = _taps(indices, x.shape, windows)
    if kind == "offsets":
        return values, to_offsets(indices, taps)
    if max(windows.dilation) > 1:  # Only a dilated window can be empty, and need the index -1.
        return values, to_indices(to_offsets(indices, taps), taps)
    return values, indices


def _taps(result: Tensor, shape: Sequence[int], windows: WindowOptions) -> list[Taps]:
    """Return the size, dilation and start positions of the windows along each pooled axis.

    They are needed to convert between offsets within windows and flat indices. The usual geometry
    class, `Plan`, is avoided because sizes may be symbolic under `torch.compile`.
    """
    taps = []
    for axis in range(-len(windows.size), 0):
        numbers = torch.arange(result.shape[axis], device=result.device)
        starts = numbers * windows.stride[axis] - windows.padding[axis]
        starts = starts.view(result.shape[axis], *[1] * (-1 - axis))
        taps.append(Taps(shape[axis], windows.size[axis], windows.dilation[axis], starts))
    return taps
