"""What a file declares about its values is used, or else refused where it would matter."""

from pathlib import Path

import numpy as np
import pytest
from containers import listed, save_hdf5, save_netcdf, save_zarr
from rasters import UTM, opened, save

import maxpool

h5py = pytest.importorskip("h5py")
tifffile = pytest.importorskip("tifffile")
xr = pytest.importorskip("xarray")
zarr = pytest.importorskip("zarr")

COUNTS = np.array([[100, 200], [1200, 300]], "int16")


def top(run, *words):
    return listed(run("peaks", *words, "--top 1"))[0]["value"]


def save_tagged(path, variables):
    ((_, cells, attrs),) = variables.values()
    with opened(save(path, cells, **UTM), "r+") as file:
        file.update_tags(1, **{k: ",".join(map(str, np.ravel(v))) for k, v in attrs.items()})


SAVERS = {"in.h5": save_hdf5, "in.nc": save_netcdf, "in.zarr": save_zarr, "in.tif": save_tagged}


def declaring(name, cells=COUNTS, **attrs):
    SAVERS[name](name, {"heat": (("y", "x"), cells, attrs)})
    return name


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("attrs", [{"MissingValue": 1200}, {"valid_range": [0, 1000]}])
def test_missing_cells_are_skipped_in_every_format(run, name, attrs):
    assert top(run, declaring(name, **attrs)) == 300
    run("pool", name, "out.tif -k 2 --nodata none")
    assert top(run, "out.tif") == 1200


@pytest.mark.parametrize(
    ("key", "value"), [("FillValue", 300), ("NODATA_VALUE", 300), ("missing_count", 1200)]
)
def test_plain_names_in_a_data_array(key, value):
    assert maxpool.max_pool(xr.DataArray(COUNTS, attrs={key: 1200}), 2).item() == value


def test_a_missing_value_of_the_whole_file(run):
    with h5py.File(declaring("in.h5"), "r+") as file:
        file.attrs["missing_value"] = 1200
    assert top(run, "in.h5") == 300


@pytest.mark.parametrize(
    ("name", "attrs", "flags"),
    [
        *((name, {"ScaleFactor": 0.1}, "--scale") for name in SAVERS),
        ("in.h5", {"Slope": 0.1, "Intercept": 200.0}, "--scale and --offset"),
        ("in.h5", {"Scale Factor": 1.0, "Offset": 200.0}, "--offset"),
        ("in.nc", {"formula": "GEO=0.1*PV+0.0"}, "--scale"),
        ("in.nc", {"comment": "dBZ = DN * 0.5 - 32"}, "--scale and --offset"),
        ("in.tif", {"scale_factor": 10000}, "--scale"),
    ],
)
def test_a_doubtful_packing_is_refused_where_it_matters(run, name, attrs, flags):
    refusal = run("peaks", declaring(name, **attrs), status=1).err
    assert [*attrs][-1] in refusal and f"give {flags} (" in refusal
    assert run("pool", name, "-k 2", status=1).err == refusal
    assert top(run, name, "--scale 0.1 --offset 200") == 320
    assert top(run, name, "--stored") == 1200
    for output in ("out.tif", "out.nc"):  # these carry the declaration on, unless it is replaced
        run("pool", name, output, "-k 2")
        assert f"give {flags} (" in run("peaks", output, status=1).err
        run("pool", name, output, "-k 2 --scale 1 --offset 0 --overwrite")
        assert top(run, output) == 1200


@pytest.mark.parametrize(
    "attrs",
    [
        {"Slope": -0.1},
        {"formula": "GEO = 100 - 0.5*PV"},
        {"radiance_scales": [0.1, 0.2]},
        {"scale_factor": 0.01, "add_offset": -15000.0, "calibrated_nt": 22},
        {"scale_factor": 10000.0, "calibrated_nt": 22},
    ],
)
def test_a_packing_that_no_output_can_carry(run, attrs):
    assert "--scale" in run("pool", declaring("in.h5", **attrs), "out.nc -k 2", status=1).err
    assert top(run, "in.h5 --scale 0.01 --offset 150") == 162


