"""Choose how an output stores its values and its missing cells, given what its format can hold.

Valid cells must stay valid, and missing ones missing. If maxpool has to pick a nodata value, it may
turn out to be data as well. The job then starts again with the next of the `encodings`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import dtypes
from ..boxes import Box
from ..labels import operations
from ..labels.description import Description
from ..labels.missing import gdal_nodata_range
from ..sources import samples
from .interface import storable


class Holds(NamedTuple):
    """The means that a file format has to mark missing cells and to store scaled values."""

    nodata: bool = False  # whether the file format can declare a nodata value
    mask: bool = False  # whether the format can store one mask for all bands, or an alpha band
    packing: bool = False  # whether the format can store one scale and offset for all bands
    band_packing: bool = False  # whether the format can store a scale and offset for each band
    widest_integer: int = 8  # the size of the file format's widest integer type, in bytes
    largest_nodata: int = 2**64
    # For a dtype, this returns the value that readers mask when no nodata is declared.
    default_fill: Callable[[np.dtype], Any] | None = None
    is_tolerant: bool = False  # True if readers also mask floats close to nodata, as GDAL does


class CollisionError(ValueError):
    """Raised if the output file `name` could not tell its missing cells from its valid ones.

    This happens, for example, when a valid cell equals the value that was chosen as nodata.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name

    def __str__(self) -> str:
        return (
            f"{self.name} cannot tell missing cells from valid ones: every value that could mark "
            "them is also data; give `nodata`, or write another format"
        )


class CellEncoding(NamedTuple):
    """One way to store a result in a file: the dtype, and how missing cells are marked.

    `given` describes the array as it was computed, and `stored` the array as it is written.
    """

    given: Description
    stored: Description
    unpacks: bool = False  # True if the scale and offset are applied
    # The value that marks missing cells in the file. A valid cell with this value raises
    # `CollisionError`.
    reserved: Any = None
    # The (low, high) range of floats that readers would mistake for nodata. A valid cell in this
    # range raises `CollisionError`.
    near: tuple[Any, Any] | None = None
    # True if missing cells cannot be stored, so that one raises `CollisionError`.
    is_complete: bool = False

    def apply(self, name: str, box: Box, values: np.ndarray) -> np.ndarray:
        if self.unpacks:
            return samples.physical(self.given, box, values)
        nodata = self.stored.nodata
        if self.is_complete and samples.missing(values, nodata).any():
            raise CollisionError(name)
        near = self.near and near_nodata(np.asarray(values), nodata, *self.near)
        if near is not None and (near & ~samples.missing(values, None)).any():
            raise CollisionError(name)
        is_mask_lost = self.given.mask == "each" or nodata != nodata
        has_unmarked = nodata is not None and is_mask_lost and dtypes.is_masked(values)
        if self.reserved is None and repr(nodata) == repr(self.given.nodata) and not has_unmarked:
            return values
        absent = samples.missing(values, self.given.nodata)
        cells = np.array(values, self.stored.dtype)
        if self.reserved is not None and ((cells == self.reserved) & ~absent).any():
            raise CollisionError(name)
        if values.dtype.kind in "iu" and cells.dtype.kind == "f":
            _check_exact(name, np.asarray(values), cells, absent)
        if nodata is not None:
            cells[absent] = nodata
        return np.ma.MaskedArray(cells, absent)

    def storing(self, dtype: np.dtype, nodata: float) -> CellEncoding:
        return self._replace(stored=self.stored._replace(dtype=dtype, nodata=nodata))


def _check_exact(name: str, integers: np.ndarray, floats: np.ndarray, absent: np.ndarray) -> None:
    if integers.itemsize < floats.itemsize:
        return
    large = ~absent & (abs(floats) >= 2.0**53)
    # Python compares an int with a float exactly, unlike NumPy.
    if integers[large].tolist() != floats[large].tolist():
        raise ValueError(
            f"{name} needs floats to mark its missing cells, and floats cannot hold its integers "
            "exactly; give `stored=True`, or write a .zarr or .nc file"
        )


def near_nodata(cells: np.ndarray, nodata: Any, low: Any, high: Any) -> np.ndarray | None:
    """Mark the cells from `low` to `high`, except those that are exactly `nodata`.

    The result is None if a quick check shows that there are no such cells.
    """
    near = cells <= high if nodata < 0 else cells >= low
    # Usually the one comparison above rules out every cell except nodata itself, which saves
    # comparing with the other end of the range.
    if near.any():
        near &= cells != cells.dtype.type(nodata)
        if near.any():
            return near & (low <= cells) & (cells <= high)
    return None


