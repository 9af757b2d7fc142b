"""Pool by group with only PyTorch's own operators, for any device, layout and transform."""

from __future__ import annotations

import torch
from torch import Tensor


def of_groups(
    src: Tensor, index: Tensor, dim: int, size: int | None, minimum: bool
) -> tuple[Tensor, Tensor]:
    if size is None:
        size = max(int(index.max()) + 1, 0) if index.numel() else 0
    # Cells that belong to no group go into an extra group 0, which is dropped afterwards.
    slots, length = index.long().clamp(min=-1) + 1, src.shape[dim]
    shape, cells = resized(src, dim, size + 1), src.detach()
    extreme = "amin" if minimum else "amax"
    best = cells.new_zeros(shape).scatter_reduce(dim, slots, cells, extreme, include_self=False)
    is_best = (cells == best.gather(dim, slots)) | (cells != cells)
    rows = torch.arange(length, device=src.device).view(-1, *[1] * (src.ndim - dim - 1))
    candidates = torch.where(is_best, rows, length)
    positions = candidates.new_full(shape, length).scatter_reduce(dim, slots, candidates, "amin")
    positions = positions.narrow(dim, 1, size).clone(memory_format=torch.contiguous_format)
    return taken(src, positions, dim), positions


def of_segments(src: Tensor, indptr: Tensor) -> tuple[Tensor, Tensor]:
    dim, size = indptr.ndim - 1, indptr.shape[-1] - 1
    rows = torch.arange(src.shape[dim], device=src.device).expand(src.shape[: dim + 1])
    index = torch.searchsorted(indptr.long().contiguous(), rows.contiguous(), right=True) - 1
    index = index.masked_fill(index >= size, -1)
    index = index.view(*index.shape, *[1] * (src.ndim - dim - 1)).expand(src.shape)
    return of_groups(src, index, dim, size, False)


def taken(src: Tensor, positions: Tensor, dim: int) -> Tensor:
    """Return the cells of `src` at `positions`, and 0 for a position past the end."""
    if not (length := src.shape[dim]):
        return src.sum(dim, keepdim=True, dtype=src.dtype).expand(positions.shape).contiguous()
    cells = src.gather(dim, positions.clamp(max=length - 1))
    return cells.masked_fill(positions == length, 0).contiguous()


def gradient(grad: Tensor, positions: Tensor, dim: int, length: int) -> Tensor:
    result = grad.new_zeros(resized(grad, dim, length + 1)).scatter(dim, positions, grad)
    return result.narrow(dim, 0, length).contiguous()


def resized(x: Tensor, dim: int, length: int) -> list[int]:
    """Return the shape of `x`, with another length along `dim`."""
    return [*x.shape[:dim], length, *x.shape[dim + 1 :]]
