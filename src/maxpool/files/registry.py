"""Which reader and which writer a file name asks for."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

import numpy as np

from .. import extras, limits
from . import location as kinds
from . import samples
from .atomic import Outputs
from .formats import tables
from .formats.npy import NpySource, npy_writer
from .reporting import FileError, Note, failing_to
from .source import ArraySource, Box, Result, Source, Write, Writer, check_cells, is_complex
from .views.bands import Upright

STANDARD_STREAM = "-"
TABLES = (STANDARD_STREAM, *tables.SUFFIXES)
ZARR = ".zarr"
NETCDF = ".nc"
ARRAYS = (".npy", ZARR, NETCDF)
GEOTIFFS = (".tif", ".tiff")
PNGS = (".png",)
_HDF5S = (".h5", ".hdf5", ".he5", ".hdf")
_GDAL_NETCDF_NAME = re.compile('NETCDF:"?(.+?)"?:([^:]+)')


def suffix(path: str) -> str:
    return path if path == STANDARD_STREAM else Path(path).suffix.lower()


@contextmanager
def open_source(
    path: str,
    note: Note,
    *,
    nodata: float | None = None,
    variable: str | None = None,
    skip_rows: int = 0,
    any_size: bool = False,
    own_axes: bool = False,
) -> Iterator[Source]:
    """A map's rows and columns come last, unless the file's `own_axes` are wanted."""
    with closing(_source(path, note, variable, skip_rows)) as source:
        if not any_size:
            check_cells(f"{path} claims", source.shape)
        if not source.shape or 0 in source.shape:
            raise FileError(f"{path} has shape {source.shape}, so there is nothing to pool")
        if nodata is not None:
            source.replace_nodata(nodata)
        if is_complex(source.dtype):
            note(f"{path} holds complex samples, which are compared by magnitude")
        ndim = len(source.shape)
        if own_axes:
            source.layer_shape = None
        elif source.map_axes not in (None, (ndim - 2, ndim - 1)):
            stored, source = ", ".join(source.dims), Upright(source)
            note(f"{path} has the axes ({stored}), which are seen as ({', '.join(source.dims)})")
        yield source


def _source(path: str, note: Note, variable: str | None, skip_rows: int) -> Source:
    if suffix(path) in TABLES:
        table = ArraySource(path, tables.read_table(path, skip_rows=skip_rows, note=note))
        table.files = () if path == STANDARD_STREAM else (path,)
        return table
    if suffix(path) == ".npy":
        return NpySource(path)
    if suffix(path) == ".npz":
        from .formats.npz import NpzSource

        return NpzSource(path, variable)
    if suffix(path) == ZARR or (kinds.is_zarr(path) and find_spec("zarr")):
        extras.require("zarr", f"reading {path}")
        from .formats.zarr.reading import open_zarr

        return open_zarr(path, variable, note)
    if (named := _GDAL_NETCDF_NAME.fullmatch(path)) and os.path.isfile(named[1]):
        path, variable = named.groups()
    is_hdf5, is_product = kinds.is_hdf5(path), False
    is_netcdf = kinds.is_classic_netcdf(path) or (is_hdf5 and suffix(path).startswith(NETCDF))
    if is_hdf5 and not is_netcdf:
        extras.require("h5py", f"reading {path}")
        from .formats import hdf5

        is_netcdf, is_product = hdf5.marks(path)
        if not is_product and (not is_netcdf or suffix(path) in _HDF5S):
            return hdf5.open_hdf5(path, variable, note)
    if is_netcdf and not is_product:
        extras.require("netCDF4", f"reading {path}")
        from .formats.netcdf.reading import open_netcdf

        return open_netcdf(path, variable, note)
    extras.require("rasterio", f"reading {path} as a raster")
    from .formats.rasters.opening import open_raster

    return open_raster(path, variable, note)


@contextmanager
def open_output(
    path: str, result: Result, outputs: Outputs, note: Note, writer: Writer | None = None
) -> Iterator[Write]:
    """Stage `path` among `outputs`, for `writer` or else the one that its extension names."""
    check_cells("the result would have", result.shape)
    if path == STANDARD_STREAM:
        with _table_writer(sys.stdout.buffer, ".txt", result) as write:
            yield write
        return
    draft = stage(path, outputs)
    with failing_to("write", path), (writer or _writer(path))(draft, result, note) as write:
        yield failing_to("write", path)(write)


def stage(path: str, outputs: Outputs) -> Path:
    if suffix(path) == ZARR:
        extras.require("zarr", f"writing {path}")
        from .formats.zarr.writing import stage_store

        return stage_store(path, outputs)
    if suffix(path) in (*TABLES, ".npy"):
        return outputs.stage(path)
    extras.require("rasterio", f"writing {path}")
    from .formats.rasters.sidecars import sidecars

    return outputs.stage(path, stale=sidecars(Path(path)))


def _writer(path: str) -> Writer:
    if suffix(path) in TABLES:
        return partial(_table_file_writer, suffix(path))
    if suffix(path) == ".npy":
        return npy_writer
    if suffix(path) == ZARR:
        from .formats.zarr.writing import zarr_writer

        return zarr_writer
    if suffix(path) == NETCDF:
        extras.require("netCDF4", f"writing {path}")
        from .formats.netcdf.writing import netcdf_writer

        return netcdf_writer
    from .formats.rasters.writing import geotiff_writer, png_writer

    return png_writer if suffix(path) in PNGS else geotiff_writer


@contextmanager
def _table_file_writer(kind: str, path: Path, result: Result, note: Note) -> Iterator[Write]:
    with open(path, "wb") as file, _table_writer(file, kind, result) as write:
        yield write


@contextmanager
def _table_writer(stream: BinaryIO, kind: str, result: Result) -> Iterator[Write]:
    """Nothing is written before the end, so that a failed run prints no half of a table."""
    shape = result.shape
    if any(size > 1 for size in shape[:-2]):
        raise ValueError(
            f"a table has two axes, and the result has shape {shape}; "
            "name a .npy, .tif, .nc or .zarr file as the output"
        )
    dtype = np.dtype(float) if is_complex(result.dtype) else result.dtype
    limits.check_fits(shape, dtype.itemsize + 1, "name a .npy or .tif file as the output")
    table, absent = np.empty(shape, dtype), np.empty(shape, bool)

    def write(box: Box, values: np.ndarray) -> None:
        table[box], absent[box] = samples.magnitudes(values), samples.missing(values, result.nodata)

    yield write
    tables.write_table(np.ma.MaskedArray(table, absent).reshape(shape[-2:]), stream, kind)
