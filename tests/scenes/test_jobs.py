"""The options of `pool` that choose cells and windows, many inputs, and the jobs from Python."""

import inspect
import sys
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import rasterio
import xarray as xr
from rasters import UTM, assert_same, block_maxima, noise, opened, save, valid_pixels

import maxpool
from maxpool import scenes


@pytest.mark.parametrize("size", [(3, 7), (10, 25), (30, 4)])
def test_size_covers_the_same_extent(run, small_tiles, size):
    x = noise((2, 20, 25))
    save("in.tif", x, **UTM)
    run("pool in.tif out.tif --size {}x{}".format(*size))
    with opened("in.tif") as source, opened("out.tif") as file:
        np.testing.assert_array_equal(file.read(), maxpool.adaptive_max_pool(x, size))
        np.testing.assert_allclose(file.bounds, source.bounds, rtol=1e-12)


@pytest.mark.parametrize(
    ("pixel", "resolution", "window"),
    [
        ((30, 30), "90", "3"),
        ((20, 30), "60", "3x2"),
        ((0.1, 0.1), "0.3", "3"),
        ((7, 3), "14x3", "2x1"),
    ],
)
def test_a_resolution_is_a_window(run, pixel, resolution, window):
    save("in.tif", noise((9, 9)), transform=rasterio.Affine(pixel[1], 0, 5, 0, -pixel[0], 5))
    assert run("pool in.tif --resolution", resolution).out == run("pool in.tif -k", window).out


@pytest.mark.parametrize(
    ("pixel", "resolution", "nearest"),
    [
        ((30, 30), 100, "90 and 120"),
        ((30, 30), 10, "30 and 60"),
        ((20, 30), 90, "60 and 120"),
        ((1 / 24, 1 / 24), 0.1, "0.083333333 and 0.125"),
        ((30.01, 30), 100, "90.03x90 and 120.04x120"),
    ],
)
def test_another_resolution_is_refused_with_two_that_work(run, pixel, resolution, nearest):
    save("in.tif", noise((9, 9)), transform=rasterio.Affine(pixel[1], 0, 5, 0, -pixel[0], 5))
    assert run("pool in.tif --resolution", resolution, status=1).err.endswith(f" {nearest}\n")
    for working in nearest.split(" and "):
        run("pool in.tif --resolution", working)


@pytest.mark.parametrize(
    "words",
    [
        *("", "-k 2 --size 2", "--size 2 --resolution 60", "--size 2 -s 1", "--size 2 --trim"),
        *("--size 2 --offsets o.npy", "--resolution 0", "--resolution nan", "--resolution 1x2x3"),
        *("-k 2 --band 0", "-k 2 --band a", "-k 2 --band 1,2 --axes band", "-k 2 a.tif b.tif"),
        *("-k 2 --offsets o.csv", "-k 2 --axes band --offsets o.tif"),
        "-k 2 b.tif --into out --coords c.tif",
    ],
)
def test_bad_usage(run, words):
    save("in.tif", noise((2, 4, 4)), **UTM)
    assert (
        run("pool in.tif", "a.npy" * ("--into" not in words), words, status=2).err.count("Error")
        == 1
    )
    assert [path.name for path in Path().iterdir()] == ["in.tif"]


def test_bands_are_chosen_in_the_order_given(run):
    about = {"descriptions": "abc", "scales": (1, 2, 3)}
    save("in.tif", noise((3, 6, 6)), attributes=about, **UTM)
    run("pool in.tif out.tif -k 2 --band 3,1 --coords where.tif")
    assert_same(valid_pixels("out.tif"), block_maxima(valid_pixels("in.tif"), 2)[0][[2, 0]])
    with opened("out.tif") as file, opened("where.tif") as where:
        assert (file.descriptions, file.scales) == (("c", "a"), (3, 1))
        assert where.descriptions[0] == "band 3 row"
    assert "bands 1 to 3" in run("pool in.tif -k 2 --band 4", status=1).err


