"""Register the `torch.ops.maxpool` pooling operators and their gradients.

In eager mode, `call` bypasses PyTorch's dispatcher to save time.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..engine.call import Positions
from . import compute, portable, private
from .metadata import TensorMeta, keeps_channels_last, metadata_of
from .options import WindowOptions

# Every operator's schema ends with these arguments: the result's memory format, and then the fields
# of `WindowOptions`.
_OPTIONS = (
    "bool channels_last, SymInt[] size, int[] stride, int[] padding, int[] dilation, bool ceil_mode"
)

_library = torch.library.Library("maxpool", "DEF")
for _schema in (
    f"pool(Tensor x, {_OPTIONS}) -> Tensor",
    f"pool_with_indices(Tensor x, {_OPTIONS}) -> (Tensor, Tensor)",
    f"pool_with_offsets(Tensor x, {_OPTIONS}) -> (Tensor, Tensor)",
    f"pool_backward(Tensor grad, Tensor indices, SymInt[] shape, {_OPTIONS}) -> Tensor",
    f"pool_backward_offsets(Tensor grad, Tensor offsets, SymInt[] shape, {_OPTIONS}) -> Tensor",
):
    _library.define(_schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout))

pool = torch.ops.maxpool.pool.default
pool_with_indices = torch.ops.maxpool.pool_with_indices.default
pool_with_offsets = torch.ops.maxpool.pool_with_offsets.default
pool_backward = torch.ops.maxpool.pool_backward.default
pool_backward_offsets = torch.ops.maxpool.pool_backward_offsets.default

_FORWARD: dict[Positions, Any] = {
    "": pool,
    "indices": pool_with_indices,
    "offsets": pool_with_offsets,
}


def call(x: Tensor, windows: WindowOptions, indexed: bool) -> Any:
    """Pool `x` with autograd support. Return the values, and the indices too if `indexed`."""
    needs_grad = x.requires_grad and torch.is_grad_enabled()
    kind: Positions = "indices" if indexed else windows.narrowest_positions() if needs_grad else ""
    if not private.may_skip_dispatcher(x):
        meta, rank = TensorMeta(*metadata_of(x)), len(windows.size)
        last = keeps_channels_last(meta, rank, windows.is_adaptive(), indexed or needs_grad)
        results = _FORWARD[kind](x, last, *windows)
    elif needs_grad:
        results = _apply_eagerly(x, kind, windows)
    else:
        results = compute.forward(x, kind, None, windows).run(x)
    return results[0] if needs_grad and not indexed else results


class _Eager(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, kind: Positions, windows: WindowOptions
    ) -> tuple[Tensor, Tensor]:
        prepared = compute.forward(x, kind, None, windows)
        results = prepared.run(x)
        _save(ctx, x, prepared.channels_last, windows, results)
        return results

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, _: None) -> tuple[Tensor | None, None, None]:
        return _gradient(ctx, grad), None, None


# `plain_apply` skips PyTorch's checks for `torch.func` transforms. That is safe, because calls
# under a transform never get here.
_apply_eagerly = private.plain_apply(_Eager)


def _save(ctx: Any, x: Tensor, channels_last: bool, windows: WindowOptions, output: Any) -> None:
    """Save the positions for the backward pass, or the input if no positions were computed."""
    found = isinstance(output, tuple)
    ctx.call = x.shape, channels_last, windows, found
    ctx.save_for_backward(output[1] if found else x)
    # Otherwise autograd would fill a tensor of zeros as the positions' gradient.
    ctx.set_materialize_grads(False)


def _gradient(ctx: Any, grad: Tensor | None) -> Tensor | None:
    if grad is None:
        return None
    (positions,), (shape, channels_last, windows, found) = ctx.saved_tensors, ctx.call
    if not found:
        _, positions = _FORWARD[windows.narrowest_positions()](
            positions.detach(), channels_last, *windows
        )
    # The backward pass may run under a `torch.func` transform, such as `vmap`, even if the forward
    # pass did not. It must then use the version that is built from PyTorch's own operators.
    if private.transformed():
        return portable.backward(grad, positions, shape, windows)
    if not torch.is_grad_enabled() and private.may_skip_dispatcher(grad):
        return compute.backward(grad, positions, shape, channels_last, windows)
    operator = pool_backward if positions.dtype == torch.int64 else pool_backward_offsets
    return operator(grad, positions, shape, channels_last, *windows)


def _save_call(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    x, channels_last, *fields = inputs
    _save(ctx, x, channels_last, WindowOptions.of(*fields), output)


def _first_gradient(ctx: Any, grad: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
    return _gradient(ctx, grad), None, *[None] * len(WindowOptions._fields)


def _save_winners(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, positions, _, _, *fields = inputs
    ctx.windows, ctx.count = WindowOptions.of(*fields), len(inputs)
    ctx.save_for_backward(positions)


def _second_gradient(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    (positions,) = ctx.saved_tensors
    return portable.winners(grad, positions, ctx.windows), *[None] * (ctx.count - 1)


def _forward(kind: Positions, x: Tensor, channels_last: bool, *fields: Any) -> Any:
    return compute.forward(x, kind, channels_last, WindowOptions.of(*fields)).run(x)


def _fake_forward(kind: Positions, x: Tensor, channels_last: bool, *fields: Any) -> Any:
    windows = WindowOptions.of(*fields)
    # Sizes may be symbolic here, so let PyTorch's own operator work out the output shape.
    shape = windows.pytorch_pool(x.new_empty(x.shape, dtype=torch.float32))[0].shape
    values = TensorMeta(*metadata_of(x)).resized(shape, len(windows.size), channels_last)
    if not kind:
        return values.empty()
    return values.empty(), values.with_dtype(windows.position_dtype(kind)).empty()


def _backward(
    grad: Tensor, positions: Tensor, shape: Sequence[int], channels_last: bool, *fields: Any
) -> Tensor:
    return compute.backward(grad, positions, shape, channels_last, WindowOptions.of(*fields))


def _fake_backward(
    grad: Tensor, positions: Tensor, shape: Sequence[int], channels_last: bool, size: Any, *_: Any
) -> Tensor:
    return TensorMeta(*metadata_of(grad)).resized(shape, len(size), channels_last).empty()


def _register(operator: Any, real: Any, fake: Any, remember: Any, gradient: Any) -> None:
    for device in ("CPU", "CUDA"):
        _library.impl(operator, real, device)
    torch.library.register_fake(operator, fake, lib=_library)
    torch.library.register_autograd(operator, gradient, setup_context=remember, lib=_library)


for _kind, _operator in _FORWARD.items():
    _real, _fake = partial(_forward, _kind), partial(_fake_forward, _kind)
    _register(_operator, _real, _fake, _save_call, _first_gradient)
for _operator in (pool_backward, pool_backward_offsets):
    _register(_operator, _backward, _fake_backward, _save_winners, _second_gradient)
