"""Send a pooling call to the adapter for Dask, xarray or CUDA, or else to the NumPy engine."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import adapters, settings
from .adapters import adapter_for
from .dtypes import as_numbers, is_cuda, is_instance, nodata_for
from .engine import dispatch
from .engine.caches import PREPARED, exact_key
from .engine.call import Extreme, Positions
from .engine.positions import Converter
from .engine.request import GroupRequest, Request
from .maxima import Maxima


def pool(x: Any, fields: tuple[Any, ...], out: np.ndarray | None = None) -> Any:
    """Pool any supported kind of array.

    `fields` are the fields of a `Request`. They come as a plain tuple, since building a `Request`
    would make a small, repeated call a tenth slower.
    """
    if type(x) is not np.ndarray:
        fields = Request(*fields).with_defaults_of(x)
        if adapter := adapter_for(x):
            return adapter(x, fields, out)
        x = as_numbers(x)
    given = exact_key(fields[:])
    key: Any = given, type(x), x.shape, x.strides, x.dtype, settings.fingerprint()
    if (prepared := PREPARED.get(key)) is None:
        request = Request(*fields)
        call = request.call_for(x)
        prepared = call, dispatch.prepare(x, call), request.wrapper(call.plan, Converter.of(call))
        if given is not None:
            PREPARED.keep(key, prepared)
    call, job, wrap = prepared
    return wrap(job(x, None) if out is None else dispatch.run_into(out, job, x, call))


def pool_segments(
    x: Any, extreme: Extreme, positions: Positions, edges: Any, axis: Any, nodata: Any, threads: Any
) -> Any:
    """Pool the segments `edges[i]:edges[i + 1]` of any supported array.

    Unlike `pool`, this does not cache the request, since the cache key would hold every edge.
    """
    if is_cuda(x):
        name = f"segment_{'arg' * bool(positions)}{extreme}_pool"
        raise TypeError(f"x is on a CUDA device, where {name} does not run; copy it to the host")
    request = Request(extreme, positions, edges, axes=axis, nodata=nodata, threads=threads)
    request = request._replace(segmented=True).with_defaults_of(x)
    if adapter := adapter_for(x):
        return adapter(x, request, None)
    call = request.call_for(x := as_numbers(x))
    return request.wrapper(call.plan, Converter.of(call))(dispatch.prepare(x, call)(x, None))


def pool_groups(x: Any, groups: Any, *fields: Any) -> Any:
    """Pool the cells of `x` that share a label in `groups`.

    `fields` are the remaining options, as positional arguments for `GroupRequest`.
    """
    request = GroupRequest(*fields)
    if is_cuda(x):
        raise TypeError(
            "x is on a CUDA device, where groups are not pooled; copy it to the host, "
            "or use maxpool.torch.scatter_max"
        )
    if is_instance(x, "xarray", "Dataset"):
        raise TypeError("x is a Dataset, which only max_pool and min_pool take; give a variable")
    if adapters.is_data_array(x):
        return adapters.pool_labelled_groups(x, groups, request)
    request = request._replace(nodata=nodata_for(x, request.nodata))
    groups = groups.data if adapters.is_data_array(groups) else groups
    call, values, indices = adapters.pool_groups(x, groups, request)
    return values if indices is None else Maxima(values, indices, call.plan.pooled_shape)
