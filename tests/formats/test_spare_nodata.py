"""A 64-bit integer cannot be widened, so its missing cells need a value that no valid cell has."""

import netCDF4
import numpy as np
import pytest
import zarr
from rasters import opened


def read_netcdf(path):
    with netCDF4.Dataset(path) as file:
        file.set_auto_mask(False)
        variable = max(file.variables.values(), key=np.size)
        return variable[...], variable._FillValue


def read_zarr(path):
    array = zarr.open_array(path, mode="r")
    return array[...], array.attrs["_FillValue"]


def read_geotiff(path):
    with opened(path) as file:
        return file.read(), int(file.nodata)


READERS = {".nc": read_netcdf, ".zarr": read_zarr, ".tif": read_geotiff}


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_missing_cells_get_a_spare_value_when_both_extremes_are_data(run, dtype, suffix):
    limits = np.iinfo(dtype)
    # GDAL keeps nodata as a float64, so the extremes for a GeoTIFF are those exact in that type.
    row = [limits.min, limits.max, max(limits.min, 1 - 2**53), 2**53 - 1, 7]
    cells = np.array([[row], [row]], dtype)
    hidden = np.zeros(cells.shape, bool)
    hidden[0, 0, -1] = True  # The bands differ, so that one mask cannot serve both.
    np.save("in.npy", cells)
    np.save("mask.npy", hidden)
    run(f"pool in.npy out{suffix} -k 1 --mask mask.npy")

    stored, nodata = READERS[suffix](f"out{suffix}")
    assert stored.dtype == dtype
    np.testing.assert_array_equal(stored == np.array(nodata, dtype), hidden)
    np.testing.assert_array_equal(stored[~hidden], cells[~hidden])
    # xarray compares as float64, in which the neighbours of an extreme equal it.
    assert float(nodata) not in cells[~hidden].astype(float)
