"""Adapters that pool Dask, xarray and CUDA arrays.

None of those libraries is imported unless the caller has already imported it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from .. import forking
from ..dtypes import as_group_numbers, as_numbers, is_cuda, is_instance
from ..engine import groups as group_engine
from ..engine.call import Call
from ..engine.request import GroupRequest, Request


def adapter_for(x: object) -> Callable[[Any, Request, Any], Any] | None:
    """Return the `pool(x, request, out)` for a Dask, xarray or CUDA array, and otherwise None."""
    for name, takes in (("dask", is_dask), ("xarray", _is_labelled), ("cuda", is_cuda)):
        if takes(x):
            return _adapter(name).pool
    return None


def pool_groups(x: Any, groups: Any, request: GroupRequest) -> tuple[Call, Any, Any]:
    """Pool the cells of a NumPy or Dask array that share a label in `groups`.

    Return the validated arguments as a `Call`, the pooled values, and their indices or None.
    """
    if is_dask(x) or is_dask(groups):
        return _adapter("groups").pool_groups(x, groups, request)
    x, groups = as_numbers(x), as_group_numbers(groups)
    call = request.call_for(x, groups)
    return call, *group_engine.run(x, groups, request.checked_size, call)


def pool_labelled_groups(x: Any, groups: Any, request: GroupRequest) -> Any:
    return _adapter("xarray").pool_by_group(x, groups, request)


@cache
def _adapter(name: str) -> ModuleType:
    with forking.exclusive():
        return import_module(f".{name}", __name__)


def is_dask(x: object) -> bool:
    return is_instance(x, "dask.array", "Array")


def is_data_array(x: object) -> bool:
    return is_instance(x, "xarray", "DataArray")


def _is_labelled(x: object) -> bool:
    return is_data_array(x) or is_instance(x, "xarray", "Dataset")
