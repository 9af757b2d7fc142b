"""Decorators that tell a type checker which kind of array a function returns for its input.

They return the function unchanged. Each stands for the overloads that every function would
otherwise have to repeat.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Concatenate, ParamSpec, Protocol, TypedDict, TypeVar, overload

    import numpy as np
    from numpy.typing import ArrayLike, NDArray

    from .arguments import Axes, Ints, Padding
    from .maxima import Maxima

    class _Collection(Protocol):
        """Matches Dask arrays and xarray objects, without importing either."""

        def __dask_graph__(self) -> Any: ...

    class _Tensor(Protocol):
        """A PyTorch tensor. Pooling it gives a tensor on a GPU, and a NumPy array on the CPU."""

        def data_ptr(self) -> int: ...

    Cell = TypeVar("Cell", bound=np.generic)
    Kept = TypeVar("Kept", bound=_Collection)
    P = ParamSpec("P")  # the arguments after `x`

    class Options(TypedDict, total=False):
        """The keyword arguments that all the overloads of `minmax_pool` share.

        `positions` is left out, because it decides the return type and each overload declares it.
        """

        padding: Padding
        dilation: Ints
        ceil_mode: bool
        axes: Axes | None
        nodata: float | None
        threads: int | None

    class _Values(Protocol[P]):
        @overload
        def __call__(self, x: NDArray[Cell], *a: P.args, **k: P.kwargs) -> NDArray[Cell]: ...
        @overload
        def __call__(self, x: Kept, *a: P.args, **k: P.kwargs) -> Kept: ...
        @overload
        def __call__(self, x: _Tensor, *a: P.args, **k: P.kwargs) -> Any: ...
        @overload
        def __call__(self, x: ArrayLike, *a: P.args, **k: P.kwargs) -> NDArray[Any]: ...

    class _Maxima(Protocol[P]):
        @overload
        def __call__(
            self, x: NDArray[Cell], *a: P.args, **k: P.kwargs
        ) -> Maxima[NDArray[Cell]]: ...
        @overload
        def __call__(self, x: Kept, *a: P.args, **k: P.kwargs) -> Maxima[Kept]: ...
        @overload
        def __call__(self, x: Any, *a: P.args, **k: P.kwargs) -> Maxima[Any]: ...

    class _NumpyValues(Protocol[P]):
        @overload
        def __call__(self, x: NDArray[Cell], *a: P.args, **k: P.kwargs) -> NDArray[Cell]: ...
        @overload
        def __call__(self, x: object, *a: P.args, **k: P.kwargs) -> NDArray[Any]: ...

    class _NumpyMaxima(Protocol[P]):
        @overload
        def __call__(
            self, x: NDArray[Cell], *a: P.args, **k: P.kwargs
        ) -> Maxima[NDArray[Cell]]: ...
        @overload
        def __call__(self, x: object, *a: P.args, **k: P.kwargs) -> Maxima[NDArray[Any]]: ...


def gives_values(function: Callable[Concatenate[Any, P], Any]) -> _Values[P]:
    """Tell type checkers that `function` returns the same kind of array as its first argument."""
    return _unchanged(function)


def gives_maxima(function: Callable[Concatenate[Any, P], Any]) -> _Maxima[P]:
    """Tell type checkers that `function` returns `Maxima` holding its input's kind of array."""
    return _unchanged(function)


def gives_numpy_values(function: Callable[Concatenate[Any, P], Any]) -> _NumpyValues[P]:
    """Tell type checkers that `function` returns a NumPy array, even for Dask or xarray input."""
    return _unchanged(function)


def gives_numpy_maxima(function: Callable[Concatenate[Any, P], Any]) -> _NumpyMaxima[P]:
    """Tell type checkers that `function` returns `Maxima` of NumPy arrays, whatever its input."""
    return _unchanged(function)


def _unchanged(function: Any) -> Any:
    return function
