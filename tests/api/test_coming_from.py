"""Run both sides of each line under "Python libraries" in docs/coming-from.md."""

import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import maxpool
import maxpool.ndimage

PAGE = Path(__file__).resolve().parents[2] / "docs" / "coming-from.md"


def lines():
    library = None
    section = PAGE.read_text("utf-8").split("\n## ")[1]
    for row in re.findall(r"^\|.*`.*\|$", section, re.MULTILINE):
        name, there, here = (cell.strip(" `") for cell in row.split("|")[1:-1])
        library = name or library
        yield pytest.param(library, there, here, id=f"{library}: {there[:40]}")


def with_gaps(rng, shape):
    return np.where(rng.random(shape) < 0.15, np.nan, rng.standard_normal(shape))


def for_xarray(rng):
    xr = pytest.importorskip("xarray")
    days = np.datetime64("2024-06-27", "ns") + np.arange(9) * np.timedelta64(1, "D")
    heat = xr.DataArray(with_gaps(rng, (9, 40, 60)), {"time": days}, ("time", "y", "x"))
    return {"heat": heat}


def for_pytorch(rng):
    torch = pytest.importorskip("torch")
    import_module("maxpool.torch")
    t = torch.tensor(rng.standard_normal((2, 3, 20, 30)))
    return {"torch": torch, "F": torch.nn.functional, "t": t}


def for_gdal(rng):
    rasterio = pytest.importorskip("rasterio")
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)}
    cells = rng.integers(0, 9999, (1, 40, 60), "u2")
    cells[rng.random(cells.shape) < 0.3] = cells[:, :9, :9] = 9999
    with rasterio.open(
        "scene.tif", "w", "GTiff", 60, 40, 1, dtype="uint16", nodata=9999, **place
    ) as f:
        f.write(cells)
    return {
        "src": rasterio.open("scene.tif"), "Affine": rasterio.Affine, "west": 5e5, "north": 4e6,
        "WarpedVRT": import_module("rasterio.vrt").WarpedVRT,
        "Resampling": rasterio.enums.Resampling,
    }  # fmt: skip


NAMES = {
    "SciPy": lambda _: {"scipy": pytest.importorskip("scipy")},
    "scikit-image": lambda _: {"skimage": pytest.importorskip("skimage")},
    "OpenCV": lambda _: {"cv2": pytest.importorskip("cv2")},
    "xarray": for_xarray,
    "pandas": lambda rng: {"s": pytest.importorskip("pandas").Series(with_gaps(rng, 95))},
    "PyTorch": for_pytorch,
    "GDAL": for_gdal,
}


def output_of(command):
    subprocess.run([sys.executable, "-m", *command.split()], check=True)
    with import_module("rasterio").open("small.tif") as small:
        return small.read()


def test_every_library_has_a_line():
    assert {line.values[0] for line in lines()} == set(NAMES)


@pytest.mark.parametrize(("library", "there", "here"), list(lines()))
def test_both_sides_give_the_same_numbers(rng, monkeypatch, tmp_path, library, there, here):
    monkeypatch.chdir(tmp_path)
    rows, columns = np.ogrid[-4:5, -4:5]
    names = {name: getattr(maxpool, name) for name in [*maxpool.__all__, "ndimage"]}
    names |= NAMES[library](rng) | {
        "np": np,
        "maxpool": maxpool,
        "x": rng.standard_normal((40, 60), np.float32),
        "classes": rng.integers(0, 4, (40, 60)),
        "rgb": rng.integers(0, 256, (40, 60, 3), np.uint8),
        "disk": (rows**2 + columns**2 <= 16).astype(np.uint8),
    }
    theirs = eval(there, names)
    ours = output_of(here) if here.startswith("maxpool ") else eval(here, names)
    assert np.asarray(theirs).size > 1
    np.testing.assert_array_equal(np.asarray(ours), np.asarray(theirs), strict=True)
    for name, labels in getattr(theirs, "indexes", {}).items():
        assert ours.indexes[name].equals(labels)
