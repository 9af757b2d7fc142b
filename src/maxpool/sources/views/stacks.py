"""Several files on one grid as one source, joined along their first axis."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from ... import dtypes
from ...boxes import Box, assembled, overlap, within
from ...labels.alignment import grid_difference
from .. import samples
from ..source import Source, Storage, common_chunks, is_complex


def joined(parts: Sequence[Source]) -> Source:
    """Its cells have one type and one mark for missing data.

    The `parts` have to share their other axes, and their scales.
    """
    first, dtype = parts[0], np.result_type(*{part.dtype for part in parts})
    if len(parts) == 1:
        return first
    starts = [0, *accumulate(part.shape[0] for part in parts)]
    shape = (starts[-1], *first.shape[1:])
    nodata, masked = _held_nodata(first, dtype), any(part.masked for part in parts)
    is_remarked = len({repr(_held_nodata(part, dtype)) for part in parts}) > 1
    if is_remarked:
        nodata, masked = (None, True) if dtype.kind in "biu" else (np.nan, False)
    types = {part.storage.type_name for part in parts}
    differ = is_remarked or any(part.storage.masks_differ for part in parts)
    differ &= nodata is None and len(shape) > 3
    declared = {value for part in parts for value in (part.nodata, *part.storage.spare_values)}
    return first._replace(
        shape=shape,
        dtype=dtype,
        read=partial(_read, parts, starts, dtype, is_remarked),
        chunks=common_chunks([part.chunks or (1,) * len(part.shape) for part in parts]),
        sequential=any(part.sequential for part in parts),
        files=tuple(file for part in parts for file in part.files),
        nodata=nodata,
        masked=masked,
        storage=Storage(
            type_name=types.pop() if len(types) == 1 else None,
            compressed=any(part.storage.compressed for part in parts),
            masks_differ=differ,
            spare_values=tuple(sorted(int(v) for v in declared if v is not None))
            if differ and dtype.kind in "iu"
            else (),
            zarr_format=first.storage.zarr_format,
        ),
    )


def check_one_grid(part: Source, first: Source) -> None:
    difference = grid_difference(part, first) if part is not first else None
    if not difference and part.is_georeferenced != first.is_georeferenced:
        difference = "only one of them is georeferenced"
    if difference:
        raise ValueError(f"{part.name} is not on the grid of {first.name}: {difference}")


def _held_nodata(part: Source, dtype: np.dtype) -> float | None:
    """As the cells hold it, which for float32 is rounded."""
    if part.nodata is None or is_complex(part.dtype):
        return part.nodata
    held = dtypes.scalar_of(part.dtype, "nodata", part.nodata).item()
    return float(held) if dtype.kind == "f" else held


def _read(
    parts: Sequence[Source], starts: list[int], dtype: np.dtype, is_remarked: bool, box: Box
) -> np.ndarray:
    def layers(number: int) -> tuple[Box, np.ndarray]:
        own = [slice(starts[number], starts[number + 1])]
        run = overlap(box[:1], own)
        stored = parts[number].read((*within(run, own), *box[1:]))
        x = stored.astype(dtype, copy=False)
        if is_remarked:
            absent = samples.missing(stored, parts[number].nodata)
            x = np.ma.MaskedArray(x, absent) if dtype.kind in "biu" else np.where(absent, np.nan, x)
        return (*run, *box[1:]), x

    numbers = range(bisect_right(starts, box[0].start) - 1, bisect_left(starts, box[0].stop))
    return assembled(box, map(layers, numbers))