def test_a_band_of_a_photo(run):
    x = noise((6, 8, 3))
    np.save("in.npy", x)
    run("pool in.npy out.npy -k 2x4 --band 2")
    np.testing.assert_array_equal(np.load("out.npy"), maxpool.max_pool(x[..., 1], (2, 4)))


@pytest.mark.parametrize("flag", ["", "--min"])
@pytest.mark.parametrize(
    ("dtype", "nodata"), [("uint16", None), ("int16", 7), ("float32", None), ("float32", -9999.9)]
)
def test_masked_cells_never_win(run, small_tiles, rng, dtype, nodata, flag):
    cloud = rng.choice(np.array([0, 1, 255], "uint8"), (14, 17))
    cloud[:3, :3] = 1
    save("in.tif", noise((2, 14, 17), dtype, high=9), nodata=nodata, **UTM)
    save("cloud.tif", cloud, nodata=255, **UTM)
    run("pool in.tif out.tif -k 3 --mask cloud.tif --coords where.npy", flag)
    x = valid_pixels("in.tif").astype(float)
    x[:, cloud == 1] = np.ma.masked  # the mask's own missing cells hide nothing
    sign = -1 if flag else 1
    best, where = block_maxima(sign * x, 3)
    assert_same(valid_pixels("out.tif"), sign * best)
    np.testing.assert_array_equal(np.load("where.npy"), where)


def test_the_smallest_physical_value_wins_under_a_negative_scale(run):
    save("in.tif", np.array([[1, 5]], "int16"), attributes={"scales": [-1]})
    assert run("pool in.tif -k 2 --min").out == "-5.0\n"
    assert run("pool in.tif -k 2 --min --stored").out == "5\n"


def test_a_window_without_data_holds_what_no_minimum_loses_to(run):
    np.save("in.npy", np.array([[1, 2, 3, 4]], "uint8"))
    np.save("mask.npy", [[1, 1, 0, 0]])
    run("pool in.npy out.npy -k 2 --min --mask mask.npy --stored")
    assert np.load("out.npy").tolist() == [[255, 3]]


def test_a_mask_among_several_arrays(run):
    np.save("in.npy", np.array([[1, 2]]))
    xr.Dataset({"cloud": (("y", "x"), [[0, 1]]), "land": (("y", "x"), [[1, 0]])}).to_netcdf("m.nc")
    assert "NETCDF:FILE:NAME" in run("pool in.npy -k 2 --mask m.nc", status=1).err
    assert run("pool in.npy -k 2 --mask NETCDF:m.nc:cloud").out == "1\n"


def test_a_mask_is_an_input(run):
    save("in.tif", noise((4, 4)), **UTM)
    np.save("mask.npy", np.eye(4, dtype=bool))
    assert "matched by size" in run("pool in.tif -k 2 --mask mask.npy").err
    words = "pool in.tif mask.npy -k 2 --mask mask.npy --overwrite"
    assert "is the input" in run(words, status=1).err
    np.save("mask.npy", np.ones((2, 4, 4)))
    assert "has 2 bands" in run("pool in.tif -k 2 --mask mask.npy", status=1).err


@pytest.mark.parametrize(
    ("words", "outputs"),
    [("pool -k 2", {"a.tif", "b.npy", "c.1.tif"}), ("overviews", {"a.tif", "b.tif", "c.1.tif"})],
)
def test_a_bad_input_among_many_is_named_and_the_rest_are_done(run, words, outputs):
    x = noise((4, 4), "uint8")
    save("a.tif", x)
    np.save("b.npy", x)
    save("c.1.bmp", x)
    Path("bad.tif").write_text("not a raster")
    message = run(words, "a.tif bad.tif b.npy c.1.bmp --into new/out", status=1).err
    assert "1 of 4 inputs failed" in message and "bad.tif" in message
    assert {path.name for path in Path("new/out").iterdir()} == outputs
    run(words, "a.tif alone.tif")
    assert_same(valid_pixels("new/out/a.tif"), valid_pixels("alone.tif"))


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("a.tif a.bmp --into out", 2, "would share the output"),
        ("a.tif ./a.tif --into out", 2, "would share the output"),
        ("b.bmp a.tif --into . --overwrite", 1, "is the input"),
        ("a.tif --into a.bmp", 1, "cannot make the folder a.bmp"),
    ],
)
def test_a_batch_that_would_lose_a_file_does_nothing(run, words, status, cause):
    names = {save(name, noise((4, 4), "uint8")) for name in ("a.tif", "a.bmp", "b.bmp")}
    assert cause in run("pool -k 2", words, status=status).err
    assert {path.name for path in Path().iterdir()} == names


