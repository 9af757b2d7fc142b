"""An output's metadata names nothing that it lacks, and follows its conventions."""

import netCDF4
import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr
from rasters import UTM, noise, save

MONTHLY = "time: mean within years time: mean over years"


def save_model():
    time = {"units": "days since 1991-01-01", "climatology": "span"}
    about = {"cell_measures": "area: area", "cell_methods": MONTHLY, "grid_mapping": "gone"}
    variables = {
        "ta": (("time", "lev", "lat", "lon"), noise((2, 2, 4, 4), "f4"), about),
        "span": (("time", "nv"), [[0.0, 10623], [31, 10651]]),
        "ps": (("lat", "lon"), np.ones((4, 4))),
        "area": (("lat", "lon"), np.ones((4, 4))),
    }
    coords = {
        "time": ("time", [15.0, 45], time),
        "lev": ("lev", [0.9, 0.5], {"formula_terms": "sigma: lev ps: ps"}),
        "lat": ("lat", [3.0, 2, 1, 0], {"units": "degrees_north"}),
        "lon": ("lon", [0.0, 1, 2, 3], {"units": "degrees_east"}),
    }
    xr.Dataset(variables, coords).to_netcdf("in.nc")


def test_an_output_names_no_variable_that_it_lacks(run):
    save_model()
    run("pool in.nc out.nc -k 2 --variable ta")
    with netCDF4.Dataset("out.nc") as file:
        assert "formula_terms" not in file["lev"].ncattrs()
        assert "cell_measures" not in file["ta"].ncattrs()
        assert file["ta"].grid_mapping in file.variables and file["ta"].cell_methods == MONTHLY
        assert file[file["time"].climatology][:].tolist() == [[0, 10623], [31, 10651]]
    run("composite in.nc -o most.nc --variable ta")
    with netCDF4.Dataset("most.nc") as file:
        assert "years" not in getattr(file["ta"], "cell_methods", "")


def multiscales(name):
    pytest.importorskip("yaozarrs").validate_zarr_store(name)
    return zarr.open_group(name, mode="r").attrs["ome"]["multiscales"][0]


@pytest.mark.parametrize(
    "command", ["pool in.tif out.zarr -k 1", "composite in.tif -o out.zarr --over time"]
)
def test_ome_zarr_has_channels_before_z(run, command):
    x = noise((1, 3, 2, 16, 16), "u1").repeat(2, 0)
    tifffile.imwrite("in.tif", x, imagej=True, metadata={"axes": "TZCYX", "unit": "um"})
    run(command)
    image = multiscales("out.zarr")
    assert [axis["name"] for axis in image["axes"]][-4:] == ["channel", "z", "y", "x"]
    cells = zarr.open_group("out.zarr", mode="r")[image["datasets"][0]["path"]][...]
    np.testing.assert_array_equal(cells.reshape(-1, 2, 3, 16, 16)[0], x[0].swapaxes(0, 1))


def test_values_with_offsets_keep_their_order_and_claim_no_ome(run):
    x = noise((2, 2, 4, 4), "u1")
    tifffile.imwrite("in.tif", x, imagej=True, metadata={"axes": "ZCYX", "unit": "um"})
    run("pool in.tif out.zarr -k 1 --offsets at.npy")
    group = zarr.open_group("out.zarr", mode="r")
    assert "ome" not in group.attrs and group["z"].attrs["units"] == "micrometer"
    np.testing.assert_array_equal(group["band_data"][...], x)


def test_levels_without_a_pixel_size_are_scaled_by_their_factor(run):
    tifffile.imwrite("in.ome.tif", np.ones((2, 600, 600), "u1"), metadata={"axes": "CYX"})
    run("overviews in.ome.tif out.zarr")
    steps = [level["coordinateTransformations"] for level in multiscales("out.zarr")["datasets"]]
    assert [step[0]["scale"] for step in steps] == [[1, 1, 1], [1, 2, 2], [1, 4, 4]]
    assert steps[2][1]["translation"] == [0, 1.5, 1.5]


def test_axes_that_ome_zarr_cannot_hold_give_a_plain_pyramid(run):
    x = np.ones((2, 300, 300, 3), "u1")
    tifffile.imwrite("in.ome.tif", x, photometric="rgb", metadata={"axes": "CYXS"})
    run("overviews in.ome.tif out.zarr")
    attrs = zarr.open_group("out.zarr", mode="r").attrs
    assert "ome" not in attrs and len(attrs["multiscales"]["layout"]) == 2


def test_zarr_conventions_are_declared_as_released_and_only_where_used(run):
    run("overviews", save("in.tif", noise((300, 300)), **UTM), "all.zarr")
    run("pool all.zarr one.zarr -k 2 --variable 1/band_data")
    for name, used in (("all.zarr", ["multiscales"]), ("one.zarr", [])):
        declared = zarr.open_group(name, mode="r").attrs["zarr_conventions"]
        assert [each["name"] for each in declared] == [*used, "spatial", "proj"]
        for each in declared:
            assert f"zarr-conventions/{each['name']}/refs/tags/v0.1/" in each["schema_url"]
