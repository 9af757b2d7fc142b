"""What holds for every format and every command alike."""

import csv
import json
import logging
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import rasterio.shutil
import xarray as xr
import zarr
from rasters import UTM, assert_same, noise, opened, save, valid_pixels

from maxpool import max_pool, min_pool, scenes
from maxpool.execute.tasks import Task
from maxpool.execute.tiling import batches
from maxpool.formats import registry
from maxpool.labels.description import Description
from maxpool.sources.source import Source

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, and names of any bytes")


def every_byte():
    """No value of the type is free to mark the missing cells."""
    x = np.arange(272).reshape(16, 17).clip(0, 255).astype("uint8")
    return np.ma.MaskedArray(x, np.arange(272).reshape(16, 17) > 258)


def save_masked(name, x):
    wide = x.astype("int16").filled(-9)
    if name == "mask.tif":
        save(name, x.data, mask=~x.mask)
    elif name == "alpha.png":
        save(name, np.stack([x.data, ~x.mask * np.uint8(255)]))
    elif name.endswith(".tif"):
        save(name, wide, nodata=-9)
    elif name.endswith(".csv"):
        Path(name).write_text("\n".join(",".join(map(str, row)) for row in wide).replace("-9", ""))
    elif name.endswith(".npy"):
        np.save(name, x.astype("float32").filled(np.nan))
    elif name.endswith(".npz"):
        np.savez_compressed(name, x.astype("float32").filled(np.nan))
    elif name.endswith(".h5"):
        with h5py.File(name, "w") as file:
            file.create_dataset("v", data=wide).attrs["_FillValue"] = -9
    else:
        dataset = xr.Dataset({"v": (("y", "x"), wide, {"_FillValue": -9})})
        (dataset.to_netcdf if name.endswith(".nc") else dataset.to_zarr)(name)


def load_masked(name):
    """By the format's own library."""
    if name.endswith((".tif", ".png")):
        return valid_pixels(name)[0]
    if name.endswith(".csv"):
        return np.ma.masked_invalid(np.loadtxt(name, delimiter=","))
    if name.endswith(".nc"):
        with netCDF4.Dataset(name) as file:
            return next(v[:] for v in file.variables.values() if v.ndim == 2)
    if isinstance(node := zarr.open(name, mode="r"), zarr.Array):
        x = np.ma.masked_invalid(node[...])
        return np.ma.masked_equal(x, node.attrs["_FillValue"]) if x.dtype.kind != "f" else x
    return np.ma.masked_invalid(next(v for v in xr.open_zarr(name).values() if v.ndim == 2).values)


@pytest.mark.parametrize(
    "name",
    [
        "mask.tif",
        "alpha.png",
        *(f"in.{k}" for k in ["tif", "csv", "npy", "npz", "h5", "nc", "zarr"]),
    ],
)
def test_the_same_cells_are_valid_in_every_format(run, name):
    x = every_byte()
    save_masked(name, x)
    pictures = ["png"] if name in ("mask.tif", "alpha.png") else []
    for kind in ("tif", "nc", "zarr", "csv", *pictures):
        run(f"pool {name} out.{kind} -k 1")
        assert_same(load_masked(f"out.{kind}"), x)
        run(f"pool out.{kind} again.csv -k 1 --overwrite")
        assert_same(load_masked("again.csv"), x)


@pytest.mark.parametrize(("flag", "pool"), [("", max_pool), ("--min", min_pool)])
@pytest.mark.parametrize(("high", "stored"), [(100, "uint8"), (256, "uint16")])
def test_a_mask_for_each_band_takes_a_free_value_or_a_wider_type(
    run, rng, flag, pool, high, stored
):
    x = np.ma.MaskedArray(noise((3, 40, 40), "uint8", 0, high), rng.random((3, 40, 40)) < 0.6)
    save("in.tif", x.data)
    save("mask.tif", x.mask.astype("uint8"))
    notes = run("pool in.tif out.tif -k 1x2 --mask mask.tif", flag).err
    assert_same(valid_pixels("out.tif"), pool(x, (1, 2)))
    assert valid_pixels("out.tif").dtype == stored
    assert ("written as uint16" in notes) == (stored == "uint16")


def test_missing_cells_that_no_type_can_mark_are_refused(run):
    x = np.arange(3 * 65538).reshape(3, 2, -1).astype("uint16")
    save("in.tif", x)
    save("mask.tif", (np.arange(x.size) == 9).reshape(x.shape).astype("uint8"))
    message = run("pool in.tif out.png -k 1 --mask mask.tif", status=1).err
    assert "out.png cannot tell missing cells from valid ones" in message


