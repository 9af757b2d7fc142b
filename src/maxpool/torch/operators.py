"""The `torch.ops.maxpool` operators and their gradients, and a short cut to them in eager mode."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from operator import or_
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from . import compute
from .layout import Form, describe, keeps_channels_last
from .windows import Windows

# The layout of the result, then the fields of `Windows`.
_OPTIONS = (
    "bool channels_last, SymInt[] size, int[] stride, int[] padding, int[] dilation, bool ceil_mode"
)

_library = torch.library.Library("maxpool", "DEF")
for _schema in (
    f"pool(Tensor x, {_OPTIONS}) -> Tensor",
    f"pool_with_indices(Tensor x, {_OPTIONS}) -> (Tensor, Tensor)",
    f"pool_backward(Tensor grad, Tensor indices, SymInt[] shape, {_OPTIONS}) -> Tensor",
):
    _library.define(_schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout))

pool = torch.ops.maxpool.pool.default
pool_with_indices = torch.ops.maxpool.pool_with_indices.default
pool_backward = torch.ops.maxpool.pool_backward.default


def call(x: Tensor, windows: Windows, indexed: bool) -> Any:
    """The values, or the values and indices. A gradient needs the indices either way."""
    learns = x.requires_grad and torch.is_grad_enabled()
    finds = indexed or learns
    if not _unobserved(x):
        last = keeps_channels_last(Form(*describe(x)), len(windows.size), windows.adaptive, finds)
        results = (pool_with_indices if finds else pool)(x, last, *windows)
    elif learns:
        results = _apply_eagerly(x, windows)
    else:
        results = compute.forward(x, indexed, None, windows).run(x)
    return results[0] if learns and not indexed else results


def transformed() -> bool:
    """Whether `torch.func` or forward derivatives are at work, for which these have no rules."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def _key_set(*names: str) -> int:
    keys = (torch.DispatchKeySet(getattr(torch.DispatchKey, name)) for name in names)
    return reduce(or_, keys).raw_repr()


_ORDINARY_TENSORS = {
    _key_set(device, f"Autocast{device}", *unless_in_inference_mode)
    for device in ("CPU", "CUDA")
    for unless_in_inference_mode in ((), ("ADInplaceOrView", f"Autograd{device}"))
}


def _unobserved(x: Tensor) -> bool:
    """Whether nothing could tell if the dispatcher is skipped.

    Its round trips through Python take longer than pooling a small tensor.
    """
    return (
        not torch.compiler.is_compiling()
        and torch._C._dispatch_keys(x).raw_repr() in _ORDINARY_TENSORS
        and not torch._C._len_torch_dispatch_stack()
        and not torch._C._is_torch_function_mode_enabled()
        and not torch.autograd._profiler_enabled()
    )


class _Eager(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, windows: Windows) -> tuple[Tensor, Tensor]:
        prepared = compute.forward(x, True, None, windows)
        results = prepared.run(x)
        _remember(ctx, x, prepared.channels_last, windows, results)
        return results

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, _: None) -> tuple[Tensor | None, None]:
        return _gradient(ctx, grad), None


# `Function.apply` itself only adds support for `torch.func`, whose calls never come here.
_apply_eagerly = super(torch.autograd.Function, _Eager).apply


def _remember(ctx: Any, x: Tensor, channels_last: bool, windows: Windows, output: Any) -> None:
    """Keep the indices if there are any, and else the input, to find them in."""
    indexed = isinstance(output, tuple)
    ctx.call = x.shape, channels_last, windows, indexed
    ctx.save_for_backward(output[1] if indexed else x)
    ctx.set_materialize_grads(False)  # or autograd fills a tensor of zeros for the indices


def _gradient(ctx: Any, grad: Tensor | None) -> Tensor | None:
    if grad is None:
        return None
    (saved,), (shape, channels_last, windows, indexed) = ctx.saved_tensors, ctx.call
    indices = saved if indexed else pool_with_indices(saved.detach(), channels_last, *windows)[1]
    if transformed():  # they may have begun after the forward pass
        return compute.portable_backward(grad, indices, shape, len(windows.size))
    if not torch.is_grad_enabled() and _unobserved(grad):
        return compute.backward(grad, indices, shape, channels_last, windows)
    return pool_backward(grad, indices, shape, channels_last, *windows)


def _remember_call(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    x, channels_last, *fields = inputs
    _remember(ctx, x, channels_last, Windows.of(*fields), output)


def _first_gradient(ctx: Any, grad: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
    return _gradient(ctx, grad), None, *[None] * len(Windows._fields)


def _remember_winners(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, indices, _, _, size, *_ = inputs
    ctx.rank, ctx.count = len(size), len(inputs)
    ctx.save_for_backward(indices)


def _second_gradient(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    (indices,) = ctx.saved_tensors
    planes = (*indices.shape[: -ctx.rank], -1 if indices.numel() else 0)
    winners = grad.reshape(planes).gather(-1, indices.reshape(planes).clamp(min=0))
    return winners.reshape(indices.shape).masked_fill(indices < 0, 0), *[None] * (ctx.count - 1)


def _forward(indexed: bool, x: Tensor, channels_last: bool, *fields: Any) -> Any:
    return compute.forward(x, indexed, channels_last, Windows.of(*fields)).run(x)


def _fake_forward(indexed: bool, x: Tensor, channels_last: bool, *fields: Any) -> Any:
    windows = Windows.of(*fields)
    # Sizes may be symbols here, which PyTorch's own shape rule can take.
    shape = windows.pytorch_pool(x.new_empty(x.shape, dtype=torch.float32))[0].shape
    values = Form(*describe(x)).resized(shape, len(windows.size), channels_last)
    return (values.empty(), values.of_indices().empty()) if indexed else values.empty()


def _backward(
    grad: Tensor, indices: Tensor, shape: Sequence[int], channels_last: bool, *fields: Any
) -> Tensor:
    return compute.backward(grad, indices, shape, channels_last, Windows.of(*fields))


def _fake_backward(
    grad: Tensor, indices: Tensor, shape: Sequence[int], channels_last: bool, size: Any, *_: Any
) -> Tensor:
    return Form(*describe(grad)).resized(shape, len(size), channels_last).empty()


def _register(operator: Any, real: Any, fake: Any, remember: Any, gradient: Any) -> None:
    for device in ("CPU", "CUDA"):
        _library.impl(operator, real, device)
    torch.library.register_fake(operator, fake, lib=_library)
    torch.library.register_autograd(operator, gradient, setup_context=remember, lib=_library)


for _operator, _indexed in ((pool, False), (pool_with_indices, True)):
    _real, _fake = partial(_forward, _indexed), partial(_fake_forward, _indexed)
    _register(_operator, _real, _fake, _remember_call, _first_gradient)
_register(pool_backward, _backward, _fake_backward, _remember_winners, _second_gradient)
