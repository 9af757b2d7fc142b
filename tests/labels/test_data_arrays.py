"""A DataArray means what its file means, and its result describes its own grid."""

import numpy as np
import pytest

import maxpool

xr = pytest.importorskip("xarray")


def decoded(cells, **attrs):
    return xr.decode_cf(xr.Dataset({"v": ("t", cells, attrs)})).v


@pytest.mark.parametrize("scale", [0.1, -0.1, np.float32(0.003), np.float32(-7.7)])
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_packed_limits_hide_the_same_cells_as_in_the_file(scale, dtype):
    cells, limits = np.array([2, 3, 50, 100, 101, 254], dtype), np.array([3, 100], dtype)
    x = decoded(cells, scale_factor=scale, add_offset=type(scale)(273.15), valid_range=limits)
    pooled = maxpool.max_pool(x, 1)
    assert pooled.notnull().values.tolist() == [False, True, True, True, False, False]
    xr.testing.assert_identical(maxpool.max_pool(pooled, 1), pooled)


@pytest.mark.parametrize(
    ("attrs", "peak"),
    [
        ({"nodata": 255}, 7),
        ({"nodata": 255, "_FillValue": 7}, 255),
        ({"nodata": 255, "scale_factor": 0.1}, 7 * 0.1),
        ({"nodata": 255, "undetect": 7}, 3),
        ({"_FillValue": 255, "_Undetect": 7, "scale_factor": 0.5, "add_offset": -32}, -30.5),
        ({"nodata": 255, "undetect": 0, "gain": -1, "offset": 0}, 3),
    ],
)
def test_nodata_and_undetect(attrs, peak):
    assert maxpool.max_pool(decoded(np.uint8([3, 255, 7]), **attrs), 3).item() == peak


def test_nodata_holds_beside_the_fill_that_xarray_gives_every_float():
    x = decoded(np.float32([3, 9999]), nodata=9999, _FillValue=np.nan)
    assert maxpool.max_pool(x, 2).item() == 3


def test_attributes_of_the_grid_are_updated_or_dropped():
    transform = [10, 0, 500, 0, -10, 900]
    attrs = {"spatial:transform": transform, "spatial:shape": [4, 8], "res": (10, 10)}
    attrs |= {"spatial:bbox": [0, 0, 1, 1], "multiscales": [], "DX": 10.0, "mine": 1}
    along = ("x", np.arange(8.0), {"resolution": 10, "actual_range": [0, 7], "units": "m"})
    x = xr.DataArray(np.ones((2, 4, 8)), {"x": along}, ("t", "y", "x"), attrs=attrs)
    pooled = maxpool.max_pool(x, (2, 4))
    assert pooled.attrs == {
        "spatial:transform": [40, 0, 500, 0, -20, 900],
        "spatial:shape": [2, 2],
        "res": (40, 20),
        "mine": 1,
    }
    assert pooled.x.attrs == {"resolution": 40, "units": "m"}
    assert attrs.keys() - maxpool.max_pool(x, 2, axes="t").attrs.keys() == {"multiscales"}
    assert maxpool.max_pool(x, 2, axes="x").attrs["spatial:shape"] == [4, 4]


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("attrs", [{"_FillValue": -999.0}, {"valid_min": -180.0}, {}])
def test_a_missing_longitude_enters_no_pooled_one(attrs, lazy):
    lon = np.array([[10, 11, 12, -999], [10, 11, 12, 13]], "f4")
    x = xr.DataArray(np.ones((2, 4)), {"lon": (("y", "x"), lon, attrs)}, ("y", "x"))
    pooled = maxpool.max_pool(x.chunk(2) if lazy else x, 2).lon
    np.testing.assert_array_equal(pooled.values, np.float32([[10.5, np.nan]]), strict=True)


def test_limits_are_unpacked_by_a_whole_scale_too():
    x = decoded(np.int16([10, 100, 101]), scale_factor=np.int16(2), valid_max=np.int16(100))
    assert maxpool.max_pool(x, 3).item() == 200


def test_unsigned_limits_as_rioxarray_leaves_them():
    x = xr.DataArray(np.float32([10, 200, 254]), attrs={"valid_range": [0.0, -56.0]})
    x.encoding = {"_Unsigned": "true", "dtype": "uint8", "scale_factor": 1.0}
    assert maxpool.max_pool(x, 3).item() == 200
