"""The compression of GeoTIFF and NetCDF outputs."""

from __future__ import annotations

import numpy as np

from .. import extras

_LEVEL = 2  # of ISA-L's: half as fast again as libdeflate's fastest, and 2% larger


def deflated(cells: np.ndarray) -> bytes:
    """A zlib stream of a contiguous array. Other threads run meanwhile."""
    return extras.require("isal.isal_zlib", "a compressed output").compress(cells.data, _LEVEL)
