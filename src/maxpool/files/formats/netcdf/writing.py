"""Write a result as a NetCDF-4 file that follows CF."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from .... import dtypes
from ....conventions.attributes import Attributes, numbers, text
from ....conventions.grid_mapping import without_transform
from ....conventions.missing import LIMITS
from ... import samples
from ...atomic import check_room
from ...cf import USUAL_VARIABLE, FileOrder, pooled_labels, with_stated_map
from ...handles import LOCK
from ...metadata import CFMetadata
from ...reporting import Note
from ...source import Box, Result, Write, is_complex, storable
from .reading import default_fill

_POSITIONS, _POSITION_AXIS = "position", "axis"


@contextmanager
def netcdf_writer(path: Path, result: Result, note: Note) -> Iterator[Write]:
    """The first tile sets the chunks, so that each is compressed and written exactly once."""
    if is_complex(result.dtype):
        raise ValueError("CF has no complex numbers; write a .tif, .zarr or .npy file")
    order, labels = FileOrder.of(result), _labels(result, note)
    if result.source.placement and labels.dims[-2:] != result.source.map_dims:
        note(f"the output keeps the axes ({', '.join(labels.dims)}); for GDAL, write a .tif file")
    dtype, fill = _stored(result)
    if not result.source.storage.compressed:
        check_room(path, prod(result.shape) * dtype.itemsize)
    spare = _SpareFill(dtype) if fill is None and dtype.kind in "iu" else None
    with _library():
        file = netCDF4.Dataset(path, "w")
    try:
        with _library():
            _describe(file, labels, order.sorted(result.shape))

        def store(box: Box, values: np.ndarray) -> None:
            with _library():
                if labels.variable not in file.variables:
                    _create(
                        file, labels, dtype, fill, values.shape, result.source.storage.compressed
                    )
                file[labels.variable][box] = values

        def write(box: Box, values: np.ndarray) -> None:
            cells = np.asarray(values, dtype)
            if spare is not None:
                spare.see(cells)
            elif result.nodata is None and dtype.kind in "iu":
                cells = np.where(samples.missing(values, None), fill, cells)
            order.writing(store)(box, cells)

        yield write
        with _library():
            if spare is not None:
                spare.declare(file[labels.variable], note)
            file.close()
    finally:
        with suppress(OSError), _library():
            if file.isopen():
                file.close()


@contextmanager
def _library() -> Iterator[None]:
    try:
        with LOCK:
            yield
    except RuntimeError as error:  # "HDF error" is all that it says of a full disk
        raise OSError(f"{error}; is the disk full?") from error


def _labels(result: Result, note: Note) -> CFMetadata:
    labels = with_stated_map(result, pooled_labels(result, note))
    if _runs_northwards(result):
        coordinates = {
            name: own._replace(attrs=without_transform(own.attrs))
            for name, own in labels.coordinates.items()
        }
        labels = labels._replace(coordinates=coordinates)
    dims = labels.dims or tuple(f"dim_{axis}" for axis in range(len(result.plan.shape)))
    if not result.is_coords:
        return labels._replace(variable=labels.variable or USUAL_VARIABLE, dims=dims)
    attrs = {k: v for k, v in labels.attrs.items() if k in ("grid_mapping", "coordinates")}
    return labels._replace(variable=_POSITIONS, dims=(_POSITION_AXIS, *dims), attrs=attrs)


def _runs_northwards(result: Result) -> bool:
    """GDAL turns such rows over, and its newer versions then still believe a `GeoTransform`."""
    source = result.source
    transform = source.placement.transform if source.placement else None
    if not (transform and source.map_axes):
        return False
    rows = result.plan.out_shape[source.map_axes[0]]
    return rows > 1 and transform[4] > 0 and not (transform[1] or transform[3])


def _stored(result: Result) -> tuple[np.dtype, Any]:
    """The variable's type and `_FillValue`. Masked integers are widened to make room for one."""
    dtype = storable(result.dtype)
    if result.nodata is not None:
        return dtype, dtype.type(dtypes.scalar_of(result.dtype, "nodata", result.nodata))
    if dtype.kind == "f":
        return dtype, dtype.type(np.nan)
    if result.may_be_masked:
        dtype = np.dtype(f"i{2 * dtype.itemsize}") if dtype.itemsize < 8 else dtype
        return dtype, dtypes.lowest(dtype)
    return dtype, None


def _describe(file: Any, labels: CFMetadata, shape: Sequence[int]) -> None:
    is_cf = "CF-" in text(labels.group_attrs, "Conventions")
    _set_attributes(file, {**labels.group_attrs, **({} if is_cf else {"Conventions": "CF-1.9"})})
    for dim, size in zip(labels.dims, shape, strict=True):
        file.createDimension(dim, size)
    for name, (dims, attrs, load) in labels.coordinates.items():
        values = load()
        if values.dtype.kind == "M":
            values = (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
            attrs = {**attrs, "units": "seconds since 1970-01-01"}
        if values.dtype.kind in "biuf":
            variable = file.createVariable(name, storable(values.dtype), dims, fill_value=False)
        else:
            variable, values = file.createVariable(name, str, dims), np.array(values.tolist(), str)
        variable[...] = values
        _set_attributes(variable, attrs)


def _create(
    file: Any,
    labels: CFMetadata,
    dtype: np.dtype,
    fill: Any,
    chunks: Sequence[int],
    compressed: bool,
) -> None:
    variable = file.createVariable(
        labels.variable,
        dtype,
        labels.dims,
        fill_value=False if fill is None else fill,
        chunksizes=chunks,
        compression="zlib" if compressed else None,
        complevel=1,
        chunk_cache=1,  # no chunk is written twice
    )
    variable.set_auto_maskandscale(False)
    limits = {
        key: np.array(found, dtype) for key in LIMITS if (found := numbers(labels.attrs, key))
    }
    _set_attributes(variable, {**labels.attrs, **limits})


def _set_attributes(owner: Any, attrs: Attributes) -> None:
    for key, value in attrs.items():
        with suppress(AttributeError):  # a name that the library forbids, or keeps for itself
            try:
                owner.setncattr(key, value)
            except (TypeError, ValueError):  # Zarr's attributes may be any JSON
                owner.setncattr(key, json.dumps(value, default=str))


class _SpareFill:
    """Without a `_FillValue`, readers take the type's default fill for missing.

    Where that is among the data, as a saturated pixel is, a value that is not has to be declared.
    """

    def __init__(self, dtype: np.dtype) -> None:
        self._default, self._is_needed = dtype.type(default_fill(dtype)), False
        top = np.iinfo(dtype).max
        self._unseen = np.array(range(top - 255, top + 1), dtype)
        self._least = self._unseen[0]

    def see(self, cells: np.ndarray) -> None:
        self._is_needed |= bool((cells == self._default).any())
        if cells.itemsize > 1:  # bytes that are not filled have no default
            self._unseen = np.setdiff1d(self._unseen, cells[cells >= self._least])

    def declare(self, variable: Any, note: Note) -> None:
        if not self._is_needed or self._default.itemsize == 1:
            return
        if self._unseen.size:
            variable.setncattr("spare", self._unseen[0])  # it cannot be set after the cells
            variable.renameAttribute("spare", "_FillValue")
        else:
            note(f"{self._default} is among the values, and NetCDF's readers take it for missing")
