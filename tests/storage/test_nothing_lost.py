"""Whatever goes wrong, there is one message, and the old output or none."""

import errno
import logging
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import netCDF4
import numpy as np
import pytest
import rasterio.shutil
from rasters import UTM, noise, opened, save

from maxpool.cli import progress
from maxpool.formats.rasters import geotiff
from maxpool.formats.rasters.profile import Band
from maxpool.storage import writeback

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def contents():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    "words",
    [
        "pool in.tif old.tif -k 2",
        "pool in.tif new.tif -k 2 --coords old.tif",
        "pool in.tif new.tif -k 2 --preview old.png",
        "peaks in.tif old.csv",
        "overviews in.tif old.tif",
    ],
)
def test_an_existing_output_needs_overwrite(run, words):
    save("in.tif", noise((4, 4)))
    for name in ("old.tif", "old.png", "old.csv"):
        Path(name).write_text("old")
    before = contents()
    assert "--overwrite" in run(words, status=1).err
    assert contents() == before
    run(words, "--overwrite")
    assert list(contents().values()).count(b"old") == 2


@posix
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("pool in.tif ./in.tif -k 2", "is the input"),
        ("pool in.tif soft.tif -k 2", "is the input"),
        ("pool in.tif hard.tif -k 2", "is the input"),
        ("pool in.vrt in.tif -k 2", "is the input"),
        ("pool in.tif a.tif -k 2 --coords in.tif", "is the input"),
        ("overviews in.tif in.tif", "is the input"),
        ("pool in.csv in.csv -k 2", "is the input"),
        ("peaks in.csv in.csv", "is the input"),
        ("pool in.tif a.tif -k 2 --coords a.tif", "two outputs"),
        ("pool in.tif folder.tif -k 2", "not a plain file"),
        ("pool in.tif absent/a.tif -k 2", "absent/a.tif: No such file"),
    ],
)
def test_outputs_that_are_refused(run, words, cause):
    rasterio.shutil.copy(save("in.tif", noise((4, 4)), **UTM), "in.vrt", driver="VRT")
    Path("in.csv").write_text("1,2\n3,4\n")
    os.symlink("in.tif", "soft.tif")
    os.link("in.tif", "hard.tif")
    os.mkdir("folder.tif")
    before = contents()
    assert cause in run(words, "--overwrite", status=1).err
    assert contents() == before


def test_stale_sidecars_go_and_other_files_stay(run):
    save("in.tif", noise((4, 4)))
    save("out.tif", noise((4, 4)))
    for name in ("out.tif.aux.xml", "out.tif.ovr", "out.tif.msk", "out.txt"):
        Path(name).write_text("old")
    Path("out.tfw").write_text("2\n0\n0\n-2\n5\n5\n")
    run("pool in.tif out.tif -k 2 --overwrite")
    assert set(contents()) == {"in.tif", "out.tif", "out.txt"}


def whole_file(name):
    x = noise((3, 40, 40), "uint8", high=256)
    if name.endswith(".npy"):
        np.save(name, x)
    elif name.endswith(".nc"):
        with netCDF4.Dataset(name, "w", format=name.partition(".")[0]) as file:
            for dimension, size in (("t", None), ("y", 40), ("x", 40)):
                file.createDimension(dimension, size)
            file.createVariable("v", "f4", ("t", "y", "x"))[:] = x
    elif name.endswith(".tif"):
        mask = x[0] > 99 if "mask" in name else None
        with opened(save(name, x, mask=mask, compress=name.partition(".")[0], **UTM), "r+") as file:
            file.nodata = 255  # moves the directory to the end
    else:
        save(name, x, driver="ENVI" if name.endswith(".img") else None)
    return Path(name).read_bytes()


