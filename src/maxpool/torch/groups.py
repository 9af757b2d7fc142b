"""Maxima by group, with the signatures of torch_scatter, PyTorch Geometric and `torch.max`.

Of equal values the first wins, NaN wins, and the gradient goes to the one winner.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from . import group_operators, portable_groups, private
from .metadata import FLOATS

_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Return each group's largest value along `dim`, and its position, as torch_scatter does.

    >>> scatter_max(torch.tensor([1.0, 5.0, 2.0]), torch.tensor([2, 0, 2]))
    (tensor([5., 0., 2.]), tensor([1, 3, 2]))

    Args:
        src: The values.
        index: The group of each: a vector along `dim`, or a tensor that expands to the shape of
            `src` once axes are added at its end. A negative number belongs to no group.
        dim: The axis to pool.
        out: Earlier maxima. They compete too, win ties, and are updated in place.
        dim_size: The number of groups; by default the largest number plus one.

    An empty group has the value 0. Its position is `src.size(dim)`, as is that of a value that
    `out` keeps.
    """
    return _scatter(src, index, dim, out, dim_size, minimum=False)


def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Return each group's smallest value, and its position. The arguments are `scatter_max`'s.

    >>> scatter_min(torch.tensor([1.0, 5.0, 2.0]), torch.tensor([2, 0, 2]))
    (tensor([5., 0., 1.]), tensor([1, 3, 0]))
    """
    return _scatter(src, index, dim, out, dim_size, minimum=True)


def segment_max_csr(src: Tensor, indptr: Tensor) -> tuple[Tensor, Tensor]:
    """Return the largest value from each `indptr[i]` to before `indptr[i + 1]`, and its position.

    >>> segment_max_csr(torch.tensor([1.0, 5.0, 2.0]), torch.tensor([0, 2, 2, 3]))
    (tensor([5., 0., 2.]), tensor([1, 3, 2]))

    The segments lie along axis `indptr.dim() - 1`. Empty ones are as in `scatter_max`.
    """
    _check_types(src, indptr, "indptr")
    if not 1 <= indptr.ndim <= src.ndim or indptr.shape[-1] == 0:
        raise ValueError(
            f"`indptr` has shape {tuple(indptr.shape)}; give one with 1 to {src.ndim} axes, "
            "as `src` has, and at least one edge along the last"
        )
    indptr = _expanded(indptr, (*src.shape[: indptr.ndim - 1], indptr.shape[-1]), "indptr")
    pool = portable_groups.of_segments if private.transformed() else group_operators.segment_winners
    return pool(src, indptr)


def global_max_pool(x: Tensor, batch: Tensor | None, size: int | None = None) -> Tensor:
    """Return each graph's largest features, as PyTorch Geometric does.

    >>> global_max_pool(torch.tensor([[1.0, 8.0], [5.0, 7.0], [2.0, 6.0]]), torch.tensor([0, 0, 1]))
    tensor([[5., 8.],
            [2., 6.]])

    `batch` gives the graph of each node, or is None for a single graph. The nodes lie along the
    last axis but one. `size` is the number of graphs, and a graph without nodes gives zeros.
    """
    dim = -1 if x.ndim == 1 else -2
    if batch is None:
        return max(x, dim, keepdim=x.ndim <= 2)[0]
    if (x.requires_grad and torch.is_grad_enabled()) or private.transformed():
        return scatter_max(x, batch, dim, dim_size=size)[0]
    return group_operators.group_values(x, *_index_and_dim(x, batch, dim), size)


def max(input: Tensor, dim: int, keepdim: bool = False) -> Any:
    """Return the largest values along `dim` and their positions, as `torch.max` does.

    >>> max(torch.tensor([[1.0, 8.0], [5.0, 7.0]]), 0).indices
    tensor([1, 0])
    """
    if not _has_kernel(input, dim):
        return torch.max(input, dim, keepdim)
    values, positions = group_operators.axis_winners(input, dim % input.ndim)
    if not keepdim:
        values, positions = values.squeeze(dim), positions.squeeze(dim)
    return torch.return_types.max((values, positions))


def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Return the positions of the largest values, as `torch.argmax` does.

    >>> argmax(torch.tensor([[1.0, 8.0], [5.0, 7.0]]))
    tensor(1)
    """
    if not _has_kernel(input, 0 if dim is None else dim):
        return torch.argmax(input, dim, keepdim)
    if dim is None:
        return max(input.detach().reshape(-1), 0)[1].view([1] * input.ndim if keepdim else [])
    return max(input.detach(), dim, keepdim)[1]


