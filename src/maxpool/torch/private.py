"""Every use of PyTorch's private interfaces. Each has a test in tests/pytorch/test_private.py."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Any

import torch
from torch import Tensor
from torch._jit_internal import boolean_dispatched
from torch._subclasses import FakeTensor
from torch.autograd import forward_ad

__all__ = ["FakeTensor"]

# This library links to the OpenMP runtime whose threads PyTorch uses.
LIBRARY_PATH = torch._C.__file__

# This is TorchInductor's function for allocating a CPU tensor. Unlike `torch.empty` it bypasses the
# dispatcher, which is slow just after a convolution has evicted its code from the CPU's cache.
empty_on_cpu = getattr(torch._C._dynamo.guards, "_empty_strided_cpu", None)


def transformed() -> bool:
    """Return whether a `torch.func` transform or forward-mode differentiation is active."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def key_set(*names: str) -> int:
    """Return the named dispatch keys as a bit set, which compares far faster than a key set."""
    keys = (torch.DispatchKeySet(getattr(torch.DispatchKey, name)) for name in names)
    return reduce(or_, keys).raw_repr()


_ORDINARY_TENSORS = {
    key_set(device, f"Autocast{device}", *unless_in_inference_mode)
    for device in ("CPU", "CUDA")
    for unless_in_inference_mode in ((), ("ADInplaceOrView", f"Autograd{device}"))
}
_ONLY_AUTOGRAD = {
    key_set(device, f"Autograd{device}", *if_it_has_a_kernel)
    for device in ("CPU", "CUDA")
    for if_it_has_a_kernel in ((), ("BackendSelect",))
}


def may_skip_dispatcher(x: Tensor) -> bool:
    """Return whether `x` can be pooled by a direct call, bypassing PyTorch's dispatcher.

    It can if it is an ordinary tensor, and no compiler, profiler, dispatch mode or function mode
    needs to see the call. Dispatching to a Python kernel takes longer than pooling a small tensor.
    """
    return (
        not torch.compiler.is_compiling()
        and torch._C._dispatch_keys(x).raw_repr() in _ORDINARY_TENSORS
        and not torch._C._len_torch_dispatch_stack()
        and not torch._C._is_torch_function_mode_enabled()
        and not torch.autograd._profiler_enabled()
    )


def only_gradients_remain(keys: torch.DispatchKeySet) -> bool:
    """Return whether only reverse-mode autograd lies between a call and its device's kernel."""
    return keys.raw_repr() in _ONLY_AUTOGRAD and forward_ad._current_level < 0


def current_cuda_stream(device: int) -> int:
    """Return the current CUDA stream's raw handle, faster than through `torch.cuda.Stream`."""
    return torch._C._cuda_getCurrentRawStream(device)


def plain_apply(function: Any) -> Callable[..., Any]:
    """Return the `apply` of an `autograd.Function` without its slow checks for `torch.func`."""
    return super(torch.autograd.Function, function).apply


def script_as(ours: Callable[..., Any], theirs: Callable[..., Any]) -> None:
    """Have TorchScript compile one of PyTorch's pooling functions in place of ours."""
    if theirs in boolean_dispatched:
        boolean_dispatched[ours] = boolean_dispatched[theirs]


def hide_from_compiler(function: Callable[..., Any]) -> None:
    """Keep `torch.compile` out of a function and all that it calls, at no cost to each call."""
    frames: Any = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))


def treat_as_constant(function: Any) -> None:
    """Have `torch.compile` call a function while it traces, and keep the result.

    `torch.compiler.assume_constant_result` does the same, but takes a second to import.
    """
    function._dynamo_marked_constant = True


def unregister(library: torch.library.Library) -> None:
    """Remove a library's kernels at once, even if something still refers to the library."""
    library._destroy()


def clear_dispatch_caches() -> None:
    """Clear the Python dispatcher's cache of pooling kernels, which may hold removed ones."""
    for rank in (1, 2, 3):
        getattr(torch.ops.aten, f"max_pool{rank}d").default._dispatch_cache.clear()
