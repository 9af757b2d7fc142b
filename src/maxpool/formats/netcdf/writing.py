"""Write a result as a NetCDF-4 file that follows CF."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from ... import dtypes
from ...boxes import Box
from ...forking import library_call
from ...labels.attributes import Attributes, numbers, text
from ...labels.grid_mapping import without_transform
from ...labels.missing import LIMITS
from ...pipeline import Pipeline
from ...reporting import Note
from ...sources.source import Result, Write, is_complex, storable
from ...storage.publishing import check_room
from ..cf import USUAL_VARIABLE, FileOrder, pooled_cf, with_stated_map
from ..hdf5 import chunks as hdf5_chunks
from ..metadata import CFMetadata
from .reading import dataset, default_fill

_POSITIONS, _POSITION_AXIS = "position", "axis"


@contextmanager
def netcdf_writer(path: Path, result: Result, chunks: Sequence[int], note: Note) -> Iterator[Write]:
    """Each box is one chunk, so that it is compressed and written exactly once."""
    if is_complex(result.dtype):
        raise ValueError("CF has no complex numbers; write a .tif, .zarr or .npy file")
    order, cf = FileOrder.of(result), _cf_metadata(result, note)
    if result.source.georeferencing and cf.dims[-2:] != result.source.map_dims:
        note(f"the output keeps the axes ({', '.join(cf.dims)}); for GDAL, write a .tif file")
    dtype, compressed = storable(result.dtype), result.source.storage.compressed
    fill = dtype.type(np.nan) if dtype.kind == "f" else None
    if result.nodata is not None:
        fill = dtype.type(dtypes.scalar_of(result.dtype, "nodata", result.nodata))
    if not compressed:
        check_room(path, prod(result.shape) * dtype.itemsize)
    chunks = order.sorted(chunks)
    with _closed_after(partial(dataset, path, "w")) as file:
        with _library():
            _describe(file, cf, order.sorted(result.shape))
            _create(file, cf, dtype, fill, chunks, compressed)

        def store(box: Box, values: np.ndarray) -> None:
            with _library():
                file[cf.variable][box] = np.asarray(values, dtype)

        # Under the name of a dimension, a variable has another one in HDF5.
        if not (compressed and find_spec("h5py")) or cf.variable in cf.dims:
            yield order.writing(store)
            return
    with _closed_after(partial(hdf5_chunks.open_raw, path, "r+")) as raw, Pipeline() as pipeline:

        def store_chunk(box: Box, data: bytes) -> None:
            with _library():
                hdf5_chunks.write_raw(raw[cf.variable], box, data)

        def compress(box: Box, values: np.ndarray) -> None:
            encode = partial(hdf5_chunks.encoded, np.asarray(values, dtype), chunks)
            pipeline.submit(encode, partial(store_chunk, box))

        yield order.writing(compress)


@contextmanager
def _closed_after(opener: Callable[[], Any]) -> Iterator[Any]:
    with _library():
        file = opener()
    try:
        yield file
    except BaseException:
        with suppress(OSError), _library():
            file.close()
        raise
    with _library():
        file.close()


def hidden_value(dtype: np.dtype) -> Any:
    """What readers take for missing among integers without a `_FillValue`. Bytes have none."""
    return default_fill(dtype) if dtype.itemsize > 1 else None


@contextmanager
def _library() -> Iterator[None]:
    try:
        with library_call(serial=True):
            yield
    except (RuntimeError, OSError) as error:  # netCDF4 says only "HDF error", and h5py far too much
        number = getattr(error, "errno", None) or 0
        cause = (
            os.strerror(number)
            if number > 0
            else f"{error}".partition(" (")[0] + "; is the disk full?"
        )
        raise OSError(cause) from error


def _cf_metadata(result: Result, note: Note) -> CFMetadata:
    cf = with_stated_map(result, pooled_cf(result, note))
    if _runs_northwards(result):
        coordinates = {
            name: own._replace(attrs=without_transform(own.attrs))
            for name, own in cf.coordinates.items()
        }
        cf = cf._replace(coordinates=coordinates)
    dims = cf.dims or tuple(f"dim_{axis}" for axis in range(len(result.plan.shape)))
    if not result.is_coords:
        return cf._replace(variable=cf.variable or USUAL_VARIABLE, dims=dims)
    attrs = {k: v for k, v in cf.attrs.items() if k in ("grid_mapping", "coordinates")}
    return cf._replace(variable=_POSITIONS, dims=(_POSITION_AXIS, *dims), attrs=attrs)


def _runs_northwards(result: Result) -> bool:
    """GDAL turns such rows over, and its newer versions then still believe a `GeoTransform`."""
    source = result.source
    transform = source.georeferencing.transform if source.georeferencing else None
    if not (transform and source.map_axes):
        return False
    rows = result.plan.out_shape[source.map_axes[0]]
    return rows > 1 and transform[4] > 0 and not (transform[1] or transform[3])


def _describe(file: Any, cf: CFMetadata, shape: Sequence[int]) -> None:
    is_cf = "CF-" in text(cf.group_attrs, "Conventions")
    _set_attributes(file, {**cf.group_attrs, **({} if is_cf else {"Conventions": "CF-1.9"})})
    for dim, size in zip(cf.dims, shape, strict=True):
        file.createDimension(dim, size)
    for name, (dims, attrs, load) in cf.coordinates.items():
        values = load()
        for dim, size in zip(dims, values.shape, strict=True):
            if dim not in file.dimensions:  # that of bounds
                file.createDimension(dim, size)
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
    cf: CFMetadata,
    dtype: np.dtype,
    fill: Any,
    chunks: Sequence[int],
    compressed: bool,
) -> None:
    variable = file.createVariable(
        cf.variable,
        dtype,
        cf.dims,
        fill_value=False if fill is None else fill,
        chunksizes=chunks,
        compression="zlib" if compressed else None,
        complevel=1,
        shuffle=True,
        chunk_cache=1,  # no chunk is written twice
    )
    variable.set_auto_maskandscale(False)
    limits = {key: np.array(found, dtype) for key in LIMITS if (found := numbers(cf.attrs, key))}
    _set_attributes(variable, {**cf.attrs, **limits})


def _set_attributes(owner: Any, attrs: Attributes) -> None:
    for key, value in attrs.items():
        with suppress(AttributeError):  # a name that the library forbids, or keeps for itself
            try:
                owner.setncattr(key, value)
            except (TypeError, ValueError):  # Zarr's attributes may be any JSON
                owner.setncattr(key, json.dumps(value, default=str))
