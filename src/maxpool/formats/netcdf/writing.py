"""Write an array as a NetCDF-4 file that follows CF."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from ... import dtypes
from ...boxes import Box
from ...forking import library_call
from ...labels import dates
from ...labels.attributes import Attributes, numbers, text
from ...labels.description import Description
from ...labels.missing import LIMITS
from ...pipeline import Pipeline
from ...reporting import Note
from ...sources.source import is_complex
from ...storage.publishing import check_room
from .. import cf
from ..hdf5 import chunks as hdf5_chunks
from ..interface import Write, storable
from .reading import dataset

_FORBIDDEN = re.compile(r"^[^\w\x80-\U0010ffff]|[\0-\x1f\x7f/]|\s$")


@contextmanager
def netcdf_writer(
    path: Path, array: Description, chunks: Sequence[int], note: Note
) -> Iterator[Write]:
    """Create a NetCDF-4 file, and yield a function that writes one whole chunk at a time.

    netCDF4 lays out the file. h5py fills in the chunks, which are compressed on all threads.
    """
    if is_complex(array.dtype):
        raise ValueError("CF has no complex numbers; write a .tif, .zarr or .npy file")
    if array.is_georeferenced and array.dims[-2:] != array.map_dims:
        note(f"the output keeps the axes ({', '.join(array.dims)}); for GDAL, write a .tif file")
    array, dtype = cf.encoded(array), storable(array.dtype)
    array = array._replace(name=_allowed_name(array.name, [*array.dims, *array.coords]))
    compressed = bool(array.encoding.get("compressed"))
    if not compressed:
        check_room(path, prod(array.shape) * dtype.itemsize)
    with _closed_after(partial(dataset, path, "w")) as file, _library():
        _write_coordinates(file, array)
        _create_variable(file, array, chunks, compressed)
    with _closed_after(partial(hdf5_chunks.open_raw, path, "r+")) as raw, Pipeline() as pipeline:
        # HDF5 renames a variable that has the name of a dimension but is not its coordinate.
        name = next(n for n in (f"_nc4_non_coord_{array.name}", array.name) if n in raw)

        def store(box: Box, data: Any) -> None:
            with _library():
                if compressed:
                    hdf5_chunks.write_raw(raw[name], box, data)
                else:
                    raw[name][box] = data

        def write(box: Box, values: np.ndarray) -> None:
            cells = np.asarray(values, dtype)
            if compressed:
                pipeline.submit(partial(hdf5_chunks.encoded, cells, chunks), partial(store, box))
            else:
                store(box, cells)

        yield write


def _allowed_name(name: str, others: Sequence[str]) -> str:
    """Replace the characters that NetCDF forbids in `name` by underscores.

    A forbidden character in `others` raises ValueError, since other metadata refers to those names.
    """
    if bad := next(filter(_FORBIDDEN.search, others), None):
        raise ValueError(f"NetCDF does not allow the name {bad!r}; write a .zarr or .tif file")
    return _FORBIDDEN.sub("_", name)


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


@contextmanager
def _library() -> Iterator[None]:
    try:
        with library_call(serial=True):
            yield
    except (RuntimeError, OSError) as error:
        # Reword the error, since netCDF4 says only "HDF error" and h5py says far too much.
        number = getattr(error, "errno", None) or 0
        guess = f"{error}".partition(" (")[0] + "; is the disk full?"
        raise OSError(os.strerror(number) if number > 0 else guess) from error


def _write_coordinates(file: Any, array: Description) -> None:
    is_cf = "CF-" in text(array.global_attrs, "Conventions")
    _set_attributes(file, {**array.global_attrs, **({} if is_cf else {"Conventions": "CF-1.9"})})
    sizes = array.sizes | {dim: n for c in array.coords.values() for dim, n in c.sizes.items()}
    for dim, size in sizes.items():
        file.createDimension(dim, size)
    for name, coordinate in array.coords.items():
        coordinate = dates.as_numbers(coordinate)
        dims, values, attrs = coordinate.dims, coordinate.values, dict(coordinate.attrs)
        if array.georeferencing.runs_north and array.plane_shape[0] > 1:
            # Drop the GeoTransform attribute, which describes the rows as they are stored, from
            # south to north. GDAL flips such rows on reading, and its newer versions would apply
            # the attribute to the flipped rows, which turns the map upside down.
            attrs.pop("GeoTransform", None)
        if values.dtype.kind in "biuf":
            variable = file.createVariable(name, storable(values.dtype), dims, fill_value=False)
        else:
            variable, values = file.createVariable(name, str, dims), np.array(values.tolist(), str)
        variable[...] = values
        _set_attributes(variable, attrs)


def _create_variable(file: Any, array: Description, chunks: Sequence[int], deflates: bool) -> None:
    dtype = storable(array.dtype)
    fill: Any = dtype.type(np.nan) if dtype.kind == "f" else False
    if array.nodata is not None:
        fill = dtype.type(dtypes.scalar_of(array.dtype, "nodata", array.nodata))
    variable = file.createVariable(
        array.name,
        dtype,
        array.dims,
        fill_value=fill,
        chunksizes=chunks,
        compression="zlib" if deflates else None,
        complevel=1,
        shuffle=True,
    )
    limits = {key: np.array(given, dtype) for key in LIMITS if (given := numbers(array.attrs, key))}
    _set_attributes(variable, {**array.attrs, **limits})


def _set_attributes(owner: Any, attrs: Attributes) -> None:
    for key, value in attrs.items():
        with suppress(AttributeError):  # Skip an attribute whose name NetCDF forbids or reserves.
            try:
                owner.setncattr(key, value)
            except (TypeError, ValueError):
                # Store a value that NetCDF has no type for, such as a dict from Zarr, as JSON.
                owner.setncattr(key, json.dumps(value, default=str))