@pytest.mark.parametrize(
    "name",
    [
        *("none.tif", "lzw.tif", "none.mask.tif", "a.png", "a.jpg", "a.jp2", "a.img", "a.npy"),
        *("NETCDF4.nc", "NETCDF3_CLASSIC.nc", "NETCDF3_64BIT_OFFSET.nc"),
    ],
)
def test_a_truncated_input_is_refused(run, name):
    whole = whole_file(name)
    run("pool", name, "out.npy -k 2")
    for length in (0, 6, 100, len(whole) // 2, len(whole) - 300, len(whole) - 30):
        Path(name).write_bytes(whole[:length])
        before = contents()
        assert name in run("pool", name, "out.npy -k 3 --overwrite", status=1).err
        assert contents() == before


@pytest.mark.parametrize("shape", [(10**9, 10**9), (10**5, 10**5), (-1, 4), (), (0, 4)])
def test_an_absurd_npy_header_is_refused(run, shape):
    with open("in.npy", "wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.write(bytes(64))
    assert "in.npy" in run("pool in.npy out.npy -k 2", status=1).err


@pytest.mark.parametrize("options", [{}, {"bigtiff": "yes"}, {"endianness": "big"}])
def test_a_tiff_that_lacks_its_last_tag_is_refused_whatever_is_logged(run, options):
    with opened(save("in.tif", noise((64, 64)), **UTM, **options), "r+") as file:
        file.nodata = 65535  # moves the tags to the end
        file.update_tags(remark="a value too long to be stored in the directory itself")
    Path("in.tif").write_bytes(Path("in.tif").read_bytes()[:-3])
    logging.disable(logging.CRITICAL)
    try:
        assert "truncated" in run("peaks in.tif", status=1).err
    finally:
        logging.disable(logging.NOTSET)
    assert logging.getLogger("rasterio").level == logging.NOTSET


def test_an_absurd_raster_header_is_refused(run):
    size = 'rasterXSize="2000000000" rasterYSize="2000000000"'
    Path("in.vrt").write_text(f'<VRTDataset {size}><VRTRasterBand dataType="Byte"/></VRTDataset>')
    for words in ("pool in.vrt out.tif -k 9999", "peaks in.vrt", "overviews in.vrt out.tif"):
        assert "claims 2000000000 x 2000000000" in run(words, status=1).err


def test_pickled_objects_are_never_loaded(run):
    np.save("in.npy", np.array([[None]]))
    assert "has type object" in run("pool in.npy -k 1", status=1).err


@posix
@pytest.mark.parametrize(
    "words",
    [
        *(f"pool in.tif out{kind} -k 1" for kind in (".tif", ".png", ".npy", ".csv")),
        "pool lzw.tif out.tif -k 1 --coords where.tif",
        "pool lzw.tif out.nc -k 1",
        "pool in.tif out.npy -k 9 --preview out.png",
        "peaks in.tif out.geojson",
        "overviews in.tif out.tif",
    ],
)
def test_a_full_disk_leaves_the_old_output(run, words):
    import resource

    x = noise((300, 70), high=65535)
    save("in.tif", x, mask=x > 999, **UTM)
    save("lzw.tif", x, compress="lzw")
    run(words)
    before = contents()
    size = max(len(data) for name, data in before.items() if name.startswith(("out", "where")))
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (2000, size // 2, size - 1000, size - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, unlimited[1]))
        try:
            message = run(words, "--overwrite", status=1).err
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
        assert "cannot write" in message
        assert contents() == before


def test_a_write_that_fails_in_the_background_is_an_error(tmp_path, monkeypatch):
    failed = threading.Event()

    def fsync(_):
        failed.set()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"), writeback.created(tmp_path / "out"):
        assert failed.wait(60)


@pytest.mark.parametrize("output", ["out.tif", "out.npy"])
def test_a_result_larger_than_the_disk_is_refused_at_once(run, monkeypatch, output):
    np.save("in.npy", noise((90, 90)))
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=9000))
    assert "needs 16,200 bytes" in run("pool in.npy", output, "-k 1", status=1).err


@pytest.mark.parametrize("compress", ["none", "lzw"])
def test_blocks_without_data_are_stored(run, compress):
    save("in.tif", np.zeros((300, 300), "uint8"), nodata=0, compress=compress)
    run("pool in.tif out.tif -k 1")
    with opened("out.tif") as file:
        assert all(file.block_size(1, *at) for at, _ in file.block_windows())


def test_a_failed_run_does_not_fill_in_the_rest_of_its_file(tmp_path):
    layout = geotiff.Profile((4000, 4000), "uint8", (Band(),), nodata=9)
    with pytest.raises(KeyboardInterrupt), geotiff.create(tmp_path / "out.tif", [layout]):
        raise KeyboardInterrupt
    assert (tmp_path / "out.tif").stat().st_size < 10_000


# Pauses the real command after its first tile, so that a signal always finds it half-way.
HALF_WAY = """
import signal, sys, time
from maxpool import cli
from maxpool.formats.rasters.geotiff import Level

def write(*args, real=Level.write):
    real(*args)
    print("writing", flush=True)
    time.sleep(60)

signal.signal(signal.SIGINT, signal.default_int_handler)
Level.write = write
cli.main(sys.argv[1:])
"""


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
@pytest.mark.parametrize("words", ["pool in.tif out.tif -k 2", "overviews in.tif out.tif"])
def test_a_stopped_run_leaves_the_old_output(run, name, words):
    save("in.tif", noise((40, 40)))
    Path("out.tif").write_text("old")
    words += " --overwrite -q"
    package = str(Path(geotiff.__file__).parents[3])
    with subprocess.Popen(
        [sys.executable, "-c", HALF_WAY, *words.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": package},
    ) as process:
        assert process.stdout.readline() == "writing\n"
        run("pool in.tif other.tif -k 2")  # must not take the live run's folder for abandoned
        assert len(list(Path().glob(".maxpool-partial-*"))) == 1
        process.send_signal(getattr(signal, name))
        message = process.communicate()[1]
    assert Path("out.tif").read_text() == "old"
    if name == "SIGKILL":
        run(words)
    else:
        assert (process.returncode, message.strip()) == (1, "Error: interrupted")
    assert set(contents()) == {"in.tif", "out.tif", "other.tif"}


@posix
def test_sigterm_ends_a_program_as_ever_but_leaves_no_draft(run):
    save("in.tif", noise((40, 40)))
    program = HALF_WAY.replace("cli.main(sys.argv[1:])", 'scenes.pool("in.tif", "o.tif", window=2)')
    command = [sys.executable, "-c", f"from maxpool import scenes\n{program}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "writing\n"
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert set(contents()) == {"in.tif"}


@pytest.mark.parametrize(("terminal", "flag", "shown"), [(1, "", 1), (1, "-q", 0), (0, "", 0)])
def test_progress_shows_on_a_terminal(run, small_tiles, monkeypatch, terminal, flag, shown):
    np.save("in.npy", noise((90, 90)))
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    monkeypatch.setattr(type(sys.stderr), "isatty", lambda _: terminal)
    assert ("100%" in run("pool in.npy out.npy -k 2", flag).err) == shown
