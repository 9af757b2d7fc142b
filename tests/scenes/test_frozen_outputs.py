"""Commands on real files still write the cells and the metadata that were recorded.

Each output is described by its format's own library, and compared with `frozen_outputs.json`.
After a change that is meant, record the cases that it affects again, and review the difference:

    python tests/scenes/test_frozen_outputs.py [CASE ...]
"""

import contextlib
import csv
import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest

from maxpool.cli import main

netCDF4 = pytest.importorskip("netCDF4")
rasterio = pytest.importorskip("rasterio")
tifffile = pytest.importorskip("tifffile")
zarr = pytest.importorskip("zarr", minversion="3")

RECORD = Path(__file__).resolve().with_name("frozen_outputs.json")
RGB, THERMAL = "landsat7_rgb_nodata0.tif", "landsat8_thermal_st_b10.tif"
RADAR, SCALED = "sentinel1_rtc_gamma0_float32.tif", "int16_negnodata_scaled_cog.tif"
GCPS, MODIS = "sentinel1_grd_vv_gcps.tif", "modis_int16_nodata32767.tif"
SCENES = "s_20240305.tif s_20240110.tif s_20240120.tif"
DOMAINS_WITH_PATHS = {"DERIVED_SUBDATASETS", "SUBDATASETS", "OVERVIEWS"}

# The commands of one case are separated by semicolons, and run in one folder.
CASES = {
    "pool-rgb": f"pool {RGB} o.tif -k 8 --coords c.tif",
    "pool-rgb-bands": f"pool {RGB} o.tif -k 5x3 -s 4x2 --padding 1 --band 3,1 --min",
    "pool-rgb-png": f"pool {RGB} o.png -k 16 --trim",
    "pool-rgb-nc": f"pool {RGB} o.nc -k 16; pool o.nc again.tif -k 2",
    "pool-rgb-zarr": f"pool {RGB} o.zarr -k 16; pool o.zarr again.tif -k 2",
    "pool-rgb-box": f"pool {RGB} o.tif -k 4 --bbox -78.2,24,-77.5,24.8 --coords c.npy",
    "pool-point-pixels": f"pool {THERMAL} o.tif --size 20x30",
    "pool-gcps": f"pool {GCPS} o.tif -k 16 --nodata 0; peaks o.tif p.csv --top 3",
    "pool-complex": "pool sar_complex_cint16_gcps.tif o.tif -k 4",
    "pool-rpcs": "pool rpcs_uint16.tif o.tif -k 4x6; peaks o.tif p.csv --top 3",
    "pool-polygon": f"pool {RADAR} o.tif -k 8 --mask land.geojson",
    "pool-raster-mask": "pool s_20240110.tif o.tif -k 2 --mask cloud.tif --mask-bits 1",
    "pool-sinusoidal": f"pool {MODIS} o.tif -k 7; pool {MODIS} o.nc -k 7 --coords c.nc",
    "pool-scaled": f"pool {SCALED} o.tif -k 8; pool o.tif o.zarr -k 2; pool o.zarr o.nc -k 2",
    "pool-scaled-arrays": f"pool {SCALED} o.npy -k 32; pool {SCALED} o.csv -k 128",
    "pool-internal-mask": "pool goes_rgb_internal_mask.tif lossy.tif -k 8",
    "pool-palette": "pool palette_cog.tif o.tif -k 16 --bbox -79.41,39.84,-79.4,39.85",
    "pool-jpeg2000": "pool sentinel2_b12.jp2 o.tif --resolution 1800",
    "pool-alpha": "pool derived_landsat7_rgba8.png o.png -k 8; pool o.png o.tif -k 2",
    "pool-png16": "pool derived_landsat8_thermal16.png o.png -k 4; pool o.png o.zarr -k 2",
    "pool-netcdf": "pool gridmet_tmax.nc o.nc -k 10 --coords c.nc; pool o.nc again.tif -k 2",
    "pool-netcdf-zarr": "pool gridmet_tmax.nc o.zarr -k 10 --bbox -110,35,-100,45",
    "pool-stack": "pool stack.tif o.tif -k 2; pool stack.tif o.npy -k 4",
    "pool-lon-then-lat": "pool lon_then_lat.nc o.nc -k 2; pool lon_then_lat.nc o.tif -k 2",
    "pool-no-axes": "pool no_axes.nc o.npy -k 2 --coords c.npy; pool no_axes.nc o.nc -k 2",
    "pool-two-flags": "pool two_flags.nc o.nc -k 2; pool two_flags.nc o.tif -k 2",
    "pool-valid-range": "pool valid_range.zarr o.zarr -k 2; pool valid_range.nc o.nc -k 2",
    "pool-hdf5": "pool one_image.h5 o.tif -k 2 --variable scan/img",
    "pool-product": "pool sentinel2/MTD_MSIL1C.xml o.tif -k 4 --variable 20m --band 1,2",
    "pool-table": "pool notes_on_the_right.csv o.csv -k 2",
    "pool-cube": "pool cube.nc o.tif -k 2 --band 2,5; pool cube.nc o.zarr -k 2",
    "pool-cube-time": "pool cube.nc o.nc -k 2 --axes time",
    "pool-microscope": "pool cells.ome.tif o.tif -k 2; pool cells.ome.tif o.zarr -k 3 --axes z",
    "unpool-tif": f"pool {THERMAL} v.tif -k 4 --offsets w.tif; unpool v.tif w.tif o.tif",
    "unpool-like": f"pool {SCALED} v.npy -k 4 --offsets w.npy;"
    f"unpool v.npy w.npy o.tif -k 4 --like {SCALED}",
    "unpool-netcdf": "pool cube.nc v.nc -k 2 --offsets w.nc; unpool v.nc w.nc o.nc",
    "peaks-radar": f"peaks {RADAR} p.csv --top 4 --mask land.geojson",
    "peaks-contrast": f"peaks {RADAR} p.csv --top 3 --background 10",
    "peaks-geojson": f"peaks {GCPS} p.geojson --top 3 --min-distance 10",
    "peaks-netcdf": "peaks gridmet_tmax.nc p.csv --top 3 --threshold 290",
    "peaks-lon-then-lat": "peaks lon_then_lat.nc p.csv --top 1",
    "peaks-dates": "peaks cube.nc p.csv --band all --top 4",
    "peaks-many": f"peaks {MODIS} {THERMAL} -o p.csv --top 3",
    "composite-bands": f"composite {RGB} -o o.tif --which w.tif",
    "composite-scenes": f"composite {SCENES} -o o.tif --which w.tif --when t.tif",
    "composite-by": f"composite {SCENES} -o o.tif --by 2,1 --which w.npy",
    "composite-scenes-monthly": f"composite {SCENES} -o o.tif --every month --when t.npy",
    "composite-scenes-netcdf": f"composite {SCENES} -o o.nc --every month --band 2",
    "composite-over": "composite cube.nc -o o.nc --over time --which w.nc --when t.nc",
    "composite-level": "composite cube.nc -o o.tif --over level --min",
    "composite-every": "composite cube.nc -o o.zarr --every month --when t.zarr;"
    "composite o.zarr -o year.nc --every year",
    "composite-microscope": "composite cells.ome.tif -o o.tif --over z",
    "overviews-cog": f"overviews {RADAR} o.tif",
    "overviews-alpha": "overviews derived_landsat7_rgba8.png o.tif",
    "overviews-netcdf": "overviews gridmet_tmax.nc o.tif",
    "overviews-zarr": f"overviews {THERMAL} o.zarr; pool o.zarr o.tif -k 2 --variable 1/band_data",
}


