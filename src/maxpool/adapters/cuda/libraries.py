"""One interface to PyTorch and CuPy: array metadata, allocation and the current stream."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from ... import dtypes
from ...engine.call import Call
from ...engine.gpu.driver import DriverError
from ...engine.request import Request

_NOT_NVIDIA = "{} is built for ROCm, and the kernels are for NVIDIA's GPUs"


class Torch:
    def __init__(self, module: Any) -> None:
        self.module, self.array_type = module, module.Tensor
        self.dtype = cache(self._dtype)

    def _dtype(self, dtype: np.dtype) -> Any:
        return getattr(self.module, "bfloat16" if dtypes.is_bfloat16(dtype) else dtype.name)

    def uncompiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Hide `function` from `torch.compile`, which cannot trace a kernel launch."""
        compiler = self.module.compiler
        return compiler.disable(function) if compiler.is_compiling() else function

    def checked(self, x: Any) -> Any:
        dtypes.check_no_gradient(x)
        if x.layout != self.module.strided or x.is_nested:
            raise TypeError("x is a sparse or nested tensor; give a dense one")
        if not x.data_ptr() and x.numel():
            raise RuntimeError("cannot pool a tensor that has no storage")
        return x.resolve_neg() if x.is_neg() else x

    def metadata_of(self, x: Any) -> Hashable:
        return x.shape, x.stride(), x.dtype, x.device

    def call_for(self, x: Any, request: Request) -> Call:
        dtype, shape, nodata = dtypes.from_torch(x.dtype), tuple(x.shape), request.nodata
        # NumPy cannot round to bfloat16, so let PyTorch round the nodata value.
        if dtype == dtypes.BFLOAT16_BITS and nodata is not None:
            single = dtypes.scalar_of(np.dtype(np.float32), "nodata", nodata).item()
            rounded = self.module.tensor(single, dtype=x.dtype, device="cpu")
            bits = np.int16(rounded.view(self.module.int16).item()).tobytes()
            return self.call_for(x, request._replace(nodata=None))._replace(nodata_bits=bits)
        call = request.call_for(SimpleNamespace(dtype=dtype), shape)
        return call._replace(strides=tuple(step * dtype.itemsize for step in x.stride()))

    def device_number(self, x: Any) -> int:
        if self.module.version.hip:
            raise DriverError(_NOT_NVIDIA.format("PyTorch"))
        return x.device.index

    def stream(self, device: int) -> int:
        return self.module.cuda.current_stream(device).cuda_stream

    def address(self, x: Any) -> int:
        return x.data_ptr()

    def empty(
        self, x: Any, shape: Sequence[int], strides: Sequence[int], _: object, dtype: np.dtype
    ) -> Any:
        return self.module.empty_strided(shape, strides, dtype=self.dtype(dtype), device=x.device)

    def copy(self, values: Any, out: Any) -> None:
        out.copy_(values)

    def would_free_captured_memory(self, device: int) -> bool:
        """Return whether an array freed now could be reused while a CUDA graph writes to it.

        In PyTorch it cannot, since each captured graph has a memory pool of its own.
        """
        return False

    def on_device_of(self, x: Any) -> Any:
        """Return a context in which new arrays are made on `x`'s device."""
        return x.device

    def cast(self, x: Any, dtype: np.dtype) -> Any:
        return x.to(self.dtype(dtype))


class CuPy:
    def __init__(self, module: Any) -> None:
        self.module, self.array_type = module, module.ndarray

    def dtype(self, dtype: np.dtype) -> np.dtype:
        return dtype

    def uncompiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function

    def checked(self, x: Any) -> Any:
        return x

    def metadata_of(self, x: Any) -> Hashable:
        return x.shape, x.strides, x.dtype, x.device.id

    def call_for(self, x: Any, request: Request) -> Call:
        return request.call_for(x)._replace(strides=x.strides)

    def device_number(self, x: Any) -> int:
        if self.module.cuda.runtime.is_hip:
            raise DriverError(_NOT_NVIDIA.format("CuPy"))
        return x.device.id

    def stream(self, device: int) -> int:
        with self.module.cuda.Device(device):
            return self.module.cuda.get_current_stream().ptr

    def address(self, x: Any) -> int:
        return x.data.ptr

    def empty(
        self, x: Any, shape: Sequence[int], _: object, order: Sequence[int], dtype: np.dtype
    ) -> Any:
        with self.on_device_of(x):
            in_memory = self.module.empty([shape[axis] for axis in order], dtype)
        return in_memory.transpose([order.index(axis) for axis in range(len(order))])

    def copy(self, values: Any, out: Any) -> None:
        with self.on_device_of(out):
            out[...] = values

    def would_free_captured_memory(self, device: int) -> bool:
        """Return whether a CUDA graph is being captured on `device`'s current stream.

        If an array were freed during the capture, CuPy would reuse its memory, although the graph
        writes to that memory whenever it is launched.
        """
        with self.module.cuda.Device(device):
            return self.module.cuda.get_current_stream().is_capturing()

    def on_device_of(self, x: Any) -> Any:
        return self.module.cuda.Device(x.device.id)

    def cast(self, x: Any, dtype: np.dtype) -> Any:
        return x.astype(dtype)


Library = Torch | CuPy


def library_of(x: Any) -> Library:
    return _library(*((Torch, "torch") if hasattr(x, "data_ptr") else (CuPy, "cupy")))


@cache
def _library(kind: Callable[[Any], Library], name: str) -> Library:
    return kind(sys.modules[name])
