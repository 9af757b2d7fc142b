"""No output replaces a file that the job reads, however the job comes to read it."""

import json
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from rasters import UTM, noise, save

X = noise((8, 8))
pytestmark = pytest.mark.filterwarnings("ignore")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def vrt(source):
    name = f'<SourceFilename relativeToVRT="1">{source}</SourceFilename>'
    band = f'<VRTRasterBand dataType="UInt16"><SimpleSource>{name}</SimpleSource></VRTRasterBand>'
    return f'<VRTDataset rasterXSize="8" rasterYSize="8">{band}</VRTDataset>'


@pytest.fixture
def inputs(run):
    save("a.tif", X, **UTM)
    save("far.tif", X, **UTM | {"crs": "EPSG:32633"})
    Path("list.csv").write_text("a.tif\n")
    xr.Dataset({"v": (("y", "x"), X)}).to_netcdf("a.nc")
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    layout[...] = h5py.VirtualSource("a.nc", "v", X.shape)
    with h5py.File("virtual.nc", "w") as file:
        file.create_virtual_dataset("v", layout)
    with h5py.File("link.h5", "w") as file:
        file["v"] = h5py.ExternalLink("virtual.nc", "v")
    Path("nc.vrt").write_text(vrt('NETCDF:"a.nc":v'))
    Path("page.vrt").write_text(vrt("GTIFF_DIR:1:a.tif"))
    zarr.open_group("real.zarr", mode="w").create_array("v", data=X)
    zarr.open_group("view.zarr", mode="w")
    ring = [[0, 0], [1, 0], [1, 1], [0, 0]]
    for name in ("a", "far"):
        Path(f"{name}.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    if os.name == "posix":
        os.symlink("../real.zarr/v", "view.zarr/v")


def test_indirect_inputs(run, inputs):
    before, box = contents(), "--bbox -124,44,-122,46"
    for line in (
        "peaks @list.csv list.csv",
        "pool virtual.nc a.nc -k 2",
        "pool link.h5 a.nc -k 2",
        "pool nc.vrt a.nc -k 2",
        "pool page.vrt a.tif -k 2",
        "pool nc.vrt a.nc --variable v --into . -k 2",
        f"peaks a.tif far.tif -o far.geojson --mask-each .tif=.geojson {box}",
        *["pool view.zarr real.zarr -k 2"] * (os.name == "posix"),
    ):
        assert "is the input" in run(f"{line} --overwrite", status=1).err, line
        assert contents() == before


@pytest.mark.parametrize("name", ["..", "zarr.json", "..\\up"])
@pytest.mark.parametrize("is_coordinate", [False, True])
@pytest.mark.parametrize("command", ["pool -k 2", "overviews"])
def test_a_name_in_a_file_is_no_path(run, name, is_coordinate, command):
    data, rows = ("v", name) if is_coordinate else (name, "y")
    with h5py.File("in.h5", "w") as file:
        file[data] = X
        for axis, scale in enumerate((rows, "x")):
            file[scale] = np.arange(8.0)
            file[scale].make_scale(scale)
            file[data].dims[axis].attach_scale(file[scale])
    assert "cannot be named" in run(f"{command} in.h5 out.zarr", status=1).err
    assert os.listdir() == ["in.h5"]