class Ramp:
    """A toy format: the file holds only a size, and each cell is its own row-major index."""

    def __init__(self, opening):
        self.side = int(Path(opening.location.path).read_text())

    def __call__(self, box):
        rows, cols = np.ogrid[box]
        return (rows * self.side + cols).astype("int32")

    @classmethod
    def open(cls, opening):
        ramp = cls(opening)
        array = Description(("y", "x"), (ramp.side,) * 2, np.dtype("int32"))
        return Source(opening.location.name, array, ramp)


def test_every_command_reads_a_new_format(run, monkeypatch):
    row = registry.Format((".ramp",), Ramp.open)
    monkeypatch.setattr(registry, "FORMATS", [row, *registry.FORMATS])
    Path("in.ramp").write_text("4")
    x = np.arange(16).reshape(4, 4)
    assert run("pool in.ramp -k 2 --nodata 15").out == "5 7\n13 14\n"
    assert run("peaks in.ramp").out == "row,col,value\n3,3,15\n"
    np.save("eights.npy", np.full((4, 4), 8))
    run("composite in.ramp eights.npy -o most.npy")
    np.testing.assert_array_equal(np.load("most.npy"), np.maximum(x, 8))
    run("overviews in.ramp cog.tif")
    np.testing.assert_array_equal(valid_pixels("cog.tif")[0], x)
    np.save("offsets.npy", np.zeros((4, 4), "uint8"))
    run("unpool in.ramp offsets.npy wide.npy -k 2")
    np.testing.assert_array_equal(np.load("wide.npy")[::2, ::2], x)


