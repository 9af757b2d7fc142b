"""`composite --by` and `--mosaic`, alone and with everything else."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import xarray as xr
from composites import by_period, by_points, cube, load, moved, pixels, winners
from rasters import UTM, assert_same, noise, opened, save, valid_pixels

from maxpool.formats.rasters import reading
from maxpool.scenes.compositing import job

TILED = {"tiled": True, "blockxsize": 16, "blockysize": 16}


def scores_of(layers, by):
    with np.errstate(all="ignore"):
        one, *other = (layers[:, band - 1].astype(float).filled(np.nan) for band in by)
        return np.ma.masked_invalid((one - other[0]) / (one + other[0]) if other else one)


def taken(layers, which):
    """All bands of the layer that `which` names."""
    values = np.take_along_axis(layers, which[None, None], axis=0)[0]
    return np.ma.masked_where(np.broadcast_to(which < 0, values.shape), values)


def at(row, col):
    return moved(c=500_000 + 30 * col, f=5_000_000 - 30 * row)


@pytest.mark.parametrize("seed", range(24))
def test_every_flag_combines_with_the_others(run, small_tiles, monkeypatch, rng, seed):
    rng = np.random.default_rng([seed, rng.integers(1 << 30)])
    monkeypatch.setattr(job, "_RUN_BYTES", int(rng.choice([1, 5000, 1 << 20])))
    is_mosaic, every, minimum, has_mask = rng.random(4) < 0.6
    by, band = [(), (2,), (3, 1)][seed % 3], [None, [1], [3, 2], None][seed % 4]
    dtype, nodata = [("uint8", None), ("int16", 0), ("float32", None)][rng.integers(3)]
    days = rng.choice([20240105, 20240120, 20240301, 20240302], 5)
    corners = rng.integers(0, 25, (5, 2)) * is_mosaic
    corners -= corners.min(axis=0)
    sizes = rng.integers(1, 24, (5, 2)) if is_mosaic else np.full((5, 2), 20)
    layers = np.ma.masked_all((5, 3, *(corners + sizes).max(axis=0)), dtype)
    names = [f"{number}_{day}.tif" for number, day in enumerate(days)]
    for layer, name, (top, left), size in zip(layers, names, corners, sizes, strict=True):
        x = rng.integers(-2 * (dtype != "uint8"), 4, (3, *size)).astype(dtype)
        save(name, x, nodata=nodata, **TILED, **at(top, left))
        layer[:, top : top + size[0], left : left + size[1]] = valid_pixels(name)
    words = (
        ["--mosaic"] * int(is_mosaic) + ["--every month"] * int(every) + ["--min"] * int(minimum)
    )
    words += [f"--{k} {','.join(map(str, v))}" for k, v in {"by": by, "band": band}.items() if v]
    if has_mask:
        land = rng.random(layers.shape[-2:]) < 0.2
        layers[..., land] = np.ma.masked
        words += ["--mask", save("land.tif", land.astype("uint8"), **UTM)]
    run("composite", *names, *words, "-o out.tif --which which.zarr --when when.tif")

    order = np.argsort(days, kind="stable") if every else np.arange(5)
    layers, days = layers[order], days[order]
    months = days // 100 - days[0] // 100 if every else 0 * days
    shown = layers[:, np.subtract(band or [1, 2, 3], 1)]
    best, which = by_period(scores_of(layers, by) if by else shown, months, months[-1] + 1, minimum)
    best = np.ma.stack([taken(shown, own) for own in which]) if by else best
    plane = layers.shape[-2:]
    assert_same(valid_pixels("out.tif"), best.reshape(-1, *plane))
    found = load("which.zarr", "layer" if every else "band_data").fillna(-1).values
    np.testing.assert_array_equal(found.reshape(-1, *plane), which.reshape(-1, *plane))
    when = np.append(days * 10**6, -1)  # five scenes on four days, so some share a date
    np.testing.assert_array_equal(pixels("when.tif"), when[which].reshape(-1, *plane))
    with opened("out.tif") as file:
        assert file.transform == UTM["transform"]


@pytest.mark.parametrize("alike", [True, False])
def test_scores_are_physical(run, alike):
    x = noise((3, 3, 6, 7))
    scales = np.array([[1, 0.5, -2]] * 2 + [[1, 0.5 if alike else 3, -2]])
    for number in range(3):
        packing = {"scales": scales[number].tolist(), "offsets": [0, -20, 7]}
        save(f"{number}.tif", x[number], attributes=packing)
    run("composite 0.tif 1.tif 2.tif --by 2,3 --band 3,1 -o out.tif --which which.npy")
    physical = np.ma.asarray(x * scales[..., None, None] + np.reshape([0, -20, 7], (3, 1, 1)))
    which = winners(scores_of(physical, (2, 3)))[1]
    np.testing.assert_array_equal(np.load("which.npy"), which)
    with opened("out.tif") as file:
        scale, offset = np.reshape([file.scales, file.offsets], (2, 2, 1, 1))
        assert file.dtypes[0] == ("uint16" if alike else "float64")
    assert_same(valid_pixels("out.tif") * scale + offset, taken(physical[:, [2, 0]], which))
    assert "--by 4 is not a band" in run("composite 0.tif 1.tif --by 4 -o no.tif", status=1).err


def test_an_alpha_band_that_ranks_is_data(run):
    x = noise((2, 4, 5, 6), "uint8", low=0, high=4)
    names = [save(f"{number}.tif", cells) for number, cells in enumerate(x)]
    run("composite", *names, "--by 4 -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), taken(x, x[:, 3].argmax(axis=0)))


def test_the_steps_of_a_cube_are_ranked(run, small_tiles):
    x = noise((5, 3, 4, 6), "float32")
    x[0, 1, 0, 0] = np.inf
    cube(x, dims=("time", "band")).to_zarr("in.zarr")
    run("composite in.zarr --over time --by 2 -o out.nc --which which.nc --when when.nc")
    which = winners(scores_of(np.ma.asarray(x), [2]))[1]
    np.testing.assert_array_equal(load("out.nc"), taken(x, which))
    np.testing.assert_array_equal(load("which.nc", "layer"), which)
    np.testing.assert_array_equal(load("when.nc", "when").dt.day, which + 1)


@pytest.mark.parametrize("kind", [".nc", ".zarr"])
def test_a_mosaic_of_cubes_has_their_coordinates(run, kind):
    x = noise((40, 9, 11), "int16")
    lat, lon = np.float32(40 + 0.1 * np.arange(9)), np.float32(3 + 0.1 * np.arange(11))
    whole = cube(x).assign_coords(lat=lat[::-1], lon=lon)
    for name, part in {"a": whole[:, 4:, 3:], "b": whole[:, :5], "c": whole[:, 5:, :3]}.items():
        part.to_netcdf(f"{name}.nc")
    run(f"composite a.nc b.nc c.nc --mosaic --every month -o out{kind}")
    expected = whole.resample(time="MS").max()
    xr.testing.assert_equal(load(f"out{kind}").reset_coords(drop=True), expected)


def test_a_mosaic_without_gaps_needs_no_mask(run):
    x = noise((4, 8), "uint8")
    save("a.tif", x[:, :5], **UTM)
    save("b.tif", x[:, 5:], **at(0, 5))
    assert not run("composite b.tif a.tif --mosaic -o out.npy").err
    run("composite b.tif a.tif --mosaic -o out.nc")
    np.testing.assert_array_equal(load("out.nc", "band_data").values, x, strict=True)


def test_a_mosaic_reads_only_what_touches_a_tile(run, small_tiles, monkeypatch):
    names = [save(f"{n}.tif", noise((16, 16)), **TILED, **at(0, 32 * n)) for n in range(6)]
    steps, read, step = [], reading.Reader.__call__, job._Tiles.step
    monkeypatch.setattr(
        job._Tiles, "step", lambda s, x, *a, **k: steps.append(len(x)) or step(s, x, *a, **k)
    )
    files = []
    monkeypatch.setattr(reading.Reader, "__call__", lambda s, b: files.append(s.name) or read(s, b))
    run("composite", *names, "--mosaic -o out.tif")
    assert sorted(files) == names and sum(steps) == 6


@pytest.mark.parametrize(
    ("place", "cause"),
    [
        (at(2, 3.5), "origin"),
        (moved(a=20, e=-20), "pixel size"),
        (moved(e=30), "origin"),
        (UTM | {"crs": "EPSG:32710"}, "CRS"),
        (by_points(10), "needs an even map grid"),
        ({}, "needs an even map grid"),
    ],
)
def test_another_grid_is_refused_with_a_remedy(run, place, cause):
    save("a.tif", noise((4, 4)), **moved(c=500_007))
    save("b.tif", noise((5, 4)), **place)
    message = run("composite a.tif b.tif --mosaic -o out.tif", status=1).err
    assert (
        cause in message
        and "-r max" in message
        and "nodata" in message
        and not Path("out.tif").exists()
    )


@pytest.mark.parametrize("kind", [".tif", ".nc"])
def test_a_box_and_each_scenes_own_mask(run, small_tiles, rng, kind):
    x, layers = noise((3, 2, 8, 8)), np.ma.masked_all((3, 2, 12, 28), "uint16")
    for number, (top, left) in enumerate([(0, 0), (0, 20), (4, 3)]):
        place = {"crs": "EPSG:4326", "transform": rasterio.Affine(1, 0, left, 0, -1, 50 - top)}
        classes = rng.integers(7, 10, (8, 8)).astype("uint8")
        save(f"{number}_B.tif", x[number], **place)
        save(f"{number}_SCL.tif", classes, **place)
        own = np.ma.MaskedArray(x[number], np.broadcast_to(classes == 9, (2, 8, 8)))
        layers[number, :, top : top + 8, left : left + 8] = own
    words = "composite 0_B.tif 1_B.tif 2_B.tif --mosaic --by 1,2 --mask-each B=SCL --mask-values 9"
    notes = run(words, f"-o out{kind} --which which.npy --bbox 2,40,10,48").err
    assert "no pixel of 1_B.tif" in notes
    layers = layers[..., 2:10, 2:10]
    which = winners(scores_of(layers, (1, 2)))[1]
    np.testing.assert_array_equal(np.load("which.npy"), which)
    assert_same(valid_pixels(f"out{kind}"), taken(layers, which))
    with opened(f"out{kind}") as file:
        assert file.bounds == (2, 40, 10, 48)
    assert "between the inputs" in run(words, "-o no.tif --bbox 13,40,18,48", status=1).err
