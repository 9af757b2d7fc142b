"""Compress the blocks of GeoTIFF outputs and the chunks of NetCDF outputs."""

from __future__ import annotations

import numpy as np

from .. import extras

_LEVEL = 2  # This ISA-L level is 1.5 times as fast as libdeflate's fastest, and 2% larger.


def deflated(cells: np.ndarray) -> bytes:
    """Compress a contiguous array to a zlib stream. The GIL is released meanwhile."""
    return extras.require("isal.isal_zlib", "a compressed output").compress(cells.data, _LEVEL)
