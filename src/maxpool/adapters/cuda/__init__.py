"""Pool PyTorch and CuPy arrays on a CUDA device. Results stay there, and no call synchronizes."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...engine.caches import PREPARED, exact_key
from ...engine.call import Call
from ...engine.gpu import job
from ...engine.gpu.driver import DriverError
from ...engine.memory import dense_strides, memory_order
from ...engine.request import Request
from .libraries import Library, library_of
from .positions import Converter

_MOST_AXES = 3
_BYTES = np.dtype(np.uint8)

# This list keeps alive the arrays that captured CuPy graphs write to. There is no way to learn that
# a graph is gone, so they are never freed.
_captured: list[Any] = []


def pool(x: Any, request: Request, out: Any = None) -> Any:
    library = library_of(x)
    return library.uncompiled(_pool)(library, x, request, out)


def _pool(library: Library, x: Any, request: Request, out: Any) -> Any:
    x = library.checked(x)
    given = exact_key(request[:])
    key = given, library, library.metadata_of(x)
    try:
        if (prepared := PREPARED.get(key)) is None:
            prepared = _Prepared(library, x, request)
            if given is not None:
                PREPARED.keep(key, prepared)
        if out is None:
            return prepared.run(x)
        prepared.check_out(x, out)
        # Pool into a new array and copy that to `out` afterwards. `out` may overlap `x`, so writing
        # to it directly could overwrite input that has not been read yet.
        values = prepared.run(x)
    except DriverError as error:
        raise RuntimeError(f"cannot pool x on its GPU: {error}; copy it to the host") from None
    library.copy(values, out)
    return out


class _Prepared:
    """Pools arrays of one shape, layout, type and device."""

    def __init__(self, library: Library, x: Any, request: Request) -> None:
        self._library, self._call = library, (call := _call_for(library, x, request))
        # Pooling with "minmax" gives two results, the minima and the maxima. Each is converted to
        # its public form separately, by the function that converts the result of "max".
        each = request._replace(extreme="max")
        self._wrap = each.wrapper(call.plan, Converter(call.plan, call.nodata_bits))
        self._shape, self._order = call.plan.out_shape, memory_order(x.shape, call.strides)
        self._strides = dense_strides(self._shape, self._order, 1)
        self._device, self._count = library.device_number(x), len(call.each_extreme)
        self._job = None if 0 in self._shape else job.Forward(call, self._strides, self._device)

    def run(self, x: Any) -> Any:
        library, call = self._library, self._call
        layout = x, self._shape, self._strides, self._order
        pooled = [
            (
                library.empty(*layout, call.dtype),
                library.empty(*layout, call.position_dtype) if call.positions else None,
            )
            for _ in range(self._count)
        ]
        if self._job:
            results = [0 if a is None else library.address(a) for pair in pooled for a in pair]
            # Freeing the scratch early is safe: both libraries reuse memory only for later work on
            # the same stream.
            size = self._job.scratch_bytes
            scratch = library.empty(x, (size,), (1,), (0,), _BYTES) if size else None
            scratch_address = 0 if scratch is None else library.address(scratch)
            self._job(library.stream(self._device), library.address(x), results, scratch_address)
            if library.would_free_captured_memory(self._device):
                _captured.append((pooled, scratch))
        return self._wrap(pooled[0]) if self._count == 1 else tuple(map(self._wrap, pooled))

    def check_out(self, x: Any, out: Any) -> None:
        wanted = f"give an array like x, of type {x.dtype} and shape {self._shape}, on {x.device}"
        if not isinstance(out, self._library.array_type):
            raise TypeError(f"out is a {type(out).__module__}.{type(out).__name__}; {wanted}")
        if (tuple(out.shape), out.dtype, out.device) != (self._shape, x.dtype, x.device):
            has = f"type {out.dtype} and shape {tuple(out.shape)}, on {out.device}"
            raise ValueError(f"out has {has}; {wanted}")


def _call_for(library: Library, x: Any, request: Request) -> Call:
    call = library.call_for(x, request)
    axes, size = call.plan.axes, call.dtype.itemsize
    if len(axes) > _MOST_AXES or axes[-1] - axes[0] >= len(axes):
        raise ValueError(
            f"on a CUDA device, one to three adjacent axes can be pooled, not axes {axes}; "
            "transpose x, or copy it to the host"
        )
    if not call.dtype.isnative or any(stride % size for stride in call.strides):
        raise ValueError("on a CUDA device, x must have native byte order and aligned cells")
    return call
