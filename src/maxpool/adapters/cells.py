"""The cells of a DataArray as they are to be compared, by what its attributes say of them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import dtypes
from ..conventions import missing, packing
from ..conventions.axes import in_array_order
from ..conventions.missing import Missing
from ..engine.request import Request
from . import is_dask


class Cells(NamedTuple):
    data: Any  # NumPy or Dask, in which a larger cell is a larger physical value
    nodata: Any  # what every missing cell of `data` holds, unless it is NaN; None if none can be
    stored: np.dtype
    meant: np.dtype  # the type of `data`, whose sign may be another
    is_reversed: bool  # by a negative scale

    @classmethod
    def of(cls, x: Any, nodata: Any = None) -> Cells:
        """A given `nodata` replaces the declared flags, but not the valid range."""
        stored, attrs = dtypes.result_dtype(x.dtype), dict(x.attrs)
        if packing.is_packed(x.encoding):  # xarray has unpacked the cells, but not their limits
            attrs = {key: value for key, value in attrs.items() if key not in missing.LIMITS}
        elif x.encoding.get("_Unsigned"):  # likewise their sign
            signed = {**attrs, "_Unsigned": x.encoding["_Unsigned"]}
            attrs = missing.with_stored_limits(signed, np.dtype(x.encoding.get("dtype", stored)))
            del attrs["_Unsigned"]
        dtype, rule = packing.meant_type(stored, attrs), Missing.of(attrs, stored)
        if nodata is not None:
            given = missing.with_meant_sign(dtypes.real_number("nodata", nodata), stored, dtype)
            rule, nodata = rule._replace(flags=()), dtypes.checked_nodata(dtype, given)
        if nodata is None:
            nodata = rule.nodata(dtype)
        nodata = dtypes.checked_nodata(dtype, np.nan) if nodata is None else nodata
        data = x.data if x.chunks is not None and is_dask(x.data) else x.values
        data = rule.unified(data if dtype == stored else data.astype(dtype), nodata)
        is_reversed = packing.scale_and_offset(attrs)[0] < 0
        if is_reversed:
            data, nodata = _reversed(data), None if nodata is None else _reversed(nodata)
        return cls(data, nodata, stored, dtype, is_reversed)

    def restored(self, values: Any) -> Any:
        """Values from among `data`, as the DataArray stores them."""
        values = _reversed(values) if self.is_reversed else values
        return values if values.dtype == self.stored else values.astype(self.stored)

    def compared(self, values: Any) -> Any:
        """The inverse of `restored`."""
        values = values if values.dtype == self.meant else values.astype(self.meant)
        return _reversed(values) if self.is_reversed else values


def in_axis_numbers(dims: Sequence[Hashable], request: Request) -> Request:
    """`request` with numbers for the names of dimensions."""
    per_axis = {
        name: getattr(request, name) for name in ("window", "stride", "padding", "dilation")
    }
    return request._replace(**in_array_order(dims, request.axes, **per_axis))


def _reversed(x: Any) -> Any:
    """Exact, its own inverse, and in the opposite order."""
    return -x if dtypes.is_float(x.dtype) else ~x
