"""Prepare a DataArray's values for comparison, following its CF attributes.

Those declare the missing values, unsigned integers (`_Unsigned`) and a negative `scale_factor`.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import dtypes
from ..arguments import one_axis
from ..engine.request import Request
from ..labels import missing, packing
from ..labels.attributes import text
from ..labels.axes import in_array_order
from ..labels.doubts import doubts_about
from ..labels.missing import Missing
from . import is_dask


class Cells(NamedTuple):
    # A NumPy or Dask array in which a larger number always means a larger physical value.
    data: Any
    # This value marks missing cells in `data`, in addition to NaN. It is None if no value does.
    nodata: Any
    stored: np.dtype
    meant: np.dtype  # the type of `data`: `stored` with `_Unsigned` applied
    # If true, the DataArray has a negative `scale_factor`, so its largest stored number is its
    # smallest physical value. `data` then holds `-x` for floats or `~x` for integers.
    is_reversed: bool

    @classmethod
    def of(cls, x: Any, nodata: Any = None) -> Cells:
        """Prepare the DataArray `x` for comparing.

        A given `nodata` replaces the missing values that `x` declares, but not its valid range.
        """
        stored, attrs = dtypes.result_dtype(x.dtype), packing.with_cf_names(x.attrs)
        dtype, rule = packing.meant_type(stored, attrs), missing_cells(x, stored)
        applied = packing.scale_and_offset({**x.encoding, **attrs})
        if (doubts := doubts_about("", dtype, attrs, {}, applied, True)).may_reverse:
            raise ValueError(
                f"the DataArray has the attributes {dict(doubts.packing)}, which may reverse the "
                "order of its values; apply them, and remove them from `attrs`"
            )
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
        """Convert pooled values back to the sign and dtype in which the DataArray stores them."""
        values = _reversed(values) if self.is_reversed else values
        return values if values.dtype == self.stored else values.astype(self.stored)

    def compared(self, values: Any) -> Any:
        """Convert values as the DataArray stores them to numbers that sort like physical values.

        This applies `_Unsigned`, and reverses the order if `scale_factor` is negative.
        """
        values = values if values.dtype == self.meant else values.astype(self.meant)
        return _reversed(values) if self.is_reversed else values


def missing_cells(x: Any, dtype: np.dtype) -> Missing:
    """Return the rule that says which cells of a DataArray or Variable of `dtype` are missing.

    xarray decodes the cells, and moves `_FillValue`, `scale_factor` and `add_offset` into
    `encoding`. But it leaves the valid range and other missing-value attributes in `attrs`, still
    in the file's stored units. So those are decoded here.
    """
    encoding = x.encoding
    stored = np.dtype(encoding.get("dtype", dtype))
    attrs = missing.with_storage_fill(x.attrs, encoding.get("fill_value"), stored)
    if "nodata" not in missing.flag_names({**encoding, **attrs}):
        attrs = {key: value for key, value in attrs.items() if key != "nodata"}
    is_float, factors = dtypes.is_float(dtype), packing.FACTORS
    is_whole = all(np.asarray(encoding.get(key, 0)).dtype.kind in "iu" for key in factors)
    is_unpacked = packing.is_packed(encoding) and (is_float or (is_whole and dtype.kind in "iu"))
    if not is_unpacked and not encoding.get("_Unsigned"):
        return Missing.of(attrs, dtype)
    in_file = {
        key: attrs[key]
        for key in (
            *missing.LIMITS,
            *missing.OTHER_FLAGS,
            *missing.plain_flag_names(attrs),
            "actual_range",
        )
        if key in attrs
    }
    in_file |= {key: encoding[key] for key in packing.ATTRIBUTES if key in encoding}
    if stored.kind == "u" and text(encoding, "_Unsigned").lower() == "true":
        # rioxarray reports the dtype after GDAL has applied `_Unsigned`, so undo that.
        stored = np.dtype(f"i{stored.itemsize}")
    rule = Missing.of(in_file, stored)
    rule = rule.unpacked(in_file, dtype) if is_unpacked else rule
    if is_unpacked and is_float:
        # A window without valid cells is given the first of the missing-value markers in `flags`.
        # Put NaN first, so that such a window becomes NaN.
        rule = rule._replace(flags=(np.nan, *rule.flags))
    decoded = Missing.of({key: attrs[key] for key in missing.FLAGS if key in attrs}, dtype)
    return rule._replace(flags=(*decoded.flags, *map(dtype.type, rule.flags)))


def in_axis_numbers(dims: Sequence[Hashable], request: Request) -> Request:
    """Return `request` with dimension names replaced by axis numbers."""
    per_axis = {
        name: getattr(request, name) for name in ("window", "stride", "padding", "dilation")
    }
    return request._replace(**in_array_order(dims, request.axes, **per_axis))


def axis_number(x: Any, axis: Any) -> int:
    """Return the non-negative index of the DataArray's dimension `axis`, a name or an int."""
    if not isinstance(axis, str):
        return one_axis(axis, x.shape)
    if axis not in x.dims:
        raise ValueError(f"axis={axis!r} must name a dimension of x, which has {x.dims}")
    return x.dims.index(axis)


def _reversed(x: Any) -> Any:
    """Map each value so that larger becomes smaller: `-x` for floats, and `~x` for integers.

    The mapping loses nothing, and is its own inverse.
    """
    return -x if dtypes.is_float(x.dtype) else ~x
