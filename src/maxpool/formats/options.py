"""Validate the options that control how input files are read, such as `variable` and `nodata`.

All functions that read files share these options.
"""

from __future__ import annotations

from math import isfinite
from numbers import Real
from typing import Any, Literal, NamedTuple

from .. import dtypes
from ..arguments import flag
from ..reporting import bad_usage

Decimal = Literal[".", ","]
Nodata = float | Literal["none"] | None


class ReadOptions(NamedTuple):
    """The checked options for reading a file. The docstring of `maxpool.scenes` explains each."""

    variable: str | None = None
    nodata: float | None = None
    scale: float | None = None
    offset: float | None = None
    stored: bool = False
    nothing_is_missing: bool = False  # True if the user gave `nodata="none"`
    skip_rows: int | None = None
    skip_columns: int | None = None
    decimal: Decimal | None = None

    @classmethod
    def of(
        cls,
        variable: str | None,
        nodata: Any,
        scale: float | None,
        offset: float | None,
        stored: bool,
        **of_tables: Any,
    ) -> ReadOptions:
        """Validate the reading options that a user has passed, and return them as `ReadOptions`."""
        is_none = isinstance(nodata, str) and nodata == "none"
        with bad_usage():
            if not (nodata is None or is_none or isinstance(nodata, Real)):
                raise ValueError(f"`nodata` must be a number or 'none', not {nodata!r}")
            scale, offset = _finite("scale", scale), _finite("offset", offset)
            if scale == 0:
                raise ValueError("`scale=0` would make all values equal")
            stored, nodata = flag("stored", stored), None if is_none else nodata
        return cls(variable, nodata, scale, offset, stored, is_none, **of_tables)

    @property
    def of_tables(self) -> dict[str, Any]:
        """Return the options that apply only to text tables, by name."""
        return {name: getattr(self, name) for name in ("skip_rows", "skip_columns", "decimal")}

    @property
    def replaces_nodata(self) -> bool:
        """True if a reader has to ignore the missing values that the file declares."""
        return self.nodata is not None or self.nothing_is_missing


def _finite(name: str, given: float | None) -> float | None:
    if given is None:
        return None
    if not isfinite(value := float(dtypes.real_number(name, given))):
        raise ValueError(f"`{name}` must be a finite number, not {given!r}")
    return value