def _has_kernel(x: Tensor, dim: Any) -> bool:
    """Return whether maxpool's kernels can reduce `x` along `dim`. Other calls go to PyTorch."""
    is_plain = x.device.type == "cpu" and x.layout == torch.strided and not x.is_nested
    has_axis = type(dim) is int and -x.ndim <= dim < x.ndim
    is_number = x.dtype in FLOATS or x.dtype in _INTEGERS
    return is_plain and has_axis and is_number and x.numel() > 0 and not private.transformed()


def _scatter(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, size: int | None, minimum: bool
) -> tuple[Tensor, Tensor]:
    index, dim = _index_and_dim(src, index, dim)
    pool = portable_groups.of_groups if private.transformed() else group_operators.group_winners
    if out is None:
        return pool(src, index, dim, size, minimum)
    if out.ndim != src.ndim or list(out.shape) != portable_groups.resized(src, dim, out.shape[dim]):
        raise ValueError(
            f"`out` has shape {tuple(out.shape)}; but for axis {dim}, "
            f"it must have that of `src`, {tuple(src.shape)}"
        )
    values, positions = pool(src, index, dim, out.shape[dim], minimum)
    keeps = (out <= values if minimum else out >= values) | (out != out)
    keeps = keeps | (positions == src.shape[dim])
    return out.copy_(torch.where(keeps, out, values)), positions.masked_fill(keeps, src.shape[dim])


def _index_and_dim(src: Tensor, index: Tensor, dim: int) -> tuple[Tensor, int]:
    """Expand `index` to the shape of `src` as torch_scatter does, and make `dim` non-negative."""
    _check_types(src, index, "index")
    if not -src.ndim <= dim < src.ndim:
        raise IndexError(f"`dim={dim}` does not fit a tensor of shape {tuple(src.shape)}")
    dim %= src.ndim
    if index.ndim == 1 and index.shape[0] != 1 and index.shape[0] != src.shape[dim]:
        raise ValueError(
            f"`index` has {index.shape[0]} group numbers, but the values have shape "
            f"{tuple(src.shape)} and are pooled along `dim={dim}`; "
            "give one number for each position along that axis"
        )
    shape = (*[1] * dim, *index.shape) if index.ndim == 1 else index.shape
    return _expanded(index.view(*shape, *[1] * (src.ndim - len(shape))), src.shape, "index"), dim


def _expanded(index: Tensor, shape: Any, name: str) -> Tensor:
    pairs = zip(index.shape, shape, strict=False)
    if index.ndim != len(shape) or any(own != 1 and own != wanted for own, wanted in pairs):
        raise ValueError(
            f"`{name}`, seen as shape {tuple(index.shape)}, does not expand to {tuple(shape)}"
        )
    return index.expand(shape)


def _check_types(src: Tensor, index: Tensor, name: str) -> None:
    if not isinstance(index, Tensor):
        raise TypeError(f"`{name}` has type {type(index).__name__}; give a tensor of integers")
    if index.dtype not in _INTEGERS:
        raise TypeError(f"`{name}` has type {index.dtype}; give integers")
    if index.device != src.device:
        raise ValueError(f"`{name}` is on {index.device}, but the values are on {src.device}")
