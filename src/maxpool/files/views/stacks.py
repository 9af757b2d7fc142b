"""Several files on one grid, as one source with a leading axis of layers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from ... import dtypes
from .. import samples
from ..alignment import grid_difference
from ..boxes import Box, assembled
from ..source import Packing, Source, Storage, common_chunks, is_complex
from .values import physical


def stacked(parts: Sequence[Source]) -> Source:
    """Shaped (inputs, rows, columns), or (inputs, bands, rows, columns).

    Its cells have one type and one mark for missing data. The `parts` have to share their scales,
    as `on_one_scale` sees to, and the first describes all axes but the new one.
    """
    first, dtype = parts[0], np.result_type(*{part.dtype for part in parts})
    shape = (len(parts), *first.shape)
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
        read=partial(_read, parts, dtype, is_remarked),
        chunks=(1, *common_chunks([part.chunks or (1,) * len(part.shape) for part in parts])),
        sequential=any(part.sequential for part in parts),
        files=tuple(file for part in parts for file in part.files),
        nodata=nodata,
        masked=masked,
        map_axes=(len(shape) - 2, len(shape) - 1),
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


def on_one_scale(parts: list[Source]) -> list[Source]:
    """The same list if the `parts` share their scales, and else their physical values."""

    def packing(part: Source) -> tuple[Packing, ...]:
        return part.packing if part.scales_differ else part.packing[:1]

    return parts if len(set(map(packing, parts))) == 1 else list(map(physical, parts))


def check_alike(part: Source, first: Source) -> None:
    difference = grid_difference(part, first) if part is not first else None
    if not difference and part.is_georeferenced != first.is_georeferenced:
        difference = "only one of them is georeferenced"
    if difference:
        raise ValueError(f"{part.name} is not on the grid of {first.name}: {difference}")
    if part.shape != first.shape:
        counts = [len(source.band_numbers) for source in (part, first)]
        raise ValueError(
            f"the number of bands is {counts[0]} in {part.name} and {counts[1]} in {first.name}; "
            "choose with --band"
        )


def _held_nodata(part: Source, dtype: np.dtype) -> float | None:
    """As the cells hold it, which for float32 is rounded."""
    if part.nodata is None or is_complex(part.dtype):
        return part.nodata
    held = dtypes.scalar_of(part.dtype, "nodata", part.nodata).item()
    return float(held) if dtype.kind == "f" else held


def _read(parts: Sequence[Source], dtype: np.dtype, is_remarked: bool, box: Box) -> np.ndarray:
    def layer(number: int) -> tuple[Box, np.ndarray]:
        stored = parts[number].read(box[1:])
        x = stored.astype(dtype, copy=False)
        if is_remarked:
            absent = samples.missing(stored, parts[number].nodata)
            x = np.ma.MaskedArray(x, absent) if dtype.kind in "biu" else np.where(absent, np.nan, x)
        return (slice(number, number + 1), *box[1:]), x[None]

    return assembled(box, map(layer, range(box[0].start, box[0].stop)))