def test_a_data_array_whose_order_may_be_reversed():
    with pytest.raises(ValueError, match="Slope"):
        maxpool.max_pool(xr.DataArray(COUNTS, attrs={"Slope": -2}), 2)
    assert maxpool.max_pool(xr.DataArray(COUNTS, attrs={"Slope": 2}), 2).attrs == {"Slope": 2}


def test_inputs_with_different_doubts_are_not_compared(run):
    Path(declaring("in.h5", Slope=0.1)).rename("first.h5")
    run("composite first.h5 first.h5 -o same.nc")
    assert "Slope" in run("composite first.h5", declaring("in.h5"), "-o out.nc", status=1).err


@pytest.mark.parametrize(
    ("name", "attrs", "value"),
    [
        ("in.h5", {"Slope": 1.0, "Intercept": 0.0}, 1200),
        ("in.h5", {"gain": 4, "offset": 100}, 1200),
        ("in.h5", {"scale_factor": 0.5, "add_offset": 0.0, "calibrated_nt": 22}, 600),
        ("in.nc", {"scale_factor": 0.5, "Slope": 0.5, "GRIB_decimalScaleFactor": 2}, 600),
        ("in.nc", {"comment": "area = 2 * height", "radar_missing_data": -1}, 1200),
        ("in.tif", {"scale_factor": 0.5, "add_offset": 1}, 601),
        ("in.tif", {"cells": COUNTS.astype(float), "scale_factor": 0.5, "valid_max": 9}, 1200),
    ],
)
def test_ordinary_attributes_are_no_reason_to_refuse(run, name, attrs, value):
    assert top(run, declaring(name, **attrs)) == value


def test_a_calibration_in_a_group_beside_the_array(run):
    with h5py.File("in.h5", "w") as file:
        file["image/data"] = COUNTS
        about = {"calibration_formulas": "GEO=0.5*PV+0.0", "calibration_missing_data": [1200]}
        file.create_group("image/calibration").attrs.update(about)
    assert "give --scale and --nodata" in run("peaks in.h5", status=1).err
    assert "give --nodata (the value that" in run("peaks in.h5 --scale 0.5", status=1).err
    assert top(run, "in.h5 --scale 0.5 --nodata 1200") == 150


@pytest.mark.parametrize(("fill", "value"), [(9999, -7), (0, 0), (1, 1), (-32768, -7)])
def test_the_fill_value_of_unwritten_chunks(run, fill, value):
    layout = {"shape": (2, 2), "chunks": (1, 2), "dtype": "int16"}
    for version in (2, 3):
        zarr.create_array(f"{version}.zarr", **layout, fill_value=fill, zarr_format=version)[0] = -7
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("heat", **layout, fillvalue=fill)[0] = -7
    for name in ("2.zarr", "3.zarr", "in.h5"):
        assert run("pool", name, "-k 2").out == f"{value}\n"
        assert run("pool", name, "-k 2 --min").out == f"{min(fill, -7)}\n"
    x = xr.DataArray([[-7, fill]])
    x.encoding = {"fill_value": fill}
    assert maxpool.max_pool(x, (1, 2)).item() == value


def test_a_radiometric_offset_is_added_once(run):
    for name, count, offset in (("old.tif", 3000, 0), ("new.tif", 3500, -1000)):
        with opened(save(name, np.array([[0, count]], "uint16"), **UTM), "r+") as file:
            file.update_tags(SPECIAL_VALUE_NODATA=0, BOA_QUANTIFICATION_VALUE=10000)
            file.update_tags(1, BOA_ADD_OFFSET=offset)
    assert run("composite new.tif old.tif -o -").out == "nan 3000.0\n"
    run("pool new.tif out.tif -k 1x2 --min")
    assert top(run, "out.tif") == 2500


def test_the_calibration_of_imagej(run):
    stack, line = np.stack([COUNTS] * 2).astype("uint16"), {"cf": 0, "c0": -32768, "c1": 1}
    tifffile.imwrite("in.tif", stack, imagej=True, metadata={"axes": "ZYX", **line})
    run("composite in.tif -o out.tif")
    assert top(run, "out.tif") == 1200 - 32768
    with tifffile.TiffFile("out.tif") as file:
        assert line.items() <= file.imagej_metadata.items()
    tifffile.imwrite("curve.tif", stack, imagej=True, metadata=line | {"cf": 3})
    assert "calibration function" in run("peaks curve.tif", status=1).err