def test_many_inputs_share_one_bar_that_notes_do_not_run_into(run, monkeypatch):
    names = [save(f"{name}.tif", noise((4, 4))) for name in "abc"]
    monkeypatch.setattr("maxpool.cli.progress._DELAY_SECONDS", 0)
    monkeypatch.setattr(type(sys.stderr), "isatty", lambda _: True)
    shown = run("overviews", *names, "--into out").err
    assert shown.count("100%") == 1 and "\nNote: a.tif already fits" in shown
    save("empty.tif", np.zeros((4, 4), "u1"), nodata=0)
    monkeypatch.setattr(
        "maxpool.execute.runs._Monotonic.__call__", lambda self, _: self._progress(0.5)
    )
    assert "\r\x1b[KNote: the result has no valid" in run("pool empty.tif out.tif -k 2").err


def test_many_inputs_from_python(tmp_path):
    good, shares = save(tmp_path / "a.tif", noise((4, 4))), []
    paths = [tmp_path / "absent.tif", good, tmp_path / "gone.npy"]
    with pytest.raises(OSError, match="2 of 3 inputs failed") as caught:
        scenes.pool(iter(paths), into=tmp_path / "out", window=2, progress=shares.append)
    assert list(caught.value.failures) == [str(paths[0]), str(paths[2])]
    assert sum(shares) == pytest.approx(1)
    assert (tmp_path / "out/a.tif").exists()


@pytest.mark.parametrize("name", scenes.__all__)
def test_every_long_flag_is_a_documented_keyword(name):
    job, command = getattr(scenes, name), import_module(f"maxpool.cli.{name}").command
    flags = {o[2:].replace("-", "_") for p in command.params for o in p.opts if o.startswith("--")}
    assert flags <= set(inspect.signature(job).parameters)
    assert all(flag in job.__doc__ + scenes.__doc__ for flag in flags)


def test_notes_are_warnings_and_nothing_is_printed(tmp_path, capfd):
    path = save(tmp_path / "in.tif", np.zeros((4, 4)), nodata=0)
    with pytest.warns(UserWarning, match="no valid cell") as caught:
        scenes.pool(path, tmp_path / "out.npy", window=2)
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        scenes.pool(path, tmp_path / "out.npy", window=2, overwrite=True, quiet=True)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("error", "options"),
    [
        *((ValueError, {"window": size}) for size in (0, 2.5, "2", (), (2, 2, 2), None)),
        (ValueError, {"nodata": "0"}),
        (ValueError, {"trim": "no", "resolution": "far"}),
        (ValueError, {"inputs": []}),
        (ValueError, {"inputs": "words.npy"}),
        (ValueError, {"output": None}),
        (ValueError, {"output": "out.doc"}),
        (OSError, {"inputs": "absent.tif"}),
        (OSError, {"output": "words.npy"}),
        (OSError, {"mask": "absent.npy"}),
    ],
)
def test_errors_are_of_two_types(run, error, options):
    np.save("in.npy", noise((4, 4)))
    np.save("words.npy", [["a"]])
    with pytest.raises(error):
        scenes.pool(**{"inputs": "in.npy", "output": "out.npy", "window": 2} | options)


def test_the_command_shows_notes_whatever_python_is_told_about_warnings(run):
    save("in.tif", np.zeros((4, 4)), nodata=0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert run("pool in.tif out.npy -k 2").err.startswith("Note: the result has no valid")
