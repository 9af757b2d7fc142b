"""Gradients and positions in PyTorch's own operators, which work on any device and transform."""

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
    """The gradient of an input of `shape`."""
    rank, indices = len(windows.size), indices_of(positions, shape, windows)
    planes, cells = prod(shape[:-rank]), prod(shape[-rank:])
    lost = (indices < 0) | (indices >= cells)
    starts = torch.arange(planes, device=grad.device).view(*shape[:-rank], *[1] * rank) * cells
    places, parts = indices.masked_fill(lost, 0) + starts, grad.masked_fill(lost, 0)
    # In one dimension, the CPU adds in order and rounds at each step, as the kernels do.
    summed = grad.new_zeros(planes * cells).index_add(0, places.flatten(), parts.flatten())
    return summed.view(shape)


def winners(x: Tensor, positions: Tensor, windows: WindowOptions) -> Tensor:
    """The cells of `x` at these positions, and 0 for an empty window."""
    indices = indices_of(positions, x.shape, windows)
    planes = (*indices.shape[: -len(windows.size)], -1 if indices.numel() else 0)
    found = x.reshape(planes).gather(-1, indices.reshape(planes).clamp(min=0))
    return found.reshape(indices.shape).masked_fill(indices < 0, 0)


def indices_of(positions: Tensor, shape: Sequence[int], windows: WindowOptions) -> Tensor:
    """Indices, from indices or offsets."""
    if positions.dtype == torch.int64:
        return positions
    return to_indices(positions.long(), _taps(positions, shape, windows))


def pytorchs_results(kind: Positions, windows: WindowOptions, x: Tensor) -> tuple[Tensor, Tensor]:
    """Values and positions from PyTorch's own pooling, with -1 as the index of an empty window."""
    # Channels-last kernels index a window of nothing but -inf outside that window. Flattening
    # avoids them even where `contiguous` would not, for a tensor that fits both formats.
    values, indices = windows.pytorch_pool(x.flatten().view(x.shape) if kind else x)
    if not kind or windows.is_adaptive():
        return values, indices
    taps = _taps(indices, x.shape, windows)
    if kind == "offsets":
        return values, to_offsets(indices, taps)
    if max(windows.dilation) > 1:  # only then can a window be empty
        return values, to_indices(to_offsets(indices, taps), taps)
    return values, indices


def _taps(result: Tensor, shape: Sequence[int], windows: WindowOptions) -> list[Taps]:
    """Made without a `Plan`, because sizes may be symbolic here."""
    taps = []
    for axis in range(-len(windows.size), 0):
        numbers = torch.arange(result.shape[axis], device=result.device)
        starts = numbers * windows.stride[axis] - windows.padding[axis]
        starts = starts.view(result.shape[axis], *[1] * (-1 - axis))
        taps.append(Taps(shape[axis], windows.size[axis], windows.dilation[axis], starts))
    return taps