def encodings(array: Description, holds: Holds, minimum: bool) -> list[CellEncoding]:
    """Return the encodings to try, the best first. `minimum` says that the cells are minima."""
    holds_packing = holds.band_packing or (holds.packing and not array.scales_differ())
    if (array.is_scaled or array.doubts.needs) and not (holds_packing or array.as_stored):
        return [CellEncoding(array, operations.unpacked(array), unpacks=True)]
    if not holds.nodata:
        return [CellEncoding(array, array)] if holds.mask or array.as_stored else _with_nan(array)
    # Microscopy TIFFs (OME-TIFF and ImageJ) cannot store a mask of missing cells.
    if "microscopy" in array.encoding:
        holds = holds._replace(mask=False)
    dtype, nodata, mask = array.dtype, array.nodata, array.mask
    is_integer = dtype.kind in "biu"
    if nodata is not None and is_integer and abs(nodata) > holds.largest_nodata:
        nodata, mask = None, "each"
    keeps_mask = holds.mask and bool(mask) and (mask == "shared" or array.layer_count == 1)
    usual = CellEncoding(array, array._replace(nodata=nodata, mask="shared" if keeps_mask else ""))
    if holds.is_tolerant and nodata and dtype.char in "fd":
        near = gdal_nodata_range(float(dtypes.scalar_of(dtype, "nodata", nodata)), dtype)
        return [usual._replace(near=near), usual.storing(dtype, np.nan)]
    if nodata is not None or keeps_mask:
        return [usual]
    if not is_integer:
        return [usual.storing(dtype, np.nan) if mask else usual]
    if mask:
        return _with_new_nodata(usual, holds, array.spare_nodata, minimum)
    if (hidden := holds.default_fill and holds.default_fill(dtype)) is None:
        return [usual]
    # Without a declared nodata value, readers hide cells that equal the format's default fill
    # value, such as 65535 for uint16 in NetCDF. A saturated pixel can have that value. If one does,
    # declare a nodata value that is unlikely to occur, so that the pixel stays visible.
    unlikely = int(np.iinfo(dtype).max) - 255
    return [usual._replace(reserved=hidden), *_with_new_nodata(usual, holds, (unlikely,), minimum)]


def _with_nan(array: Description) -> list[CellEncoding]:
    """List the ways to store `array` in a format that has no nodata value, the best first.

    Missing cells are stored as NaN. An integer array is first tried as integers, and is converted
    to floats only if one of its cells turns out to be missing.
    """
    usual = CellEncoding(array, array)
    if array.nodata is None and not array.mask:
        return [usual]
    if array.dtype.kind not in "biu":
        return [usual.storing(array.dtype, np.nan)]
    floats = np.result_type(array.dtype, np.float32)
    return [usual._replace(is_complete=True), usual.storing(floats, np.nan)]


def _with_new_nodata(
    usual: CellEncoding, holds: Holds, spare_values: tuple[int, ...], minimum: bool
) -> list[CellEncoding]:
    """List the ways to store an integer array that needs a nodata value but has none yet.

    Values of its own dtype come first, starting with `spare_values`, and a wider dtype comes last.
    """
    dtype = storable(usual.stored.dtype)
    can_widen = dtype.itemsize < holds.widest_integer
    low, high = _ends(dtype, holds)
    # The nodata value must not occur in the data. Pooled maxima seldom equal the dtype's lowest
    # value, so try that before the highest. For minima, try the highest first.
    candidates = [*spare_values, *((high, low) if minimum else (low, high))]
    if not can_widen:
        # Also try a nodata value far from the dtype's limits. xarray compares cells with nodata as
        # float64, so it would also mask 64-bit integers that are merely close to nodata.
        candidates += [low // 3 + high // 2, low + 1, high - 1]
    elif not (holds.mask or spare_values):
        # Use a wider integer type straight away, in which nodata cannot clash with the data.
        # Keeping the narrow type would gain little, since NetCDF readers such as xarray load
        # integers that have a nodata value as floats anyway.
        wide = np.dtype(f"i{2 * dtype.itemsize}")
        return [usual.storing(wide, _ends(wide, holds)[0])]
    result = [
        usual.storing(dtype, value)._replace(reserved=value)
        for value in dict.fromkeys(candidates)
        if low <= value <= high
    ]
    if can_widen:
        wide = np.dtype(f"{dtype.kind}{2 * dtype.itemsize}")
        result.append(usual.storing(wide, _ends(wide, holds)[1]))
    return result


def _ends(dtype: np.dtype, holds: Holds) -> tuple[int, int]:
    """Return the lowest and the highest value of `dtype` that the format can declare as nodata."""
    limits, largest = np.iinfo(dtype), holds.largest_nodata
    return max(int(limits.min), -largest), min(int(limits.max), largest)
