"""Putting outputs in place harms no other file, and no other run."""

import errno
import os
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from rasters import UTM, noise, opened, save

from maxpool.storage import publishing, renames

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links, modes and limits")
WORLD = "30\n0\n0\n-30\n500015\n4999985\n"  # the transform of UTM
WRITERS = ["pool in.tif {} -k 2", "pool in.tif a.npy -k 2 --coords {}", "overviews in.tif {}"]


def names(folder="."):
    return {path.name for path in Path(folder).iterdir()}


@pytest.mark.parametrize("words", WRITERS)
@pytest.mark.parametrize("replaces", [False, True])
@pytest.mark.parametrize(
    ("owner", "sidecar"), [("map.tiff", "map.tfw"), ("map.TIFF", "map.TFW"), ("map.png", "map.wld")]
)
def test_the_world_file_of_another_raster_stays(run, words, replaces, owner, sidecar):
    for name in ("in.tif", owner, *["map.tif"] * replaces):
        save(name, noise((4, 4)))
    Path(sidecar).write_text(WORLD)
    said = run(words.format("map.tif"), "--overwrite", status=1).err
    assert sidecar.lower() in said.lower()  # some systems ignore the case of names
    save("in.tif", noise((4, 4)), **UTM)  # an output with a position of its own ignores the file
    run(words.format("map.tif"), "--overwrite")
    with opened(owner) as file:
        assert file.transform == UTM["transform"]


@pytest.mark.parametrize(
    ("old", "world", "stays"),
    [(None, WORLD, True), (UTM, WORLD.replace("30", "7"), True), (UTM, WORLD, False)],
    ids=["no old output", "another place", "the same place"],
)
def test_a_world_file_goes_only_if_it_describes_the_old_output(run, old, world, stays):
    save("in.tif", noise((4, 4)), **UTM)
    if old:
        save("map.tif", noise((4, 4)), **old)
    Path("map.tfw").write_text(world)
    run("pool in.tif map.tif -k 2 --overwrite")
    assert Path("map.tfw").exists() == stays


@posix
@pytest.mark.parametrize("words", WRITERS)
def test_stale_sidecars_go_under_every_name_of_a_link(run, words):
    save("in.tif", noise((4, 4)))
    os.mkdir("store")
    save("store/real.tif", noise((4, 4)))
    os.symlink("real.tif", "store/latest.tif")
    os.symlink("store/latest.tif", "link.tif")
    for name in ("store/real.tif.ovr", "store/latest.tif.OVR", "link.tif.aux.xml"):
        Path(name).write_text("old")
    Path("store/real.tfw").write_text(WORLD)
    run(words.format("link.tif"), "--overwrite")
    assert names("store") == {"real.tif", "latest.tif"}
    assert names() - {"a.npy"} == {"in.tif", "link.tif", "store"}
    assert Path("link.tif").is_symlink()


@posix
def test_new_sidecars_are_found_under_both_names_of_a_link(run):
    save("in.tif", noise((4, 4)), **UTM)
    os.symlink("real.png", "link.png")
    run("pool in.tif link.png -k 1")
    for name in ("real.png", "link.png"):
        with opened(name) as file:
            assert file.transform == UTM["transform"]


@pytest.mark.parametrize(
    "words",
    [
        *(f"pool {{}}.tif out{kind} -k 1" for kind in (".npy", ".tif", ".zarr", ".png", ".csv")),
        "pool {0}.tif {0}.npy -k 1 --coords out.npy",
        "peaks {}.tif out.csv",
        "overviews {}.tif out.tif",
    ],
)
def test_an_output_that_appears_during_a_run_is_not_replaced(run, monkeypatch, words):
    save("slow.tif", noise((4, 4)), **UTM)
    save("fast.tif", noise((4, 4)) + 1, **UTM)
    written = {}

    def files():
        paths = [path for path in Path().rglob("*") if not str(path).startswith(".")]
        return {path: path.read_bytes() for path in paths if path.is_file()}

    def overtake(staged, claim=renames.Renaming.claim):
        monkeypatch.setattr(renames.Renaming, "claim", claim)
        run(words.format("fast"))
        written.update(files())
        claim(staged)

    monkeypatch.setattr(renames.Renaming, "claim", overtake)
    assert "exists; pass --overwrite" in run(words.format("slow"), status=1).err
    assert files() == written


@pytest.mark.parametrize("kind", ["file", "folder", "file without hard links"])
def test_of_runs_that_finish_together_exactly_one_succeeds(tmp_path, monkeypatch, kind):
    def no_link(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if kind == "file without hard links":
        monkeypatch.setattr(os, "link", no_link)
    together = threading.Barrier(2, timeout=30)

    def write(order):
        with publishing.Outputs([], overwrite=False) as outputs:
            for name in order:
                if kind == "folder":
                    (folder := outputs.stage_store(str(tmp_path / name)).path).mkdir()
                    (folder / "zarr.json").write_text(order)
                else:
                    outputs.stage(tmp_path / name).write_text(order)
            together.wait()  # both have found the names free

    with ThreadPoolExecutor(2) as executor:
        runs = {order: executor.submit(write, order) for order in ("ab", "ba")}
    [winner] = [order for order, run in runs.items() if not run.exception()]
    assert "exists" in str(runs[winner[::-1]].exception())
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == [winner] * 2


@posix
@pytest.mark.parametrize(
    ("umask", "old_mode", "mode"), [(0o002, None, 0o775), (0o022, None, 0o755), (0, 0o600, 0o700)]
)
def test_the_staging_folder_is_as_open_as_the_output(tmp_path, umask, old_mode, mode):
    if old_mode:
        (tmp_path / "out").touch(old_mode)
    before = os.umask(umask)
    try:
        with publishing.Outputs([], overwrite=True) as outputs:
            outputs.stage(tmp_path / "out").touch()
            [home] = tmp_path.glob(".maxpool-partial-*")
            assert stat.S_IMODE(home.stat().st_mode) & 0o777 == mode
    finally:
        os.umask(before)


PRINTERS = ["peaks in.npy", "pool in.npy -k 90x1", "argmax in.txt -k 1", "grid grid.txt", "--help"]


def start(words, **options):
    np.save("in.npy", noise((90, 90)))
    Path("in.txt").write_text("1 2 3 4 5 6 7 8 9\n")
    Path("grid.txt").write_text("1 1\n1e60\n")
    command = [sys.executable, "-m", "maxpool", *words.split()]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, **options)


@posix
@pytest.mark.parametrize("words", PRINTERS)
def test_a_result_that_is_cut_short_fails(run, words):
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))

    environment = os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    with open("list.csv", "wb") as file:
        done = start(words, stdout=file, preexec_fn=cap, env=environment)
    assert (done.returncode, done.stderr) == (1, "Error: File too large\n")


@pytest.mark.parametrize("words", ["peaks in.npy", "pool in.npy -k 2", "info", "--version"])
def test_closed_standard_output_is_called_that(run, monkeypatch, words):
    np.save("in.npy", noise((9, 9)))
    monkeypatch.setattr(sys, "stdout", None)
    assert "standard output is closed" in run(words, status=1).err


@posix
def test_a_file_is_written_with_every_standard_stream_closed(run):
    done = start("pool in.npy out.tif -k 1", preexec_fn=lambda: os.closerange(0, 3))
    assert done.returncode == 0
    with opened("out.tif") as file:
        np.testing.assert_array_equal(file.read(1), np.load("in.npy"))
