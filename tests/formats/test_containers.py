"""One array has the same valid cells, at the same places, in every container."""

import json
from importlib.util import find_spec

import netCDF4
import numpy as np
import pytest
import rasterio
import xarray as xr
from containers import ZARR_FORMATS, listed, save_hdf5, save_netcdf, save_zarr
from rasters import save

from maxpool import max_pool

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

SPELLINGS = [
    "degrees_{}",
    "degree_{}",
    "degrees_{:.1}",
    "degree_{:.1}",
    "degrees{:.1}",
    "degree{:.1}",
]


@pytest.fixture(autouse=True)
def no_compiles(monkeypatch):
    monkeypatch.setenv("MAXPOOL_BACKEND", "numpy")


def axis_attributes(rng, axis, name, side):
    spelling = rng.choice(SPELLINGS)
    units = {"units": spelling.format(side.upper() if ":" in spelling else side)}
    named = {"standard_name": name}
    return [units, named, units | {"axis": axis}, named | {"units": "degrees"}][rng.integers(4)]


def packed_cells(rng, shape, marking):
    """Distinct stored cells, their attributes, and which of them are missing."""
    dtype = np.dtype(rng.choice(["i2", "i4", "f4", "f8", "u2"]))
    base = 40_000 if dtype.kind == "u" else 100
    cells = (base + rng.permutation(np.prod(shape))).reshape(shape).astype(dtype)
    low, high, hidden = base, base + 5000, rng.random(shape) < 0.2
    marks, attrs = {
        "_FillValue": ([high + 1], {"_FillValue": high + 1}),
        "missing_value": ([high + 2, 7], {"missing_value": [high + 2, 7]}),
        "both": ([7, high + 2], {"_FillValue": 7, "missing_value": high + 2}),
        "valid_range": ([low - 1, high + 1], {"valid_range": [low, high]}),
        "valid_min": ([low - 1, high + 9], {"valid_min": low, "_FillValue": high + 9}),
        "valid_max": ([high + 1, high + 9], {"valid_max": high}),
    }[marking]
    cells[hidden] = rng.choice(marks, hidden.sum())
    attrs = {key: np.array(value, dtype)[()] for key, value in attrs.items()}
    if dtype.kind == "u":  # as classic NetCDF has to store it
        cells = cells.view("i2")
        attrs = {key: value.view("i2") for key, value in attrs.items()} | {"_Unsigned": "true"}
    scale = rng.choice([1, 0.25, -0.5])
    return cells, attrs | ({"scale_factor": scale, "add_offset": 8.0} if scale != 1 else {}), hidden


MARKINGS = ["_FillValue", "missing_value", "both", "valid_range", "valid_min", "valid_max"]


@pytest.mark.parametrize("case", range(24))
def test_peaks_agree_in_every_container(run, rng, small_tiles, case):
    cells, attrs, hidden = packed_cells(rng, (2, 9, 12), MARKINGS[case % len(MARKINGS)])
    meant = cells.view("u2") if "_Unsigned" in attrs else cells
    scale, offset = attrs.get("scale_factor", 1), attrs.get("add_offset", 0)
    values = np.where(hidden, np.nan, meant * np.float64(scale) + offset)
    lat, lon = 50 - 0.5 * np.arange(9), rng.choice([10, 200]) + 0.25 * np.arange(12)
    want = sorted(
        (values[1, r, c], (lon[c] + 180) % 360 - 180, lat[r])
        for r, c in np.ndindex(9, 12)
        if not hidden[1, r, c]
        and values[1, r, c] == np.nanmax(values[1, max(r - 1, 0) : r + 2, max(c - 1, 0) : c + 2])
    )

    rows, cols = (slice(None, None, rng.choice([1, -1])) for _ in "yx")
    order = rng.permutation(3)
    dims = tuple(("t", "j", "i")[axis] for axis in order)
    variables = {
        "t": (("t",), [0.0, 1.0], {"units": "days since 2020-01-01"}),
        "j": (("j",), lat[rows], axis_attributes(rng, "Y", "latitude", "north")),
        "i": (("i",), lon[cols], axis_attributes(rng, "X", "longitude", "east")),
        "v": (dims, cells[:, rows, cols].transpose(order), attrs),
    }
    transform = rasterio.Affine(0.25, 0, lon[0] - 0.125, 0, -0.5, lat[0] + 0.25)
    paths = [
        save_netcdf("4.nc", variables, group=rng.choice(["", "a/b"]), chunksizes=(2, 2, 2)),
        save_netcdf("3.nc", variables, "NETCDF3_CLASSIC"),
        *([save_hdf5("5.h5", variables)] if find_spec("h5py") else []),
        *(save_zarr(f"{number}.zarr", variables, number) for number in ZARR_FORMATS),
        save("plain.tif", values, crs="EPSG:4326", transform=transform),
    ]
    source = str(rng.choice(paths))
    for copy in ("copy.nc", "copy.zarr", "copy.tif"):
        run("pool", source, copy, "-k 1")
        paths.append(copy)
    for path in paths:
        found = listed(run("peaks", path, "--band 2 --min-distance 1"))
        assert sorted((p["value"], p["lon"], p["lat"]) for p in found) == want, (path, source)

    seen = values[:, rows, cols].transpose(order)
    with netCDF4.Dataset("3.nc") as file:
        np.testing.assert_array_equal(file["v"][...].astype(float).filled(np.nan), seen)
    pooled = max_pool(xr.DataArray(variables["v"][1], dims=dims, attrs=attrs), 9, axes="j")
    stored = pooled.values.view("u2") if "_Unsigned" in attrs else pooled.values
    best = np.nanmax(seen, axis=dims.index("j"), keepdims=True)
    np.testing.assert_array_equal(stored * np.float64(scale) + offset, best)


def test_the_given_cases(run, shared):
    folder = shared("cases/files")
    for case in json.loads((folder / "expected.json").read_text()):
        command, name, *rest = case["command"]
        if name.endswith(".zarr") and 3 not in ZARR_FORMATS:
            continue
        if name.endswith(".h5") and not find_spec("h5py"):
            continue
        refusal = case.get("refused, naming"), case.get("never says")
        printed = run(command, folder / name, *rest, "--overwrite", status=int(any(refusal)))
        if "values" in case:
            assert np.load("out.npy").tolist() == case["values"]
        elif "strongest" in case:
            assert listed(printed)[0].items() >= case["strongest"].items()
        elif refusal[0]:
            assert refusal[0] in printed.err
        else:
            assert refusal[1] not in printed.err
