"""How an output marks its missing cells, chosen from what its format can hold.

Valid cells stay valid, and missing ones missing. A nodata value that the input does not bring may
turn out to be data as well. The job then starts again with the next of `markings`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import dtypes
from ..labels.missing import gdal_nodata_range
from ..sources.samples import missing
from ..sources.source import Result, has_empty_windows, storable


class Holds(NamedTuple):
    """What a format can say of its cells."""

    nodata: bool = False  # a value that marks cells
    mask: bool = False  # one for all bands, or alpha
    packing: bool = False  # a scale and an offset
    widest_integer: int = 8  # in bytes
    largest_nodata: int = 2**64
    default_fill: Callable[[np.dtype], Any] | None = None  # what readers hide if none is declared
    is_tolerant: bool = False  # whether readers also hide floats that are nearly nodata, as GDAL


class CollisionError(ValueError):
    """A valid cell of the output `name` equals the value that was to mark missing ones."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name

    def __str__(self) -> str:
        return (
            f"{self.name} cannot tell missing cells from valid ones: every value that could mark "
            "them is also data; give --nodata, or write another format"
        )


class Marking(NamedTuple):
    given: Result
    dtype: np.dtype
    nodata: float | None
    has_mask: bool = False
    reserved: Any = None  # a value that no valid cell may have
    near: tuple[Any, Any] | None = None  # a range around `nodata`, in which none may lie

    @property
    def stored(self) -> Result:
        """The result as its writer sees it, which needs no more than a mask or a nodata value."""
        source = self.given.source
        if self.given.is_coords:
            return self.given
        is_same_type = self.dtype == source.dtype and self.nodata == self.nodata
        storage = source.storage._replace(
            has_mask=self.has_mask, type_name=source.storage.type_name if is_same_type else None
        )
        source = source._replace(dtype=self.dtype, nodata=self.nodata, storage=storage)
        return self.given._replace(source=source)

    def apply(self, name: str, values: np.ndarray) -> np.ndarray:
        """Cells of the `given` result as the `stored` one has them."""
        if self.near and _any_valid_between(values, *self.near, self.nodata):
            raise CollisionError(name)
        is_remarked = repr(self.nodata) != repr(self.given.nodata)
        if self.reserved is None and not is_remarked:
            is_filled = self.nodata is not None and self.given.source.storage.masks_differ
            if not (is_filled and dtypes.is_masked(values)):
                return values
        absent = missing(values, self.given.nodata)
        cells = np.array(values, self.dtype)
        if self.reserved is not None and ((cells == self.reserved) & ~absent).any():
            raise CollisionError(name)
        if self.nodata is not None:
            cells[absent] = self.nodata
        return np.ma.MaskedArray(cells, absent)


def _any_valid_between(values: np.ndarray, low: Any, high: Any, nodata: Any) -> bool:
    cells = np.asarray(values)
    found = cells <= high if nodata < 0 else cells >= low
    if found.any():  # mostly there are none, or only nodata itself
        found &= cells != cells.dtype.type(nodata)
    return bool(
        found.any() and (found & (low <= cells) & (cells <= high) & ~missing(values, None)).any()
    )


def markings(result: Result, holds: Holds) -> list[Marking]:
    """The ways to try, the best first."""
    source, dtype, nodata = result.source, result.dtype, result.nodata
    if result.is_coords or not holds.nodata:
        return [Marking(result, dtype, nodata)]
    holds = holds._replace(mask=False) if source.microscopy else holds  # OME and ImageJ have none
    is_integer = dtype.kind in "biu"
    masked = source.masked or (nodata is None and is_integer and has_empty_windows(result.plan))
    differ = source.storage.masks_differ
    if nodata is not None and is_integer and abs(nodata) > holds.largest_nodata:
        nodata, masked, differ = None, True, len(source.shape) > 2
    has_alpha = bool(source.metadata and source.metadata.alpha)
    mask_serves = holds.mask and masked and not differ
    has_mask = (holds.mask and source.storage.has_mask) or (mask_serves and not has_alpha)
    usual = Marking(result, dtype, nodata, has_mask)
    if holds.is_tolerant and nodata and dtype.char in "fd":
        near = gdal_nodata_range(float(dtypes.scalar_of(dtype, "nodata", nodata)), dtype)
        return [usual._replace(near=near), usual._replace(nodata=np.nan)]
    if nodata is not None or mask_serves:
        return [usual]
    if not is_integer:
        return [usual._replace(nodata=np.nan) if masked else usual]
    if masked:
        return _with_new_nodata(usual, holds, source.storage.spare_values)
    if (hidden := holds.default_fill and holds.default_fill(dtype)) is None:
        return [usual]
    # Such as a saturated pixel. If it occurs, a value that does not has to be declared.
    unlikely = int(np.iinfo(dtype).max) - 255
    return [usual._replace(reserved=hidden), *_with_new_nodata(usual, holds, (unlikely,))]


def _with_new_nodata(usual: Marking, holds: Holds, spare_values: tuple[int, ...]) -> list[Marking]:
    """Values of the type itself, which may collide, and then one of a wider type, which cannot."""
    dtype = storable(usual.dtype)
    can_widen = dtype.itemsize < holds.widest_integer
    low, high = _ends(dtype, holds)
    # The likeliest to be free is the value that loses every window.
    own = [*spare_values, *((high, low) if usual.given.minimum else (low, high))]
    if not can_widen:
        # xarray compares as float64, in which 64-bit integers equal their neighbours.
        own += [low // 3 + high // 2, low + 1, high - 1]
    elif not (holds.mask or spare_values):  # readers of CF unpack to floats in any case
        wide = np.dtype(f"i{2 * dtype.itemsize}")
        return [usual._replace(dtype=wide, nodata=_ends(wide, holds)[0])]
    ways = [
        usual._replace(dtype=dtype, nodata=value, reserved=value)
        for value in dict.fromkeys(own)
        if low <= value <= high
    ]
    if can_widen:
        wide = np.dtype(f"{dtype.kind}{2 * dtype.itemsize}")
        ways.append(usual._replace(dtype=wide, nodata=_ends(wide, holds)[1]))
    return ways


def _ends(dtype: np.dtype, holds: Holds) -> tuple[int, int]:
    limits, largest = np.iinfo(dtype), holds.largest_nodata
    return max(int(limits.min), -largest), min(int(limits.max), largest)
