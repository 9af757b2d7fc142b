"""The types that can be pooled: each one's lowest value, and what nodata means for it."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


# A stand-in dtype that holds the raw bits of bfloat16 values, such as PyTorch's, since NumPy has no
# bfloat16 without `ml_dtypes`. A nodata value cannot be converted to this dtype.
BFLOAT16_BITS = np.dtype([("bfloat16", np.uint16)])
# Beyond this, float64 cannot hold every integer exactly.
EXACT_IN_FLOAT64 = 2**53


def is_bfloat16(dtype: np.dtype) -> bool:
    return dtype.type.__name__ == "bfloat16" or dtype == BFLOAT16_BITS


def is_float(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def result_dtype(dtype: np.dtype, name: str = "x") -> np.dtype:
    """Return `dtype` in native byte order, or raise TypeError if it cannot be pooled."""
    if dtype.kind not in "biu" and dtype.char not in "efd" and not is_bfloat16(dtype):
        raise TypeError(
            f"{name} has type {dtype}; accepted are bool, integers of 8 to 64 bits, "
            "float16, bfloat16, float32 and float64"
        )
    return dtype if dtype.isnative else dtype.newbyteorder("=")


@cache
def from_torch(dtype: Any) -> np.dtype:
    name = str(dtype).removeprefix("torch.")
    try:
        return BFLOAT16_BITS if name == "bfloat16" else np.dtype(name)
    except TypeError:
        raise TypeError(f"x has type {dtype}, which cannot be pooled") from None


def is_instance(x: object, module: str, name: str) -> bool:
    """Test `isinstance` without importing `module`: if it is not loaded, `x` cannot be from it."""
    return isinstance(x, getattr(sys.modules.get(module), name, ()))


def is_cuda(x: Any) -> bool:
    """Return whether `x` is a CuPy array, or a PyTorch tensor on a CUDA device."""
    if is_instance(x, "torch", "Tensor"):
        return x.is_cuda
    return is_instance(x, "cupy", "ndarray")


def check_on_host(x: Any, name: str) -> None:
    if is_cuda(x):
        raise TypeError(
            f"{name} is on a CUDA device, where only max_pool and the other …_pool functions "
            "work; copy it to the host first"
        )


def check_no_gradient(x: Any) -> None:
    """Refuse a tensor whose gradient would be lost."""
    if (
        is_instance(x, "torch", "Tensor")
        and x.requires_grad
        and sys.modules["torch"].is_grad_enabled()
    ):
        raise RuntimeError(
            "x requires a gradient, which the array functions do not give; "
            "pass x.detach(), or use maxpool.torch"
        )


def as_numbers(x: ArrayLike, name: str = "x") -> np.ndarray:
    """Convert `x` to a NumPy array of a type that can be pooled, and keep any masks that it has."""
    array = _as_array(x, name)
    result_dtype(array.dtype, name)
    return array


def _as_array(x: ArrayLike, name: str) -> np.ndarray:
    check_on_host(x, name)
    try:
        array = x if type(x) is np.ndarray else _converted(x)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from None
    return array if is_masked(array) else np.asarray(array)


def as_group_numbers(groups: Any) -> np.ndarray:
    """Convert the group labels to a plain integer array. Masked ones become -1 (no group)."""
    array = _as_array(groups, "groups")
    if array.dtype.kind == "b":
        array = array.view(np.uint8)
    if array.dtype.kind not in "iu":
        if array.size:
            raise TypeError(
                f"`groups` has type {array.dtype}; give integers, and -1 for no group. "
                "numpy.unique(groups, return_inverse=True) turns names into such numbers"
            )
        array = array.astype(np.int64)
    if not is_masked(array):
        return array
    # Clip before the cast, so that a huge unsigned number does not turn negative.
    if array.dtype.kind == "u":
        array = np.minimum(array, np.full(1, np.iinfo(np.int64).max, np.uint64)).astype(np.int64)
    return np.ma.filled(array, -1)


def nodata_for(x: Any, nodata: Any) -> Any:
    """Return the nodata value to use for `x` after `x` has been converted to NumPy.

    For pandas input the default is NaN. For a bfloat16 tensor, `nodata` is rounded to bfloat16, so
    that it still equals the cells that hold it.
    """
    if nodata is None:
        return np.nan if _is_pandas(x) else None
    if _is_bfloat16_tensor(x):
        single = scalar_of(np.dtype(np.float32), "nodata", nodata).item()
        return x.new_tensor(single, device="cpu").item()
    return nodata


def _converted(x: Any) -> np.ndarray:
    if isinstance(x, list | tuple):
        is_any_masked = "numpy.ma" in sys.modules and _holds_masks(x)
        return np.ma.stack([_converted(item) for item in x]) if is_any_masked else np.asarray(x)
    if _is_pandas(x):
        return _from_pandas(x)
    return np.asanyarray(readable_by_numpy(x))


def readable_by_numpy(x: Any) -> Any:
    """Turn a bfloat16 tensor, which NumPy cannot read, into the same values in float32."""
    check_no_gradient(x)
    return x.float() if _is_bfloat16_tensor(x) else x


def _holds_masks(items: Sequence[Any]) -> bool:
    """Tell whether nested lists hold a masked array, whose mask `numpy.asarray` would drop."""
    if set(map(type, items)) <= {int, float}:
        return False
    return any(_holds_masks(i) if isinstance(i, list | tuple) else is_masked(i) for i in items)


def _is_bfloat16_tensor(x: Any) -> bool:
    return is_instance(x, "torch", "Tensor") and x.dtype == sys.modules["torch"].bfloat16


def _is_pandas(x: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(
        x, pandas.Series | pandas.DataFrame | pandas.Index | pandas.api.extensions.ExtensionArray
    )


def _from_pandas(x: Any) -> np.ndarray:
    """Convert pandas data to NumPy. Missing floats become NaN, and missing integers masked."""
    table = x if x.ndim == 2 else sys.modules["pandas"].Series(x, copy=False).to_frame()
    # An object column may hold numbers beside None or NA.
    if any(dtype == np.dtype(object) for dtype in table.dtypes):
        table = table.convert_dtypes()
    types = [getattr(dtype, "numpy_dtype", dtype) for dtype in set(table.dtypes)]
    if not types or not all(isinstance(each, np.dtype) and each.kind in "biuf" for each in types):
        return np.asarray(x)
    dtype = np.result_type(*types)
    if all(isinstance(each, np.dtype) for each in table.dtypes):
        return table.to_numpy(dtype).reshape(x.shape)
    cells = table.to_numpy(dtype, na_value=np.nan if dtype.kind == "f" else dtype.type(0))
    if dtype.kind != "f" and (missing := table.isna().to_numpy()).any():
        cells = np.ma.MaskedArray(cells, missing)
    return cells.reshape(x.shape)


def is_masked(x: np.ndarray) -> bool:
    # Test for the attribute, since `isinstance` would need the slow import of numpy.ma.
    return type(x) is not np.ndarray and hasattr(x, "_mask")


def lowest(dtype: np.dtype) -> Any:
    if dtype == BFLOAT16_BITS:
        return np.array(0xFF80, np.uint16).view(dtype)
    if is_float(dtype):
        return dtype.type(-np.inf)
    return dtype.type(0 if dtype.kind == "b" else np.iinfo(dtype).min)


def highest(dtype: np.dtype) -> Any:
    if dtype == BFLOAT16_BITS:
        return np.array(0x7F80, np.uint16).view(dtype)
    if is_float(dtype):
        return dtype.type(np.inf)
    return dtype.type(1 if dtype.kind == "b" else np.iinfo(dtype).max)


def offset_dtype(taps: int) -> np.dtype:
    """Return the narrowest unsigned dtype that can index a window of `taps` cells."""
    if taps > 1 << 64:
        raise ValueError(f"a window of {taps:,} cells has too many for offsets; use indices")
    return np.min_scalar_type(taps - 1)


def real_number(name: str, value: Any) -> int | float:
    """Return `value` as a plain Python int or float, or raise TypeError."""
    number = (
        value.item() if isinstance(value, np.generic | np.ndarray) and value.ndim == 0 else value
    )
    if not isinstance(number, int | float):
        raise TypeError(f"{name} must be a real number, not {value!r}")
    return number


def scalar_of(dtype: np.dtype, name: str, value: Any) -> Any:
    """Convert `value` to `dtype`. Float types round it; other types must hold it exactly."""
    number = real_number(name, value)
    if is_float(dtype):
        try:
            rounded = float(number)
        except OverflowError:
            rounded = np.inf if number > 0 else -np.inf
        with np.errstate(over="ignore"):
            return dtype.type(rounded)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not low <= number <= high or number != int(number):
        raise ValueError(
            f"{name}={value!r} does not fit {dtype.name}; give a whole number from {low} to {high}"
        )
    return dtype.type(int(number))


def checked_nodata(dtype: np.dtype, nodata: Any) -> Any:
    """Return `nodata` as a scalar of `dtype`, or None if no cell can be nodata."""
    if nodata is None:
        return None
    number = real_number("nodata", nodata)
    if number != number and not is_float(dtype):
        return None
    return scalar_of(dtype, "nodata", nodata)


def has_data(x: np.ndarray, nodata: Any) -> np.ndarray:
    """Return a mask of the cells that are neither `nodata` nor NaN."""
    with np.errstate(invalid="ignore"):
        return (x != nodata) & (x == x)
