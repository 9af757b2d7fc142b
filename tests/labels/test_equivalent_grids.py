"""One grid, described in many equivalent ways, has the same peak at the same place."""

import numpy as np
import pytest

import maxpool
from maxpool import scenes

pytest.importorskip("rasterio")
pytest.importorskip("netCDF4")
pytest.importorskip("zarr")
h5py = pytest.importorskip("h5py")
pyproj = pytest.importorskip("pyproj")
xr = pytest.importorskip("xarray")

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
CONE = {
    "grid_mapping_name": "lambert_conformal_conic",
    "standard_parallel": 25.0,
    "longitude_of_central_meridian": -95.0,
    "latitude_of_projection_origin": 40.0,
    "earth_radius": 6371229.0,
}
PROJ = "+proj=lcc +lat_1=25 +lat_0=40 +lon_0=-95 +x_0=200000 +R=6371229"
LENGTHS = {"m": 1, "km": 1e3, "100 km": 1e5, "feet": 0.3048, "US_survey_foot": 1200 / 3937}
YS, XS = 3e5 - 2000.0 * np.arange(5), 1e5 + 2000.0 * np.arange(7)
LON, LAT = pyproj.Proj(PROJ)(*np.meshgrid(XS, YS), inverse=True)
PEAK, HOLE = (1, 4), (3, 2)


def pick(rng, choices):
    return list(choices)[rng.integers(len(choices))]


def encoded(rng):
    """The cells and their attributes. The hole would win if it were taken for data."""
    values = rng.integers(0, 40, LON.shape) / 2
    values[PEAK] = 50
    scale, offset = pick(rng, [(1, 0), (0.5, 10), (-0.25, 0)])
    cells = ((values - offset) / scale).astype("f4" if scale == 1 else pick(rng, ["i2", "f8"]))
    cells[HOLE] = flag = cells.dtype.type(np.sign(scale) * 9999)
    limits = np.array([-999, 999], cells.dtype)
    marks = {"_FillValue": flag, "missing_value": flag, "nodata": flag, "valid_range": limits}
    packing = {"scale_factor": scale, "add_offset": float(offset)} if scale != 1 else {}
    return cells, dict([pick(rng, marks.items())]) | packing


def described(rng):
    cells, attrs = encoded(rng)
    way, coords = pick(rng, ["parameters", "wkt", "wkt in feet", "arrays"]), {}
    if way == "arrays":
        factor, units = pick(rng, [(1, "degrees"), (np.pi / 180, "radians")])
        for name, degrees in (("longitude", LON % pick(rng, [360, -360])), ("latitude", LAT)):
            coords[name] = (("y", "x"), degrees * factor, {"units": units})
    else:
        units, metres = pick(rng, LENGTHS.items())
        for dim, centres in (("y", YS), ("x", XS)):
            named = pick(
                rng, [{"axis": dim.upper()}, {"standard_name": f"projection_{dim}_coordinate"}]
            )
            coords[dim] = (dim, centres / metres, {"units": units, **named})
        wkt = pyproj.CRS(PROJ + " +units=us-ft" * (way != "wkt")).to_wkt()
        mapping = (
            CONE | {"false_easting": 2e5 / metres} if way == "parameters" else {"crs_wkt": wkt}
        )
        coords["crs"], attrs["grid_mapping"] = ((), 0, mapping), "crs"
    x = xr.DataArray(cells, coords, ("y", "x"), "v", attrs)
    x = x.isel({dim: slice(None, None, pick(rng, [1, -1])) for dim in x.dims})
    x = x.expand_dims("time") if rng.random() < 0.5 else x
    return x.transpose(*rng.permutation(x.dims).tolist())


def to_hdf5(x, path):
    with h5py.File(path, "w") as file:
        for name, variable in x.to_dataset().variables.items():
            file[name] = variable.values
            file[name].attrs.update(variable.attrs)
            for axis, dim in zip(file[name].dims, variable.dims, strict=True):
                axis.label = dim


@pytest.mark.parametrize("seed", range(36))
def test_every_description_gives_the_same_peak(tmp_path, seed):
    rng = np.random.default_rng(seed)
    x = described(rng)
    suffix, save = [
        (".nc", xr.DataArray.to_netcdf),
        (".zarr", xr.DataArray.to_zarr),
        (".h5", to_hdf5),
    ][seed % 3]
    save(x, source := tmp_path / f"in{suffix}")
    copy = tmp_path / f"out{pick(rng, ['.nc', '.zarr', '.tif'][: 2 + ('crs' in x.coords)])}"
    scenes.pool(source, copy, window=1, quiet=True)
    for path in (source, copy):
        (found,) = scenes.peaks(path, top=1, quiet=True)[["value", "lon", "lat"]].tolist()
        assert found == pytest.approx((50, LON[PEAK], LAT[PEAK]), abs=1e-6), x
    unpacked = xr.decode_cf(x.to_dataset()).v
    assert maxpool.max_pool(unpacked, x.shape, axes=x.dims).item() == 50
