"""Find the local peaks of an array, and measure how far they stand out from their surroundings."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from .. import dtypes, limits, settings
from ..adapters import is_dask, is_data_array
from ..arguments import Axes, Ints, is_sequence, whole_number
from ..engine.caches import PREPARED, exact_key
from ..hints import gives_numpy_maxima
from ..maxima import Maxima
from . import findings
from .query import Flats, Query, checked_query
from .ranking import Peaks
from .search import prepare


@gives_numpy_maxima
def local_peaks(
    x: Any,
    min_distance: Ints = 3,
    *,
    threshold: float | None = None,
    top: int | None = None,
    nodata: float | None = None,
    threads: int | None = None,
    axes: Axes | None = None,
    flats: Flats = "tops",
    background: Ints | None = None,
    min_contrast: float | None = None,
    guard: Ints | None = None,
    wrap: Axes | None = None,
    smooth: Ints = 1,
    per: Axes | None = None,
) -> Maxima:
    """List the summits that have nothing higher within `min_distance`, strongest first.

    >>> values, indices = local_peaks([1, 5, 2, 0, 7, 7, 3], 1)
    >>> values.tolist(), indices.tolist()
    ([7, 5], [4, 1])
    >>> x = [70, 80, 90, 80, 50, 4, 2, 1, 19, 1, 4]
    >>> found = local_peaks(x, 1, background=2, top=2)
    >>> found.values.tolist(), found.background.tolist(), found.contrast.round(1).tolist()
    ([19, 90], [3.0, 60.0], [16.0, 4.2])

    Args:
        x: An array of numbers: NumPy (plain or masked), Dask, xarray, or nested lists. The
            results are always NumPy arrays.
        min_distance: How far the window reaches, as an int or one for each searched axis.
        threshold: The least value to list.
        top: The most peaks to list.
        nodata: Skip cells of this value. NaN is always skipped.
        threads: The most threads to use; by default `MAXPOOL_NUM_THREADS`, else every core.
        axes: The axes to search along; by default all, if there are at most three. The others
            are a batch. `indices` and `coords` count in the whole array.
        flats: Which of equal cells are peaks. "tops": the first of each flat that is a true
            summit. "first": the first in its window. "all": each that equals its window's maximum.
        background: The radius of a ring around each window. Peaks then come by falling
            `contrast`: the value less the ring's mean, in units of the noise there.
        min_contrast: The least contrast to list.
        guard: The ring begins beyond this radius; by default beyond `min_distance`.
        wrap: The searched axes that are circles, such as longitude.
        smooth: Search the mean of the square of this odd side around each cell. A peak is listed
            at its square's largest cell, and `smoothed` holds the mean.
        per: The batch axes whose items each get their own `top`. The list is ordered by item.
    """
    sizes: dict[str, Any] = {"axes": axes, "min_distance": min_distance, "smooth": smooth}
    sizes |= {"background": background, "guard": guard}
    rules: dict[str, Any] = {"threshold": threshold, "min_contrast": min_contrast}
    rules |= {"top": top, "flats": flats, "wrap": wrap, "per": per}
    labeller = None
    if is_data_array(x):
        peaks = _search_labelled(x, sizes, rules, nodata, threads)
        labeller = partial(_labels, {dim: x[dim].values for dim in x.dims})
    elif is_dask(x):
        peaks = _searcher(x, checked_query(_shape(x), **sizes, **rules), nodata, threads)(x)
    else:
        x, nodata = dtypes.as_numbers(x), dtypes.nodata_for(x, nodata)
        # Cache the function that searches arrays of this layout with these options. Validating the
        # options and planning the search take longer than searching a small array.
        given = exact_key((*sizes.values(), *rules.values(), nodata, threads))
        key: Any = "peaks", given, type(x), x.shape, x.strides, x.dtype, settings.fingerprint()
        if given is None or (search := PREPARED.get(key)) is None:
            query = checked_query(x.shape, **sizes, **rules)
            search = PREPARED.keep(key, _searcher(x, query, nodata, threads))
        peaks = search(x)
    return Maxima(
        peaks.values,
        peaks.indices,
        x.shape,
        labeller,
        _background=peaks.background,
        _contrast=peaks.contrast,
        _smoothed=peaks.smoothed,
    )


def _shape(x: Any) -> tuple[int, ...]:
    if not is_dask(x):
        return x.shape
    from ..adapters.dask import known_shape

    return known_shape(x)


def _searcher(x: Any, query: Query, nodata: Any, threads: int | None) -> Callable[[Any], Peaks]:
    """Return the function that searches `x`, which is a NumPy or Dask array."""
    if threads is not None:
        threads = whole_number("threads", threads, 1)
    dtype = dtypes.result_dtype(x.dtype)
    nodata = dtypes.checked_nodata(dtype, nodata)
    if is_dask(x):
        from .chunks import search_chunks

        return lambda x: findings.result(search_chunks(x, query, nodata, threads), dtype, query)
    # A broadcast array takes no memory itself, so it may be far too large to search.
    if 0 in x.strides:
        limits.check_fits(x.shape, x.itemsize, "check the shape of x")
    return prepare(x, query, nodata, threads)


def _search_labelled(
    x: Any, sizes: dict[str, Any], rules: dict[str, Any], nodata: Any, threads: int | None
) -> Peaks:
    from ..adapters.cells import Cells
    from ..labels.axes import in_array_order

    cells = Cells.of(x, nodata)
    data = cells.data if is_dask(cells.data) else dtypes.as_numbers(cells.data)
    rules = rules | {name: _axis_numbers(x.dims, name, rules[name]) for name in ("wrap", "per")}
    query = checked_query(_shape(data), **in_array_order(x.dims, **sizes), **rules)
    # With a negative scale factor, the largest physical value is the smallest stored one. So
    # `cells.data` holds the stored values reflected, as `mirror - value`, which reverses their
    # order. The threshold must be reflected too, and the results reflected back.
    dtype = dtypes.result_dtype(data.dtype)
    mirror = 0 if dtypes.is_float(dtype) else int(~dtype.type(0))
    if cells.is_reversed and query.threshold is not None:
        query = query._replace(threshold=mirror - query.threshold)
    peaks = _searcher(data, query, cells.nodata, threads)(data)
    if cells.is_reversed and peaks.background is not None:
        peaks = peaks._replace(background=mirror - peaks.background)
    if cells.is_reversed and peaks.smoothed is not None:
        peaks = peaks._replace(smoothed=mirror - peaks.smoothed)
    return peaks._replace(values=cells.restored(peaks.values))


def _axis_numbers(dims: tuple[Hashable, ...], argument: str, axes: Any) -> Any:
    if axes is None:
        return None
    names = list(axes) if is_sequence(axes) else [axes]
    if any(isinstance(name, str) and name not in dims for name in names):
        raise ValueError(f"{argument}={axes!r} must name dimensions of x, which has {dims}")
    return [
        name if isinstance(name, Integral) or name not in dims else dims.index(name)
        for name in names
    ]


def _labels(
    along: dict[Hashable, np.ndarray], coords: tuple[np.ndarray, ...]
) -> dict[Hashable, np.ndarray]:
    return {dim: labels[at] for (dim, labels), at in zip(along.items(), coords, strict=True)}
