"""The layers of a source in another arrangement, which a table of their indices gives."""

from __future__ import annotations

from functools import partial
from math import prod

import numpy as np

from ...boxes import Box, assembled, box_shape
from ..source import Read, Source


def arranged(whole: Source, table: np.ndarray) -> Source:
    """Shaped like `table`, then rows and columns, which `whole` must have last.

    It is for reading only, and says nothing of its axes. Scales may differ along the last of them.
    """
    sizes, chunks = whole.shape[:-2], whole.chunks or (1,) * len(whole.shape)
    numbers = chunk_numbers(whole, table)
    lines = (np.moveaxis(numbers, at, -1)[(0,) * (table.ndim - 1)] for at in range(table.ndim))
    depths = [int(np.unique(line, return_counts=True)[1].max()) for line in lines]
    packing = whole.packing
    if whole.scales_differ:
        packing = tuple(packing[index % len(packing)] for index in table[(0,) * (table.ndim - 1)])
    return whole._replace(
        shape=(*table.shape, *whole.shape[-2:]),
        read=partial(_read, whole.read, sizes, chunks[:-2], table),
        chunks=(*depths, *chunks[-2:]),
        packing=packing if len(set(packing)) > 1 else packing[:1],
        dims=(),
        map_axes=(table.ndim, table.ndim + 1),
        band_numbers=(),
        layer_shape=None,
        metadata=None,
        cf=None,
    )


def chunk_numbers(whole: Source, table: np.ndarray) -> np.ndarray:
    """For each layer in `table`, a number that it shares with those that are decoded with it."""
    sizes = whole.shape[:-2]
    if not (sizes and whole.chunks):
        return table
    places = zip(np.unravel_index(table, sizes), whole.chunks, strict=False)
    return np.ravel_multi_index([at // depth for at, depth in places], sizes)


def _read(
    read: Read, sizes: tuple[int, ...], depths: tuple[int, ...], table: np.ndarray, box: Box
) -> np.ndarray:
    wanted, area = table[box[:-2]], box[-2:]
    if not sizes:
        return read(area)[None][wanted] if wanted.size > 1 else read(area).reshape(box_shape(box))
    places = np.unravel_index(wanted.ravel(), sizes)
    around = tuple(slice(int(at.min()), int(at.max()) + 1) for at in places)
    count = prod(box_shape(around))
    is_one_chunk = all(
        a.start // d == (a.stop - 1) // d for a, d in zip(around, depths, strict=True)
    )
    if count > wanted.size and not is_one_chunk:  # so as not to decode what lies between them
        at = max(axis for axis, size in enumerate(wanted.shape) if size > 1)
        middle = (box[at].start + box[at].stop) // 2
        sides = slice(box[at].start, middle), slice(middle, box[at].stop)
        halves = ((*box[:at], side, *box[at + 1 :]) for side in sides)
        return assembled(box, ((half, _read(read, sizes, depths, table, half)) for half in halves))
    x = read((*around, *area))
    picks = tuple(at - side.start for at, side in zip(places, around, strict=True))
    is_in_order = np.array_equal(np.ravel_multi_index(picks, x.shape[:-2]), np.arange(count))
    return (x if is_in_order else x[picks]).reshape(box_shape(box))
