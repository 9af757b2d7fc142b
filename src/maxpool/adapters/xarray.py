"""Pool an xarray DataArray, in memory or on Dask, and keep its coordinates and metadata."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..dtypes import EXACT_IN_FLOAT64
from ..engine import dispatch, passes
from ..engine.positions import Converter
from ..engine.request import GroupRequest, Request
from ..geometry import Plan
from ..labels.missing import flag_names
from ..maxima import Conversions, Maxima
from . import datasets, is_dask, periods, pool_groups
from .cells import Cells, axis_number, in_axis_numbers
from .coordinates import labels_without, over_the_map, pooled_labels

# These keys of `encoding` describe the input's shape or coordinates, so a result drops them.
_STALE_ENCODING = frozenset(
    [
        "chunks",
        "chunksizes",
        "coordinates",
        "original_shape",
        "preferred_chunks",
        "shards",
        "source",
    ]
)


def pool(x: xr.DataArray | xr.Dataset, request: Request, out: Any) -> Any:
    if isinstance(x, xr.Dataset):
        return datasets.pool(x, request, out, pool)
    cells = Cells.of(x, request.nodata)
    declared = _declared(x, cells, request.nodata)
    if request.segmented:
        request, coords, attrs = periods.resolved(x, request)
    else:
        request = in_axis_numbers(x.dims, over_the_map(x, request))
    request = request._replace(nodata=cells.nodata)
    plan, parts, converter = _pool_cells(cells, request, out)
    # Each output of "minmax" is wrapped separately, as if it were a plain "max" result.
    single = request._replace(extreme="max")
    if request.adaptive:
        return single.wrapper(plan, converter)(parts[0])

    if not request.segmented:
        coords, attrs = pooled_labels(x, plan, x.coords, x.attrs)
    attrs |= declared
    labeller = partial(_labels, x.coords, x.dims, plan, cells.nodata is not None)
    converter = _Labelled(converter, cells._replace(data=None))
    results = []
    for values, positions in parts:
        if plan.segments and cells.nodata is None:
            values = _with_nan_in_empty_segments(values, plan)
        pooled = _like(x, values, coords, x.dims, attrs)
        if values.dtype != cells.stored:
            # Forget the file's integer dtype, which could not hold the NaN.
            pooled.encoding.pop("dtype", None)
        beside = None if positions is None else _beside(pooled, positions)
        results.append(single.wrapper(plan, converter, labeller)((pooled, beside)))
    return tuple(results) if len(results) > 1 else results[0]


def pool_by_group(x: xr.DataArray, groups: Any, request: GroupRequest) -> Any:
    """Pool a DataArray by group.

    The grouped dimensions are replaced by one new dimension. It takes the name of the DataArray
    `groups`, or else is called "group".
    """
    at, name = axis_number(x, request.axis), None
    if isinstance(groups, xr.DataArray):
        if groups.ndim and set(groups.dims) <= set(x.dims):
            x, groups, at = _matched_by_name(x, groups, request.axis)
        name, groups = groups.name, groups.data
    cells = Cells.of(x, request.nodata)
    call, values, indices = pool_groups(
        cells.data, groups, request._replace(axis=at, nodata=cells.nodata)
    )
    plan = call.plan
    kept, attrs = labels_without(x, plan.axes)
    dims = [dim for axis, dim in enumerate(x.dims) if axis not in plan.axes]
    name = "group" if name is None else name
    while name in kept.variables or name in dims or name == x.name:
        name = f"{name}_group"
    dims.insert(at, name)
    kept.coords[name] = np.arange(values.shape[at])
    attrs |= _declared(x, cells, request.nodata)
    pooled = _like(x, cells.restored(values), kept.coords, dims, attrs)
    if indices is None:
        return pooled
    labeller = partial(_labels, x.coords, x.dims, plan, True)
    return Maxima(pooled, _beside(pooled, indices), plan.pooled_shape, labeller)


def _matched_by_name(
    x: xr.DataArray, groups: xr.DataArray, axis: Any
) -> tuple[xr.DataArray, xr.DataArray, int]:
    """Transpose `x` and `groups` so that the grouped dimensions are adjacent and in one order.

    Return both, and the index in `x` of the first grouped axis.
    """
    grouped = [dim for dim in x.dims if dim in groups.dims]
    if axis != 0 and x.dims[axis_number(x, axis)] not in grouped:
        raise ValueError(f"axis={axis!r} is not among the dimensions of `groups`, {groups.dims}")
    for dim in grouped:
        if (
            dim in x.indexes
            and dim in groups.indexes
            and not x.indexes[dim].equals(groups.indexes[dim])
        ):
            raise ValueError(
                f"`groups` and `x` have different coordinates along {dim!r}; use "
                "groups.reindex_like(x), or give groups.data to pair them by position"
            )
    at = x.dims.index(grouped[0])
    return x.transpose(*x.dims[:at], *grouped, ...), groups.transpose(*grouped), at


def _declared(x: xr.DataArray, cells: Cells, nodata: Any) -> dict[Any, Any]:
    """Return the attributes, such as `_FillValue`, that record the user's `nodata` in a result.

    They replace those of `x`. The dict is empty if the user gave no `nodata`.
    """
    if nodata is None or cells.nodata is None:
        return {}
    return dict.fromkeys(flag_names(x.attrs), cells.restored(cells.nodata))


def _like(x: xr.DataArray, values: Any, coords: Any, dims: Any, attrs: Any) -> xr.DataArray:
    """Wrap the pooled `values` as a DataArray with the name and encoding of `x`.

    Encoding keys that pooling invalidates, such as chunk sizes, are dropped.
    """
    pooled = xr.DataArray(values, coords, dims, attrs=attrs)
    pooled.name = x.name  # The constructor would replace a name of None with the Dask array's name.
    pooled.encoding = {key: item for key, item in x.encoding.items() if key not in _STALE_ENCODING}
    return pooled


def _pool_cells(
    cells: Cells, request: Request, out: Any
) -> tuple[Plan, list[tuple[Any, Any]], Conversions]:
    """Pool the NumPy or Dask array inside a DataArray.

    Return the plan, a list of (values, positions) pairs, and a converter between forms of the
    positions. The list has two pairs for "minmax", and otherwise one.
    """
    data = cells.data
    converter_type: Any = Converter
    pooled: tuple[Any, Any]
    if is_dask(data):
        from . import dask

        call = request.call_for(data, dask.known_shape(data))
        if request.adaptive:
            pooled = dask.run_now(data, call)
        else:
            pooled, converter_type = dask.run(data, call, out), dask.LazyConverter
    else:
        call = request.call_for(data)
        fits = isinstance(out, np.ndarray) and out.dtype == cells.stored
        pooled = dispatch.run(data, call, out.view(cells.meant) if fits else out)
    parts = [
        (_evenly_chunked(cells.restored(values), data), _evenly_chunked(positions, data))
        for values, positions in passes.parts(pooled, len(call.each_extreme))
    ]
    if out is not None and cells.is_reversed:
        out[...] = parts[0][0]
    return call.plan, parts, converter_type.of(call)


def _with_nan_in_empty_segments(values: Any, plan: Plan) -> Any:
    """Turn integers without a nodata value into floats if a segment is empty, as xarray does."""
    assert plan.segments is not None
    is_empty = np.diff(plan.segments.edges) == 0
    if not is_empty.any():
        return values
    is_empty = is_empty.reshape(-1, *[1] * (values.ndim - 1 - plan.axes[0]))
    values = np.where(is_empty, values.dtype.type(0), values)
    floats = values.map_blocks(_as_floats, dtype=float) if is_dask(values) else _as_floats(values)
    return np.where(is_empty, np.nan, floats)


def _as_floats(integers: np.ndarray) -> np.ndarray:
    if max(int(integers.max(initial=0)), -int(integers.min(initial=0))) > EXACT_IN_FLOAT64:
        raise ValueError(
            "an empty segment needs NaN, and floats cannot hold the other maxima exactly; "
            "give `nodata`, an integer that marks empty segments"
        )
    return integers.astype(np.float64)


class _Labelled(NamedTuple):
    """Converts argmax positions, held in DataArrays, from one form to another.

    The forms are flat indices into the input, offsets within the window, and an index along each
    pooled axis. A pooling result keeps this object, so it must be picklable.
    """

    plain: Conversions
    # Records how the input's values were prepared for pooling, such as by negating them to undo a
    # negative scale factor. Its `data` field is None, so that it does not keep the input alive.
    cells: Cells

    def coords(self, indices: xr.DataArray) -> tuple[xr.DataArray, ...]:
        return tuple(_beside(indices, along) for along in self.plain.coords(indices.data))

    def offsets(self, indices: xr.DataArray) -> xr.DataArray:
        return _beside(indices, self.plain.offsets(indices.data))

    def indices(self, values: xr.DataArray, offsets: xr.DataArray) -> xr.DataArray:
        return _beside(offsets, self.plain.indices(self.cells.compared(values.data), offsets.data))


def _evenly_chunked(pooled: Any, source: Any) -> Any:
    """Rechunk a lazy result into equal chunks along the axes where `source` has equal chunks.

    `to_zarr` needs equal chunks, and pooling makes them unequal if the stride does not divide them.
    Rechunking the result is cheaper than rechunking the input.
    """
    if not is_dask(pooled):
        return pooled
    sizes = {
        axis: after[0]
        for axis, (before, after) in enumerate(zip(source.chunks, pooled.chunks, strict=True))
        if len(set(before[:-1])) == 1 < len(set(after[:-1]))
    }
    return pooled.rechunk(sizes, method="tasks") if sizes else pooled


def _beside(pooled: xr.DataArray, data: Any) -> xr.DataArray:
    """Wrap the argmax positions `data` as a DataArray on the same grid as the values `pooled`.

    Of the attributes only `grid_mapping` is kept, since units, nodata and scale do not apply.
    """
    result = pooled.copy(deep=False, data=data)
    result.attrs, result.encoding = (
        {key: item for key, item in about.items() if key == "grid_mapping"}
        for about in (pooled.attrs, pooled.encoding)
    )
    return result


def _labels(
    source: xr.Coordinates,
    dims: tuple[Hashable, ...],
    plan: Plan,
    skips_cells: bool,
    coords: tuple[xr.DataArray, ...],
) -> dict[Hashable, xr.DataArray]:
    # A window without a valid cell has no maximum, so the maximum's coordinate label is NaN. Decide
    # whether that can happen without reading the data, since NaN changes the labels' dtype, and
    # Dask needs the dtype before it computes.
    bounds = (axis.bounds(np.arange(axis.length)) for axis in plan.windows)
    may_be_empty = skips_cells or any((first > last).any() for first, last in bounds)
    labels = {}
    for axis, winners in zip(plan.axes, coords, strict=True):
        dim = dims[axis]
        along = source[dim].variable if dim in source else xr.Variable(dim, range(plan.shape[axis]))
        table = _ending_in_missing(along.values) if may_be_empty else along.values
        if is_dask(winners.data):
            data = winners.data.map_blocks(
                partial(np.take, table), dtype=table.dtype, meta=table[:0]
            )
        else:
            data = table.take(winners.data)
        labels[dim] = _beside(winners, data).rename(dim).assign_attrs(along.attrs)
    return labels


def _ending_in_missing(labels: np.ndarray) -> np.ndarray:
    """Append NaN or NaT to `labels`, so that the index -1 picks a missing label."""
    kind = labels.dtype.kind
    if kind in "mM":
        return np.append(labels, np.array("NaT", labels.dtype))
    if kind in "iu" and all(
        abs(int(end(labels, initial=0))) <= EXACT_IN_FLOAT64 for end in (np.min, np.max)
    ):
        labels = labels.astype(np.float64)
    elif kind != "f":
        labels = labels.astype(object)
    return np.append(labels, np.array(np.nan, labels.dtype))
