"""The `torch.ops.maxpool` operators and their gradients, and a short cut to them in eager mode."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from operator import or_
from typing import Any

import torch
from torch import Tensor

from . import compute
from .layout import empty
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


def call(x: Tensor, indexed: bool, learns: bool, *options: Any) -> Any:
    """Pool `x`. If it `learns`, which is to say needs a gradient, it must be `indexed`."""
    if not _unobserved(x):
        return (pool_with_indices if indexed else pool)(x, *options)
    return _Eager.apply(x, options) if learns else compute.forward(indexed, x, *options)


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
    def forward(ctx: Any, x: Tensor, options: tuple[Any, ...]) -> tuple[Tensor, Tensor]:
        results = compute.forward(True, x, *options)
        _remember(ctx, (x, *options), results)
        return results

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, _: None) -> tuple[Tensor | None, None]:
        return _gradient(ctx, grad)[0], None


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    """Keep the indices if there are any, and else the input, to find them in."""
    x, *ctx.options = inputs
    ctx.shape, ctx.indexed = x.shape, not isinstance(output, Tensor)
    ctx.save_for_backward(output[1] if ctx.indexed else x)
    ctx.set_materialize_grads(False)  # or autograd fills a tensor of zeros for the indices


def _gradient(ctx: Any, grad: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
    if grad is not None:
        (saved,) = ctx.saved_tensors
        indices = saved if ctx.indexed else pool_with_indices(saved.detach(), *ctx.options)[1]
        directly = not torch.is_grad_enabled() and _unobserved(grad)
        backward = compute.backward if directly else pool_backward
        grad = backward(grad, indices, ctx.shape, *ctx.options)
    return grad, *[None] * len(ctx.options)


def _remember_winners(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, indices, _, _, size, *_ = inputs
    ctx.rank, ctx.count = len(size), len(inputs)
    ctx.save_for_backward(indices)


def _second_gradient(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    (indices,) = ctx.saved_tensors
    planes = (*indices.shape[: -ctx.rank], -1 if indices.numel() else 0)
    winners = grad.reshape(planes).gather(-1, indices.reshape(planes).clamp(min=0))
    return winners.reshape(indices.shape).masked_fill(indices < 0, 0), *[None] * (ctx.count - 1)


def _fake_forward(indexed: bool, x: Tensor, channels_last: bool, *fields: Any) -> Any:
    windows = Windows(*fields)
    # Sizes may be symbols here, which PyTorch's own shape rule can take.
    shape = windows.pytorch_pool(x.new_empty(x.shape, dtype=torch.float32))[0].shape
    layout = shape, len(windows.size), channels_last
    values = empty(x, *layout, x.dtype)
    return (values, empty(x, *layout, torch.int64)) if indexed else values


def _fake_backward(
    grad: Tensor, indices: Tensor, shape: Sequence[int], channels_last: bool, *fields: Any
) -> Tensor:
    return empty(grad, shape, len(Windows(*fields).size), channels_last, grad.dtype)


def _register(operator: Any, real: Any, fake: Any, remember: Any, gradient: Any) -> None:
    for device in ("CPU", "CUDA"):
        _library.impl(operator, real, device)
    torch.library.register_fake(operator, fake, lib=_library)
    torch.library.register_autograd(operator, gradient, setup_context=remember, lib=_library)


for _operator, _indexed in ((pool, False), (pool_with_indices, True)):
    _real, _fake = partial(compute.forward, _indexed), partial(_fake_forward, _indexed)
    _register(_operator, _real, _fake, _remember, _gradient)
_register(pool_backward, compute.backward, _fake_backward, _remember_winners, _second_gradient)
