"""Convert a CUDA result's positions between indices, offsets and coords, on its device."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...dtypes import offset_dtype
from ...engine.offsets import Taps, taps_of, to_indices, to_offsets
from ...geometry import Plan
from ...maxima import unravel
from .libraries import Library, library_of

_INT64 = np.dtype(np.int64)


class Converter(NamedTuple):
    """Converts argmax positions on a GPU between flat indices, window offsets and coordinates.

    It is pickled with the result. It computes in int64, since PyTorch lacks unsigned arithmetic.
    """

    plan: Plan
    nodata_bits: bytes

    def coords(self, indices: Any) -> tuple[Any, ...]:
        with _library_outside_a_capture(indices).on_device_of(indices):
            return unravel(indices, self.plan.pooled_shape)

    def offsets(self, indices: Any) -> Any:
        library, dtype = _library_outside_a_capture(indices), offset_dtype(self.plan.taps)
        with library.on_device_of(indices):
            offsets = to_offsets(indices, self._taps(library))
            return library.cast(offsets, _signed(dtype.itemsize)).view(library.dtype(dtype))

    def indices(self, values: Any, offsets: Any) -> Any:
        library, size = _library_outside_a_capture(values), offset_dtype(self.plan.taps).itemsize
        with library.on_device_of(values):
            wide = library.cast(offsets.view(library.dtype(_signed(size))), _INT64)
            indices = to_indices(wide & (1 << min(8 * size, 63)) - 1, self._taps(library))
            if not self.nodata_bits:
                return indices
            bits = values.view(library.dtype(_signed(len(self.nodata_bits))))
            empty = bits == int.from_bytes(self.nodata_bits, sys.byteorder, signed=True)
            # A maximum equals nodata only if its window has no valid cell. Set the argmax index of
            # such windows to -1.
            return indices | -library.cast(empty, _INT64)

    def _taps(self, library: Library) -> list[Taps]:
        return taps_of(self.plan, partial(library.module.arange, dtype=library.dtype(_INT64)))


def _library_outside_a_capture(x: Any) -> Library:
    library = library_of(x)
    if library.would_free_captured_memory(library.device_number(x)):
        raise RuntimeError(
            "positions cannot be converted while a CuPy graph is captured, because its temporary "
            "arrays would be freed; read `coords`, `offsets` or `indices` after launching the graph"
        )
    return library


def _signed(size: int) -> np.dtype:
    return np.dtype(f"i{size}")