def pattern(shape, dtype, step=37):
    """Return uneven numbers from 0 to 250, which do not depend on a random generator."""
    return (np.arange(np.prod(shape)) ** 2 * step % 251).reshape(shape).astype(dtype)


def write_scene(path):
    transform = rasterio.Affine(30, 0, 5e5, 0, -30, 5e6)
    cells = pattern((2, 6, 8), "u2", step=int(path.stem[-4:]))
    with rasterio.open(path, "w", "GTiff", 8, 6, 2, "EPSG:32610", transform, "uint16", 0) as file:
        file.write(np.where(cells < 60, 0, cells))
        file.descriptions, file.units, file.scales = ("red", "nir"), ("1", "1"), (1e-4, 1e-4)
        file.update_tags(SENSOR="made up", SCENE=path.stem)
        file.update_tags(2, WAVELENGTH="842")


def write_cloud(path):
    transform = rasterio.Affine(30, 0, 5e5, 0, -30, 5e6)
    with rasterio.open(path, "w", "GTiff", 8, 6, 1, "EPSG:32610", transform, "uint8") as file:
        file.write(pattern((1, 6, 8), "u1"))


def write_cube(path):
    days = np.array([10.0, 20, 40, 100])
    axes = {
        "time": (days + 0.5, {"units": "days since 2020-01-01", "bounds": "time_bnds"}),
        "level": ([850, 500], {"units": "hPa", "positive": "down"}),
        "lat": (50 - np.arange(4), {"units": "degrees_north"}),
        "lon": (10 + np.arange(6), {"units": "degrees_east"}),
    }
    with netCDF4.Dataset(path, "w") as file:
        file.title = "A made-up cube"
        for name, (values, attrs) in axes.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", (name,))[:] = values
            file[name].setncatts(attrs)
        file.createDimension("nv", 2)
        file.createVariable("time_bnds", "f8", ("time", "nv"))[:] = days[:, None] + [0, 1]
        heat = file.createVariable("heat", "i2", tuple(axes), fill_value=-99)
        cells = pattern((4, 2, 4, 6), "i2")
        heat[:] = np.where(cells < 60, -99, cells)
        heat.setncatts({"units": "K", "long_name": "Heat", "scale_factor": 0.5, "add_offset": 200})


