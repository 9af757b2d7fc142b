"""One labelled array, saved in each kind of container by that container's own library."""

import csv
import os

import netCDF4
import numpy as np
import pytest
import zarr

ZARR_FORMATS = [2, 3]
LAT, LON = {"units": "degrees_north"}, {"units": "degrees_east"}


def engine_for(path):
    """Name xarray's reader of a Zarr store. On Windows, its own guess fails on a folder."""
    return "zarr" if os.path.isdir(path) else None


def save_netcdf(path, variables, kind="NETCDF4", group=None, **options):
    """`variables` maps a name to its dimensions, stored cells and attributes."""
    with netCDF4.Dataset(path, "w", format=kind) as file:
        for name, (dims, cells, attrs) in variables.items():
            cells, attrs = np.asarray(cells), dict(attrs)
            for dim, size in zip(dims, cells.shape, strict=True):
                if dim not in file.dimensions:
                    file.createDimension(dim, size)
            is_data = cells.ndim > 1
            home = file.createGroup(group) if group and is_data else file
            dtype = str if cells.dtype.kind == "U" else cells.dtype
            fill, own = attrs.pop("_FillValue", None), options if is_data else {}
            variable = home.createVariable(name, dtype, dims, fill_value=fill, **own)
            variable.set_auto_maskandscale(False)
            variable.setncatts(attrs)
            variable[...] = cells
    return path


def save_hdf5(path, variables):
    with pytest.importorskip("h5py").File(path, "w") as file:
        for name, (_, cells, attrs) in variables.items():
            fixed = {k: np.bytes_(v) if isinstance(v, str) else v for k, v in attrs.items()}
            file.create_dataset(name, data=cells).attrs.update(fixed)
        for name, (dims, _, _) in variables.items():
            for axis, dim in enumerate(dims):
                if dim != name and dim in variables:
                    file[dim].make_scale(dim)
                    file[name].dims[axis].attach_scale(file[dim])
    return path


def save_zarr(path, variables, zarr_format=ZARR_FORMATS[-1]):
    version = {"zarr_format": zarr_format} if len(ZARR_FORMATS) > 1 else {}
    zarr.open_group(path, mode="w", **version)
    for name, (dims, cells, attrs) in variables.items():
        cells = np.asarray(cells)
        attrs = {key: np.asarray(value).tolist() for key, value in attrs.items()}
        if zarr_format == 2:
            options = {"fill_value": attrs.pop("_FillValue", None)}
            attrs["_ARRAY_DIMENSIONS"] = list(dims)
        else:
            options = {"dimension_names": dims}
        layout = {"shape": cells.shape, "chunks": (5,) * cells.ndim, "dtype": cells.dtype}
        array = zarr.create(store=f"{path}/{name}", **layout, **options, **version)
        array[...] = cells
        array.attrs.update(attrs)
    return path


def grid(cells, lat, lon, dims=("lat", "lon"), **attrs):
    """The variables of a map in degrees."""
    axes = {
        "lat": (("lat",), np.array(lat, float), LAT),
        "lon": (("lon",), np.array(lon, float), LON),
    }
    return axes | {"heat": (dims, cells, attrs)}


def listed(printed):
    """The rows that `peaks` printed, as numbers."""
    rows = csv.DictReader(printed.out.splitlines())
    return [{name: float(cell) for name, cell in row.items()} for row in rows]
