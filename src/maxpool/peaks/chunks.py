"""Search a Dask array chunk by chunk. The workers send back only the peaks that they find."""

from __future__ import annotations

from functools import partial
from itertools import accumulate, pairwise, product
from typing import Any

import dask
import dask.array as da
from dask.array.overlap import ensure_minimum_chunksize

from .. import dtypes
from .findings import Findings, combined
from .query import Query, radii
from .search import search_block

_PARTS_AT_ONCE = 16  # One Dask task merges the partial results of this many chunks.


def search_chunks(x: da.Array, query: Query, nodata: Any, threads: int | None) -> Findings:
    if not x.size:
        return Findings()
    reach = radii(query.reach)
    # Dask takes a halo from the next chunk alone, so no chunk may be shorter than the halo.
    chunks = tuple(
        ensure_minimum_chunksize(max(radius, 1), [int(size) for size in sizes if size])
        for radius, sizes in zip(reach, x.chunks, strict=True)
    )
    borders = {axis: "periodic" if axis in query.wrap else "none" for axis in range(x.ndim)}
    with_halos = da.overlap.overlap(x.rechunk(chunks), dict(enumerate(reach)), borders)
    runs = ([slice(*ends) for ends in pairwise([0, *accumulate(sizes)])] for sizes in chunks)
    # Dask already gives each core a chunk.
    search = dask.delayed(partial(_search_chunk, query, nodata, threads or 1))
    add_up = dask.delayed(partial(_add_up, query))
    parts = list(map(search, with_halos.to_delayed().flat, product(*runs)))
    while len(parts) > 1:
        starts = range(0, len(parts), _PARTS_AT_ONCE)
        parts = [add_up(*parts[start : start + _PARTS_AT_ONCE]) for start in starts]
    return parts[0].compute()


def _add_up(query: Query, *parts: Findings) -> Findings:
    return combined(parts, query)


def _search_chunk(query: Query, nodata: Any, threads: int, x: Any, target: Any) -> Findings:
    block = query.with_halo(query.reach, target)
    return search_block(dtypes.as_numbers(x), block, query, nodata=nodata, threads=threads)