def write_cells(path):
    metadata = {"axes": "ZCYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2.0}
    metadata["Channel"] = {"Name": ["DAPI", "GFP"]}
    tifffile.imwrite(path, pattern((3, 2, 6, 8), "u2"), ome=True, metadata=metadata)


def write_land(path):
    ring = [[-122.9, 47.0], [-122.1, 47.1], [-122.3, 47.7], [-122.9, 47.0]]
    path.write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))


MADE_INPUTS = {
    "cube.nc": write_cube,
    "cells.ome.tif": write_cells,
    "cloud.tif": write_cloud,
    "land.geojson": write_land,
} | dict.fromkeys(SCENES.split(), write_scene)


def digest(data):
    return "#" + hashlib.sha256(data).hexdigest()[:12]


def describe_cells(cells):
    """Return the type, the shape and a digest. All NaNs count as the same."""
    cells = np.asarray(cells)
    if cells.dtype.kind in "OTUS":
        return cells.astype(object).tolist()
    if cells.dtype.kind == "f":
        cells = np.where(np.isnan(cells), cells.dtype.type("nan"), cells)
    data = cells.astype(cells.dtype.newbyteorder("<")).tobytes()
    return f"{cells.dtype.name} {list(cells.shape)} {digest(data)}"


def summarize(numbers):
    """Return few numbers as they are, and of many the ends and a mean weighted by position."""
    numbers = np.ravel(numbers).astype(float)
    if numbers.size <= 8:
        return numbers.tolist()
    mean = np.average(numbers, weights=np.arange(numbers.size) + 1)
    return [f"{numbers.size} values", numbers[0], numbers[-1], mean]


def describe_crs(crs):
    """Return what a CRS means, since its WKT changes with the version of PROJ."""
    return crs.to_proj4().replace("=True", "").replace(" +no_defs", "") if crs else None


def describe_band(file, index):
    palette = None
    with contextlib.suppress(ValueError):
        palette = digest(repr(sorted(file.colormap(index + 1).items())).encode())
    return {
        "name": file.descriptions[index],
        "unit": file.units[index],
        "scale, offset, nodata": [file.scales[index], file.offsets[index], file.nodatavals[index]],
        "colour, mask": [file.colorinterp[index].name]
        + [flag.name for flag in file.mask_flag_enums[index]],
        "palette": palette,
        "tags": describe_tags(file, index + 1),
    }


def describe_tags(file, band):
    domains = set(file.tag_namespaces(band)) - {"", "RPC"} - DOMAINS_WITH_PATHS
    tags = file.tags(band) | {domain: file.tags(band, ns=domain) for domain in domains}
    if "<OME" in tags.get("TIFFTAG_IMAGEDESCRIPTION", ""):
        tags["OME"] = tifffile.xml2dict(tags.pop("TIFFTAG_IMAGEDESCRIPTION"))["OME"]["Image"]
    return tags


def describe_raster(path):
    with rasterio.open(path) as file:
        points, points_crs = file.gcps
        description = {
            # JPEG decoders differ in the last bit, so the cells of a lossy input are left out.
            "cells": list(file.shape) if path.stem == "lossy" else describe_cells(file.read()),
            "masks": describe_cells(file.read_masks()),
            "crs": describe_crs(file.crs or points_crs),
            "transform": list(file.transform)[:6],
            "gcps": {
                field: summarize([getattr(point, field) for point in points])
                for field in ("row", "col", "x", "y", "z")
                if points
            },
            "rpcs": {
                name: summarize(value)
                for name, value in (file.rpcs.to_dict() if file.rpcs else {}).items()
                if value is not None
            },
            "tags": describe_tags(file, 0),
        }
        description |= {f"band {i + 1}": describe_band(file, i) for i in range(file.count)}
        if file.subdatasets:  # GDAL has read only the first page.
            description["pages"] = describe_cells(tifffile.imread(path))
        levels = len(file.overviews(1))
    for level in range(levels):
        with rasterio.open(path, overview_level=level) as file:
            description[f"overview {level}"] = [
                describe_cells(file.read()),
                describe_cells(file.read_masks()),
            ]
    return description


def describe_variable(values, dims, attrs):
    values = np.asarray(values)
    is_coordinate = values.dtype.kind == "f" and (values.ndim < 2 or values.shape[1:] == (2,))
    cells = [values.dtype.name, *summarize(values)] if is_coordinate else describe_cells(values)
    return {"dims": " ".join(map(str, dims or ())), "cells": cells, "attrs": attrs}


