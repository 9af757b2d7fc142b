"""Local peaks: the cells that win the window centred on them, and how far they stand out."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from .. import dtypes, limits
from ..adapters import is_dask, is_data_array
from ..arguments import Axes, Ints, is_sequence, whole_number
from ..maxima import Maxima
from .query import Query, checked_query
from .ranking import Peaks, ranked
from .search import search_block


def local_peaks(
    x: Any,
    min_distance: Ints = 3,
    *,
    threshold: float | None = None,
    top: int | None = None,
    nodata: float | None = None,
    threads: int | None = None,
    axes: Axes | None = None,
    flats: str = "first",
    background: Ints | None = None,
    min_contrast: float | None = None,
    guard: Ints | None = None,
    wrap: Axes | None = None,
) -> Maxima:
    """The cells that win the window of side `2·min_distance + 1` around them, strongest first.

    >>> values, indices = local_peaks([1, 5, 2, 0, 7, 7, 3], 1)
    >>> values.tolist(), indices.tolist()
    ([7, 5], [4, 1])
    >>> found = local_peaks([70, 80, 90, 80, 50, 4, 2, 1, 9, 1, 4], 1, background=2, top=2)
    >>> found.values.tolist(), found.background.tolist(), found.contrast.tolist()
    ([9, 90], [3.0, 60.0], [6.0, 3.0])

    Args:
        x: An array of numbers: NumPy (plain or masked), Dask, xarray, or nested lists. The
            results are always NumPy arrays.
        min_distance: How far the window reaches, as an int or one for each searched axis.
        threshold: The least value to list.
        top: The most peaks to list.
        nodata: Skip cells of this value. NaN is always skipped.
        threads: The most threads to use; by default `MAXPOOL_NUM_THREADS`, else every core.
        axes: The axes to search along, by default all. The others are a batch, with one list for
            all of it. `indices` and `coords` count in the whole array.
        flats: Which of equal cells are peaks. "first": the first in its window. "all": each that
            equals its window's maximum. "tops": the first of each flat that is a true summit.
        background: The radius of a ring around each window. Peaks then come by falling
            `contrast`: the value less the ring's mean, in standard deviations of the ring.
        min_contrast: The least contrast to list.
        guard: The ring begins beyond this radius; by default beyond `min_distance`.
        wrap: The searched axes that are circles, such as longitude.
    """
    if threads is not None:
        threads = whole_number("threads", threads, 1)
    sizes: dict[str, Any] = {"axes": axes, "min_distance": min_distance}
    sizes |= {"background": background, "guard": guard}
    rules: dict[str, Any] = {"threshold": threshold, "min_contrast": min_contrast}
    rules |= {"top": top, "flats": flats, "wrap": wrap}
    labeller = None
    if is_data_array(x):
        peaks, shape = _search_labelled(x, sizes, rules, nodata, threads)
        labeller = partial(_labels, {dim: x[dim].values for dim in x.dims})
    else:
        x = x if is_dask(x) else dtypes.as_numbers(x)
        shape = _shape(x)
        peaks = _search(x, checked_query(shape, **sizes, **rules), nodata, threads)
    values, indices, means, contrasts, _ = peaks
    return Maxima(values, indices, shape, labeller, _background=means, _contrast=contrasts)


def _shape(x: Any) -> tuple[int, ...]:
    if not is_dask(x):
        return x.shape
    from ..adapters.dask import known_shape

    return known_shape(x)


def _search(x: Any, query: Query, nodata: Any, threads: int | None) -> Peaks:
    nodata = dtypes.checked_nodata(dtypes.result_dtype(x.dtype), nodata)
    if is_dask(x) and query.flats != "tops":
        from .chunks import search_chunks

        return ranked(search_chunks(x, query, nodata, threads), query.top)
    x = dtypes.as_numbers(x.compute() if is_dask(x) else x)
    if 0 in x.strides:  # a broadcast array can be of any size
        limits.check_fits(x.shape, x.itemsize, "check the shape of x")
    return ranked(search_block(x, query.whole, query, nodata=nodata, threads=threads), query.top)


def _search_labelled(
    x: Any, sizes: dict[str, Any], rules: dict[str, Any], nodata: Any, threads: int | None
) -> tuple[Peaks, tuple[int, ...]]:
    from ..adapters.cells import Cells
    from ..labels.axes import in_array_order

    cells = Cells.of(x, nodata)
    rules = rules | {"wrap": _axis_numbers(x.dims, rules["wrap"])}
    query = checked_query(_shape(cells.data), **in_array_order(x.dims, **sizes), **rules)
    # A negative scale reverses the order, so the search sees `mirror` minus each stored value.
    dtype = dtypes.result_dtype(cells.data.dtype)
    mirror = 0 if dtypes.is_float(dtype) else int(~dtype.type(0))
    if cells.is_reversed and query.threshold is not None:
        query = query._replace(threshold=mirror - query.threshold)
    peaks = _search(cells.data, query, cells.nodata, threads)
    if cells.is_reversed and peaks.background is not None:
        peaks = peaks._replace(background=mirror - peaks.background)
    return peaks._replace(values=cells.restored(peaks.values)), query.reach.shape


def _axis_numbers(dims: tuple[Hashable, ...], wrap: Any) -> Any:
    if wrap is None:
        return None
    names = list(wrap) if is_sequence(wrap) else [wrap]
    if any(isinstance(name, str) and name not in dims for name in names):
        raise ValueError(f"wrap={wrap!r} must name dimensions of x, which has {dims}")
    return [
        name if isinstance(name, Integral) or name not in dims else dims.index(name)
        for name in names
    ]


def _labels(
    along: dict[Hashable, np.ndarray], coords: tuple[np.ndarray, ...]
) -> dict[Hashable, np.ndarray]:
    return {dim: labels[at] for (dim, labels), at in zip(along.items(), coords, strict=True)}
