"""Types for the pooling functions' overloads. Only type checkers import this."""

from __future__ import annotations

from typing import Any, Protocol, TypedDict, TypeVar

import numpy as np

from .arguments import Axes, Ints, Padding


class _Collection(Protocol):
    """Matches Dask arrays and xarray objects for a type checker, without importing either."""

    def __dask_graph__(self) -> Any: ...


class Tensor(Protocol):
    """A PyTorch tensor. Pooling it gives a tensor on a GPU, and a NumPy array on the CPU."""

    def data_ptr(self) -> int: ...


Cell = TypeVar("Cell", bound=np.generic)
Kept = TypeVar("Kept", bound=_Collection)


class Options(TypedDict, total=False):
    padding: Padding
    dilation: Ints
    ceil_mode: bool
    axes: Axes | None
    nodata: float | None
    threads: int | None


class ValueOptions(Options, total=False):
    out: np.ndarray | None