def describe_netcdf(path):
    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        return {"attrs": file.__dict__} | {
            name: describe_variable(variable[...], variable.dimensions, variable.__dict__)
            for name, variable in file.variables.items()
        }


def describe_zarr(node):
    if isinstance(node, zarr.Group):
        members = {name: describe_zarr(member) for name, member in node.members()}
        return {"attrs": dict(node.attrs)} | members
    description = describe_variable(node[...], node.metadata.dimension_names, dict(node.attrs))
    return description | {"fill": node.fill_value}


def describe_table(path):
    rows = csv.reader(path.read_text().splitlines())
    return {f"line {number}": row for number, row in enumerate(rows, 1)}


READERS = {
    ".tif": describe_raster,
    ".png": describe_raster,
    ".nc": describe_netcdf,
    ".zarr": lambda path: describe_zarr(zarr.open(path, mode="r")),
    ".npy": lambda path: {"cells": describe_cells(np.load(path))},
    ".csv": describe_table,
    ".geojson": lambda path: json.loads(path.read_text()),
    ".xml": lambda path: {"exists": True},  # The raster's description includes its sidecar's.
}


def plain(value):
    """Turn a value into JSON's types, without what depends on the machine."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, bytes):
        value = value.decode()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.13g}") if np.isfinite(value) else str(value)
    if isinstance(value, str) and re.match(r"(GEOG|PROJ)CR?S\[", value):
        return "WKT of " + describe_crs(rasterio.CRS.from_wkt(value))
    if isinstance(value, str):  # Only newer versions of PROJ call WGS 84 an ensemble.
        return digest(value.encode()) if len(value) > 100 else value.removesuffix(" ensemble")
    return value


def flatten(value, key=""):
    """Yield each leaf of nested dictionaries with its path, so that a difference has a name."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name in sorted(value):
            yield from flatten(value[name], f"{key}/{name}" if key else str(name))
    elif value is not None:
        yield key, "present" if key.upper().endswith("MAXPOOL_PAIR") else plain(value)


def run_case(name, find_shared):
    """Run a case in the current folder, and return the flat description of each output."""
    commands = [command.split() for command in CASES[name].split(";")]
    real_files = [*find_shared("rasters").iterdir(), *find_shared("cases/files").iterdir()]
    words = {word.split("/")[0] for command in commands for word in command}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for path in real_files:
            if path.name in words:
                (shutil.copytree if path.is_dir() else shutil.copyfile)(path, path.name)
        for word in words & MADE_INPUTS.keys():
            MADE_INPUTS[word](Path(word))
        inputs = set(Path().iterdir())
        for command in commands:
            with pytest.raises(SystemExit) as stop:
                main([*command, "-q"])
            assert stop.value.code == 0, f"maxpool {' '.join(command)} failed"
        outputs = sorted(set(Path().iterdir()) - inputs)
        return {path.name: dict(flatten(READERS[path.suffix](path))) for path in outputs}


def same(recorded, written):
    """Compare two values. Numbers, also within text, may differ by a billionth."""
    if isinstance(recorded, list) and isinstance(written, list):
        return len(recorded) == len(written) and all(map(same, recorded, written))
    if recorded == written:
        return True
    if isinstance(recorded, str) and isinstance(written, str):
        number = r"(-?\d+\.\d+(?:e[-+]?\d+)?)"
        old, new = re.split(number, recorded), re.split(number, written)
        return old[::2] == new[::2] and same([*map(float, old[1::2])], [*map(float, new[1::2])])
    return isinstance(recorded, float) and written == pytest.approx(recorded, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_outputs_are_as_recorded(name, shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written = dict(flatten(run_case(name, shared)))
    recorded = dict(flatten(json.loads(RECORD.read_text(encoding="utf-8"))[name]))
    differences = [
        f"{key}: recorded {recorded.get(key)!r}, written {written.get(key)!r}"
        for key in sorted(recorded | written)
        if not same(recorded.get(key), written.get(key))
    ]
    if differences:
        pytest.fail("\n".join([CASES[name], *differences]), pytrace=False)


def record(names):
    """Record these cases again, and keep the others."""
    shared_folder = Path(__file__).resolve().parents[3] / "shared"
    cases = json.loads(RECORD.read_text(encoding="utf-8")) if RECORD.exists() else {}
    start = Path.cwd()
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            try:
                cases[name] = run_case(name, shared_folder.joinpath)
            finally:
                os.chdir(start)
    text = json.dumps({name: cases[name] for name in CASES}, indent=1, ensure_ascii=False)
    text = re.sub(r"\n {4,}|\n {3}(?=\])", "", text)  # Put each list on one line.
    RECORD.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    record(sys.argv[1:] or CASES)