@pytest.mark.parametrize("kind", ["tif", "nc", "zarr", "npy"])
def test_every_commands_job_can_be_pickled(run, monkeypatch, kind):
    # The files are compared byte for byte. ISA-L's output depends on the address of the thread's
    # stack, so now and then it compresses the same block to other, equally valid bytes.
    monkeypatch.setattr("maxpool.formats.rasters.blocks.deflated", zlib.compress)
    save("scene.tif", noise((2, 300, 20)), **UTM)
    save("mask.tif", noise((300, 20)) // 90, **UTM)
    run(f"pool scene.tif in.{kind} -k 1")
    commands = [
        f"pool in.{kind} {{0}}/v.tif -k 3 -s 2 --mask mask.tif --offsets {{0}}/o.tif",
        "unpool {0}/v.tif {0}/o.tif {0}/u.npy",
        f"peaks in.{kind} {{0}}/p.csv --mask mask.tif --preview {{0}}/p.png",
        f"composite in.{kind} -o {{0}}/c.npy --which {{0}}/w.npy",
        f"composite in.{kind} in.{kind} -o {{0}}/d.npy --mask mask.tif",
        f"overviews in.{kind} {{0}}/cog.tif",
    ]

    run_here = Task.run

    def as_a_worker_does(task, take, progress):
        job, tiling = pickle.loads(pickle.dumps((task.job, task.tiling)))
        sent = Task(job, tiling, task.writers)
        for batch in batches(job, tiling, 1):
            results = []
            run_here(sent, lambda *pair, to=results: to.append(pair), progress, batch, 1)
            for pair in pickle.loads(pickle.dumps(results)):
                take(*pair)

    for folder in ("here", "sent"):
        os.mkdir(folder)
        for words in commands:
            run(words.format(folder))
        monkeypatch.setattr(Task, "run", as_a_worker_does)
    for file in Path("here").iterdir():
        assert file.read_bytes() == Path("sent", file.name).read_bytes(), file.name


def test_no_job_asks_for_a_suffix():
    for file in Path(scenes.__file__).parent.rglob("*.py"):
        code = file.read_text(encoding="utf-8").replace("{location.suffix}", "")  # in a note
        assert not any(word in code for word in ("suffix ", "suffix(", "splitext", "endswith")), (
            file
        )


@posix
def test_jobs_run_beside_each_other_and_beside_new_programs(run):
    x = noise((300, 300))
    np.save("in.npy", x)
    before, kinds = os.fstat(2), ["tif", "nc", "zarr", "png"] * 3

    def job(number):
        scenes.pool("in.npy", f"{number}.{kinds[number]}", window=2)
        assert os.path.samestat(os.fstat(2), before)
        scenes.pool(f"{number}.{kinds[number]}", f"{number}.npy", window=2)
        return np.load(f"{number}.npy")

    with ThreadPoolExecutor(4) as executor:
        results = executor.map(job, range(len(kinds)), timeout=100)
        children = [subprocess.Popen(["sleep", "200"]) for _ in range(20)]
        try:
            np.testing.assert_array_equal(list(results), [max_pool(x, 4)] * len(kinds))
        finally:
            for child in children:
                child.kill()
                child.wait()


@posix
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("kind", ["nc", "tif"])
def test_a_fork_while_another_thread_reads(run, kind):
    x = noise((400, 400))
    save("in.tif", x, compress="lzw")
    run(f"pool in.tif x.{kind} -k 1")
    stop = threading.Event()

    def busy():
        while not stop.is_set():
            scenes.pool(f"x.{kind}", "busy.npy", window=4, overwrite=True)

    with ThreadPoolExecutor(1) as executor:
        running, children = executor.submit(busy), []
        for number in range(6):
            job = {"args": (f"x.{kind}", f"{number}.npy"), "kwargs": {"window": 4}}
            children.append(multiprocessing.get_context("fork").Process(target=scenes.pool, **job))
            stop.wait(0.02)
            children[-1].start()
        stop.set()
        running.result()
    for number, child in enumerate(children):
        child.join(60)
        child.kill()
        np.testing.assert_array_equal(np.load(f"{number}.npy"), max_pool(x, 4))


@pytest.mark.parametrize(
    ("words", "reader"),
    [("overviews", "z.vrt"), ("pool -k 2", "outer.vrt"), ("pool -k 2", "b.tif --mask z.vrt")],
)
def test_into_replaces_nothing_that_another_input_reads(run, words, reader):
    os.mkdir("out")
    for name in ("a.tif", "b.tif", "out/a.tif"):
        save(name, noise((8, 8)))
    rasterio.shutil.copy("out/a.tif", "z.vrt", driver="VRT")
    Path("outer.vrt").write_text(Path("z.vrt").read_text().replace("out/a.tif", "z.vrt"))
    before = Path("out/a.tif").read_bytes()
    assert "or a part of it" in run(words, "a.tif", reader, "--into out --overwrite", status=1).err
    assert (Path("out/a.tif").read_bytes(), os.listdir("out")) == (before, ["a.tif"])


def test_one_list_keeps_each_files_own_values(run):
    tops = {"a.npy": np.float32(0.3), "b.npy": np.float64(2**53), "c.npy": np.int64(2**53 + 1)}
    for name, top in tops.items():
        np.save(name, np.pad([[top]], 2))
    run("peaks", *tops, "-o p.csv --threshold 0.1")
    rows = list(csv.DictReader(Path("p.csv").read_text().splitlines()))
    assert [row["value"] for row in rows] == ["9007199254740993", "9007199254740992.0", "0.3"]
    assert scenes.peaks(list(tops), threshold=0.1)["value"].tolist() == [*tops.values()][::-1]
    assert scenes.peaks(["a.npy", "b.npy"], threshold=0.1)["value"].dtype == float


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("stem", ["c\rr", 'a,"b\n', "x|y#z?::%41", "caf\udce9"])
def test_any_name_is_read_written_and_listed(run, stem):
    x = noise((8, 8), "uint8")
    save("in.tif", x, **UTM)
    os.mkdir(stem)
    for name in (
        f"{stem}/{part}.{k}" for k in ("tif", "png", "nc", "zarr") for part in (stem, "a")
    ):
        scenes.pool("in.tif", name, window=1)
        scenes.composite([name, "in.tif"], "c.tif", which="which.tif", overwrite=True)
        with opened("c.tif") as file:
            assert (file.read(1) == x).all() and file.transform == UTM["transform"]
        scenes.peaks([name], "p.csv", top=1, overwrite=True)
        scenes.peaks([name], "p.geojson", top=1, overwrite=True)
        with open("p.csv", newline="", encoding="utf-8") as file:
            (row,) = csv.DictReader(file)
        (feature,) = json.loads(Path("p.geojson").read_text())["features"]
        assert row["file"] == feature["properties"]["file"] == name.replace("\udce9", "\\xe9")


@pytest.mark.parametrize("length", ["1e308", "1e40"])
def test_an_absurd_resolution_is_named(run, length):
    save("in.tif", noise((4, 4)), transform=rasterio.Affine(1e-3, 0, 0, 0, -1e-3, 0))
    assert "too large" in run("pool in.tif out.tif --resolution", length, status=2).err


def test_jobs_leave_the_warning_filters_and_the_loggers_alone(run):
    save("in.png", noise((8, 8), "uint8"))
    names = ["in.png", "a.tif", "b.zarr", "c.nc", "d.csv", "e.npy"]
    for _ in range(2):  # the first round imports libraries, which add filters of their own
        warnings.resetwarnings()
        before = list(warnings.filters)
        for source, output in pairwise(names):
            scenes.pool(source, output, window=1, overwrite=True, quiet=True)
    assert warnings.filters == before
    assert not logging.getLogger("tifffile").handlers
