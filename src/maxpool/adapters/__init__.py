"""Dask and xarray arrays. Neither library is imported unless the caller already has."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any


def adapter_for(x: object) -> Callable[..., Any] | None:
    """The pooling function for `x`'s library, or None for anything that NumPy should read.

    It takes `x`, `window` and `stride`, the other arguments of `max_pool` by name, and
    `positions`. It returns the pooled array, or `Maxima` if `positions` is true.
    """
    if is_dask(x):
        from . import dask

        return dask.pool
    if _is_instance(x, "xarray", "DataArray"):
        from . import xarray

        return xarray.pool
    return None


def is_dask(x: object) -> bool:
    return _is_instance(x, "dask.array", "Array")


def _is_instance(x: object, module: str, name: str) -> bool:
    return isinstance(x, getattr(sys.modules.get(module), name, ()))
