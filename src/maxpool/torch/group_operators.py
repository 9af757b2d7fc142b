"""Register the `torch.ops.maxpool` operators that reduce by group, by segment or along an axis.

For the backward pass they save only the argmax positions.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import portable_groups, private, winners
from .portable_groups import resized

_library = torch.library.Library("maxpool", "FRAGMENT")


def _define(schema: str, real: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    name = _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    # Hide the operator's Python implementation from `torch.compile`, which would otherwise trace
    # into it when the operator runs eagerly after a graph break.
    if torch.__version__ < "2.7":
        # This public API adds overhead to every call and imports the compiler, so it is used only
        # where PyTorch is too old for `hide_from_compiler`.
        real = torch.compiler.disable(real)
    else:
        private.hide_from_compiler(real)
    _library.impl(name, real, "CompositeExplicitAutograd")
    torch.library.register_fake(f"maxpool::{name}", fake, lib=_library)
    return getattr(torch.ops.maxpool, name).default


def _fake_winners(src: Tensor, dim: int, size: Any) -> tuple[Tensor, Tensor]:
    size = torch.library.get_ctx().new_dynamic_size() if size is None else size
    shape = resized(src, dim, size)
    return src.new_empty(shape), src.new_empty(shape, dtype=torch.int64)


group_winners = _define(
    "group_winners(Tensor src, Tensor index, int dim, SymInt? size, bool minimum)"
    " -> (Tensor, Tensor)",
    winners.of_groups,
    lambda src, index, dim, size, minimum: _fake_winners(src, dim, size),
)
group_values = _define(
    "group_values(Tensor src, Tensor index, int dim, SymInt? size) -> Tensor",
    winners.values_of_groups,
    lambda src, index, dim, size: _fake_winners(src, dim, size)[0],
)
segment_winners = _define(
    "segment_winners(Tensor src, Tensor indptr) -> (Tensor, Tensor)",
    winners.of_segments,
    lambda src, indptr: _fake_winners(src, indptr.ndim - 1, indptr.shape[-1] - 1),
)
axis_winners = _define(
    "axis_winners(Tensor src, int dim) -> (Tensor, Tensor)",
    winners.of_axis,
    lambda src, dim: _fake_winners(src, dim, 1),
)
winners_backward = _define(
    "winners_backward(Tensor grad, Tensor positions, int dim, SymInt length) -> Tensor",
    winners.gradient,
    lambda grad, positions, dim, length: grad.new_empty(resized(grad, dim, length)),
)


def _save_positions(dim_of: Callable[..., int], ctx: Any, inputs: Any, output: Any) -> None:
    ctx.dim, ctx.count = dim_of(*inputs), len(inputs)
    ctx.length = inputs[0].shape[ctx.dim]
    ctx.save_for_backward(output[1])
    # The argmax positions have no gradient. Have autograd pass None for it, rather than allocate a
    # tensor of zeros.
    ctx.set_materialize_grads(False)


def _first_gradient(ctx: Any, grad: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    if grad is not None:
        backward = portable_groups.gradient if private.transformed() else winners_backward
        grad = backward(grad, ctx.saved_tensors[0], ctx.dim, ctx.length)
    return grad, *[None] * (ctx.count - 1)


def _save_for_second_gradient(ctx: Any, inputs: Any, output: Tensor) -> None:
    _, positions, ctx.dim, _ = inputs
    ctx.save_for_backward(positions)


def _second_gradient(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return portable_groups.taken(grad, ctx.saved_tensors[0], ctx.dim), None, None, None


_differentiate = partial(torch.library.register_autograd, lib=_library)
_differentiate(winners_backward, _second_gradient, setup_context=_save_for_second_gradient)
for _operator, _dim_of in (
    (group_winners, lambda src, index, dim, *_: dim),
    (segment_winners, lambda src, indptr: indptr.ndim - 1),
    (axis_winners, lambda src, dim: dim),
):
    _differentiate(_operator, _first_gradient, setup_context=partial(_save_positions, _dim_of))
