"""CUDA tensors: the engine's GPU kernels, on PyTorch's current stream and with its allocator."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from .. import dtypes
from ..engine.call import Call
from ..engine.policy import Route, takes_cuda_tensors
from ..geometry import Plan
from . import private
from .cpu import Fill, address, in_bytes
from .metadata import TensorMeta


def _route(compile: Callable[[], Fill], fallback: Fill) -> Fill:
    """Return a function that uses the GPU kernel if CUDA tensors are enabled, else `fallback`.

    The check is repeated here because an exported program calls the operators directly.
    """
    return Route(None, compile, fallback) if takes_cuda_tensors() else fallback


def forward(
    plan: Plan, x: TensorMeta, values: TensorMeta, positions: TensorMeta | None, fallback: Fill
) -> Fill:
    """Return a function that writes the values and any positions for an input like `x`."""

    def compile() -> Fill:
        from ..engine.gpu import job

        device = _device_number(x)
        run = job.Forward(_call(plan, x, positions), values.strides, device)
        size = run.scratch_bytes

        def fill(x: Tensor, values: Tensor, positions: Tensor | None) -> None:
            results = values.data_ptr(), 0 if positions is None else positions.data_ptr()
            scratch = torch.empty(size, dtype=torch.uint8, device=x.device) if size else None
            scratch_address = 0 if scratch is None else scratch.data_ptr()
            run(private.current_cuda_stream(device), address(x), results, scratch_address)

        return fill

    return _route(compile, fallback)


def backward(
    plan: Plan, grad: TensorMeta, positions: TensorMeta, result: TensorMeta, fallback: Fill
) -> Fill:
    """Return a function that writes the input's gradient, given indices or offsets."""

    def compile() -> Fill:
        from ..engine.gpu import job

        device = _device_number(grad)
        run = job.Backward(_call(plan, result, positions), grad.strides, positions.strides, device)

        def fill(grad: Tensor, positions: Tensor, result: Tensor) -> None:
            stream = private.current_cuda_stream(device)
            run(stream, address(grad), address(positions), result.data_ptr())

        return fill

    return _route(compile, fallback)


def _call(plan: Plan, x: TensorMeta, positions: TensorMeta | None) -> Call:
    dtype = dtypes.from_torch(x.dtype)
    call = Call(plan, dtype, in_bytes(x.strides, dtype))
    if positions is None:
        return call
    return call._replace(positions="indices" if positions.dtype == torch.int64 else "offsets")


def _device_number(x: TensorMeta) -> int:
    from ..adapters.cuda.libraries import Torch  # Import late, since this loads LLVM.

    return Torch(torch).device_number(x)
