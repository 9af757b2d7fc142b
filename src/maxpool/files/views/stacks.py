"""Several files on one grid, as one source with a leading axis of layers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial

import numpy as np

from ... import dtypes
from ...scenes.arguments import ignore
from ...scenes.execute.tiling import common_chunks, most_threads
from .. import samples
from ..alignment import grid_difference, is_placed
from ..reporting import Note
from ..source import Box, Source, Storage, is_complex
from .bands import Layers, Physical, View

# Each thread has a handle of its own on a file, and a process may be allowed as few as 256.
_MOST_HANDLES = 128
_MOST_CACHES = 2  # an open NetCDF, HDF5 or Zarr array keeps up to 100 MB of its chunks

Opened = AbstractContextManager[Layers]


class Stack(View):
    """Shaped (inputs, rows, columns), or (inputs, bands, rows, columns).

    Its cells have one type, scale and mark for missing data, whatever those of the `parts` are.
    Some of those are closed, and what `reopen` holds under their number is called for each read.
    """

    def __init__(self, parts: Sequence[Source], reopen: Mapping[int, Callable[[], Opened]]) -> None:
        self.parts, self._reopen = parts, reopen
        self.unpacks = len({_packing(part) for part in parts}) > 1
        seen = list(map(self._seen, parts))
        super().__init__(seen[0])
        self.shape = (len(parts), *self.shape)
        self.map_axes = len(self.shape) - 2, len(self.shape) - 1
        self.chunks = (1, *common_chunks([part.chunks or (1,) * len(part.shape) for part in parts]))
        self.files = tuple(file for part in parts for file in part.files)
        self.sequential = any(part.sequential for part in parts)
        self.dtype = np.result_type(*{part.dtype for part in seen})
        self.masked = any(part.masked for part in seen)
        self._remarks = len({repr(self._nodata(part)) for part in seen}) > 1
        is_integer = self.dtype.kind in "biu"
        if self._remarks:
            self.nodata, self.masked = None if is_integer else np.nan, is_integer
        else:
            self.nodata = self._nodata(seen[0])
        types = {part.storage.type_name for part in seen}
        differ = self._remarks or any(part.storage.masks_differ for part in seen)
        declared = (value for part in seen for value in (part.nodata, *part.storage.band_nodatas))
        self.storage = Storage(
            type_name=types.pop() if len(types) == 1 else None,
            compressed=any(part.storage.compressed for part in seen),
            masks_differ=differ and self.nodata is None and len(self.shape) > 3,
            band_nodatas=tuple(value for value in declared if value is not None),
            zarr_format=self.storage.zarr_format,
        )

    def _seen(self, part: Source) -> Source:
        return Physical(part) if self.unpacks else part

    def _nodata(self, part: Source) -> float | None:
        """As the cells hold it, which for float32 is rounded."""
        if part.nodata is None or is_complex(part.dtype):
            return part.nodata
        held = dtypes.scalar_of(part.dtype, "nodata", part.nodata).item()
        return float(held) if self.dtype.kind == "f" else held

    def read(self, box: Box) -> np.ndarray:
        layers = [self._layer(i, box[1:]) for i in range(box[0].start, box[0].stop)]
        return layers[0][None] if len(layers) == 1 else np.ma.stack(layers)

    def _layer(self, number: int, box: Box) -> np.ndarray:
        with ExitStack() as stack:
            part = self.parts[number]
            if number in self._reopen:
                part = stack.enter_context(self._reopen[number]())
            part = self._seen(part)
            stored = part.read(box)
        x = stored.astype(self.dtype, copy=False)
        if not self._remarks:
            return x
        absent = samples.missing(stored, part.nodata)
        return np.ma.MaskedArray(x, absent) if self.masked else np.where(absent, np.nan, x)


def _packing(source: Source) -> tuple[tuple[float, float], ...]:
    pairs = tuple(zip(source.scales, source.offsets, strict=True))
    return pairs[:1] if len(set(pairs)) == 1 else pairs


@contextmanager
def open_stack(
    paths: Sequence[str], open_part: Callable[[str, Note], Opened], note: Note
) -> Iterator[Stack]:
    most_open, caches = _MOST_HANDLES // most_threads(), 0
    parts: list[Source] = []
    reopen = {}
    with ExitStack() as kept:
        for number, path in enumerate(paths):
            with ExitStack() as closing:
                parts.append(part := closing.enter_context(open_part(path, note)))
                _check_alike(part, parts[0])
                has_cache = part.whole.labels is not None
                caches += has_cache
                if number < most_open and not (has_cache and caches > _MOST_CACHES):
                    kept.push(closing.pop_all())
                else:
                    reopen[number] = partial(open_part, path, ignore)
        yield Stack(parts, reopen)


def _check_alike(part: Source, first: Source) -> None:
    difference = grid_difference(part, first) if part is not first else None
    if not difference and is_placed(part) != is_placed(first):
        difference = "only one of them is georeferenced"
    if difference:
        raise ValueError(f"{part.name} is not on the grid of {first.name}: {difference}")
    if part.shape != first.shape:
        counts = [len(source.band_numbers) for source in (part, first)]
        raise ValueError(
            f"the number of bands is {counts[0]} in {part.name} and {counts[1]} in {first.name}; "
            "choose with --band"
        )
