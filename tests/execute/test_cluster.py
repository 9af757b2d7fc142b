"""`maxpool pool --scheduler` on real clusters, on loopback only."""

import asyncio
import logging
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import Future
from contextlib import contextmanager
from unittest.mock import Mock

import numpy as np
import pytest

import maxpool
from maxpool import scenes
from maxpool.cli import main

zarr = pytest.importorskip("zarr")
distributed = pytest.importorskip("distributed")

# The command, with tiles small enough that a small file has many.
PROGRAM = """
from maxpool.cli import main
from maxpool.execute import cluster, tiling
tiling._TILE_BYTES = 1
cluster._TILES_A_BATCH = 4
tiling._MOST_READ = 9
main()
"""


@contextmanager
def running_cluster(workers):
    cluster = distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def client():
    with running_cluster(2) as client:
        yield client


@pytest.fixture
def scene(tmp_path, monkeypatch, client):
    """An input in the working directory, which the workers started too early to share."""
    client.wait_for_workers(2, timeout=60)
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).integers(0, 50, (480, 480), "u1")
    zarr.create(store="in.zarr", shape=x.shape, chunks=40, dtype=x.dtype)[...] = x
    return x


def run(line, address, capsys, status=0):
    with pytest.raises(SystemExit) as stop:
        main([*line.split(), "--scheduler", address])
    message = capsys.readouterr().err
    assert stop.value.code == status, message
    return message


def start(line, client):
    address = client.scheduler.address
    command = [sys.executable, "-c", PROGRAM, *line.split(), "--scheduler", address]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def wait_for_chunks(folder, program):
    """Return when some chunks of the output are written, with their count."""
    while (count := len(list(folder.glob(".maxpool-*/new/out.zarr/**/[0-9]*")))) < 12:
        assert program.poll() is None, program.stderr.read()
        time.sleep(0.01)
    return count


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_result_is_exact_though_a_worker_dies(client, scene, tmp_path):
    victim = next(iter(client.run(os.getpid).items()))
    with start("pool in.zarr out.zarr -k 3 -s 2 --padding 1 --coords at.zarr", client) as program:
        assert wait_for_chunks(tmp_path, program) < 100
        assert client.processing()[victim[0]]
        pytest.importorskip("psutil").Process(victim[1]).kill()
        assert (program.communicate(timeout=120)[1], program.returncode) == ("", 0)
    want = maxpool.argmax_pool(scene, 3, 2, padding=1, ceil_mode=True)
    out = zarr.open("out.zarr", mode="r")
    assert out.nchunks > 100
    np.testing.assert_array_equal(out[...], want.values, strict=True)
    np.testing.assert_array_equal(zarr.open("at.zarr", mode="r")[...], want.coords)
    assert names(tmp_path) == ["at.zarr", "in.zarr", "out.zarr"]
    assert ".running" not in names(tmp_path / "out.zarr")


@pytest.mark.parametrize("kind", ["npy", "dataset.zarr"])
def test_the_client_reads_and_writes_no_cell(client, scene, kind, capsys, monkeypatch):
    xr = pytest.importorskip("xarray")
    np.save("in.npy", scene)
    xr.Dataset({"heat": (("y", "x"), scene)}, {"x": np.arange(480)}).to_zarr("in.dataset.zarr")
    monkeypatch.delattr("maxpool.execute.job.Job.read")
    run(f"pool in.{kind} out.zarr -k 8", client.scheduler.address, capsys)
    got = zarr.open("out.zarr", mode="r")[...] if kind == "npy" else xr.open_zarr("out.zarr").heat
    np.testing.assert_array_equal(got, maxpool.max_pool(scene, 8))


def test_workers_fetch_few_chunks_twice_for_peaks(client, scene, monkeypatch):
    def count_decodes():
        from maxpool.formats.zarr.chunks import _Codecs

        sys.decodes, sys.decode = [], _Codecs.decode
        _Codecs.decode = lambda *a: sys.decodes.append(1) or sys.decode(*a)

    def counted():
        sys.modules["maxpool.formats.zarr.chunks"]._Codecs.decode = sys.decode
        return len(sys.decodes)

    monkeypatch.setattr("maxpool.execute.tiling._TILE_BYTES", 8000)
    client.run(count_decodes)
    table = scenes.peaks("in.zarr", top=None, scheduler=client.scheduler.address)
    assert 12**2 < sum(client.run(counted).values()) <= 1.25 * 12**2
    np.testing.assert_array_equal([table["row"], table["col"]], maxpool.local_peaks(scene).coords)


def test_lazy_arrays_run_on_the_cluster(client, scene):
    lazy = pytest.importorskip("dask.array").from_zarr(os.path.abspath("in.zarr"), chunks=160)
    results = [maxpool.max_pool(lazy, 5, 3), *maxpool.argmax_pool(lazy, 5, 3)]
    want = maxpool.argmax_pool(scene, 5, 3)
    np.testing.assert_array_equal(client.gather(client.compute(results)), [want.values, *want])


def test_a_failure_on_a_worker_leaves_the_old_output(client, scene, tmp_path):
    zarr.save("out.zarr", np.arange(3))
    chunk = "c/6/6" if (tmp_path / "in.zarr/c").exists() else "6.6"
    (tmp_path / "in.zarr" / chunk).write_bytes(b"not a chunk, and longer than its header")
    with start("pool in.zarr out.zarr -k 2 --overwrite", client) as program:
        message = program.communicate(timeout=120)[1]
    assert program.returncode == 1
    assert message.startswith("Error: a worker failed: cannot read")
    assert message.count("\n") == 1
    assert zarr.open("out.zarr", mode="r")[...].tolist() == [0, 1, 2]
    assert names(tmp_path) == ["in.zarr", "out.zarr"]


def test_a_stopped_run_leaves_nothing(client, scene, tmp_path):
    with start("pool in.zarr out.zarr -k 3 -s 2", client) as program:
        wait_for_chunks(tmp_path, program)
        program.terminate()
        program.communicate(timeout=120)
    while any(client.processing().values()):
        time.sleep(0.05)
    assert program.returncode == 1
    assert names(tmp_path) == ["in.zarr"]


def test_a_worker_without_maxpool(client, scene, tmp_path, capsys):
    def hide():
        sys.hidden = {n: sys.modules.pop(n) for n in list(sys.modules) if n.startswith("maxpool")}
        sys.modules["maxpool"] = None

    def restore():
        del sys.modules["maxpool"]
        sys.modules.update(sys.hidden)

    worker = next(iter(client.nthreads()))
    client.run(hide, workers=[worker])
    try:
        message = run("pool in.zarr out.zarr -k 2", client.scheduler.address, capsys, 1)
    finally:
        client.run(restore, workers=[worker])
    assert worker in message
    assert "install the same maxpool[dask] on every worker" in message
    assert names(tmp_path) == ["in.zarr"]


def test_workers_with_another_version(client, scene, capsys, monkeypatch):
    monkeypatch.setattr("maxpool.execute.workers.__version__", "0.0")
    assert "client has 0.0" in run(
        "pool in.zarr out.zarr -k 2", client.scheduler.address, capsys, 1
    )


def test_minima_under_a_mask_with_offsets(client, scene, capsys):
    np.save("mask.npy", scene < 9)
    line = "pool in.zarr out.zarr -k 7 --min --mask mask.npy --nodata 0 --offsets offsets.zarr"
    run(line, client.scheduler.address, capsys)
    expected = maxpool.argmin_pool(scene * (scene >= 9), 7, ceil_mode=True, nodata=0)
    np.testing.assert_array_equal(zarr.open_array("out.zarr")[...], expected.values)
    np.testing.assert_array_equal(zarr.open_array("offsets.zarr")[...], expected.offsets)


def test_workers_that_cannot_see_the_input(client, scene, capsys, monkeypatch):
    from maxpool.execute import cluster

    portable = cluster.portable
    monkeypatch.setattr(cluster, "portable", lambda *a: os.rename("in.zarr", "x") or portable(*a))
    message = run("pool in.zarr out.zarr -k 2", client.scheduler.address, capsys, 1)
    assert "must share the file system" in message


def test_a_scheduler_without_workers(scene, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("maxpool.execute.cluster._FIRST_WORKER_SECONDS", 0)
    with running_cluster(0) as idle:
        assert "no workers" in run("pool in.zarr out.zarr -k 2", idle.scheduler.address, capsys, 1)
    assert names(tmp_path) == ["in.zarr"]


def test_a_task_that_kills_the_last_worker():
    """Dask reports the death a moment after the worker has gone."""
    from maxpool.execute.cluster import _ClusterPipeline

    future, client = Future(), Mock()
    client.get_executor().submit.return_value = future
    death = distributed.KilledWorker("task", Mock(), 3)

    def workers():
        yield {"worker": 1}
        yield {}
        future.set_exception(death)
        yield {}

    client.nthreads.side_effect = workers()
    with pytest.raises(distributed.KilledWorker), _ClusterPipeline(client, print) as pipeline:
        pipeline.submit(print)


def test_killed_workers_are_blamed_on_memory(client, scene, capsys, monkeypatch):
    death = distributed.KilledWorker("task", Mock(), 3)
    monkeypatch.setattr("maxpool.execute.cluster._ClusterPipeline._next", Mock(side_effect=death))
    assert "more memory" in run("pool in.zarr out.zarr -k 2", client.scheduler.address, capsys, 1)


def test_a_notebook_keeps_its_event_loop_and_its_logging(client, scene):
    async def cell():
        scenes.pool("in.zarr", "out.zarr", window=8, scheduler=client.scheduler.address)

    logging.disable(logging.DEBUG)
    try:
        asyncio.run(cell())
        assert logging.root.manager.disable == logging.DEBUG
    finally:
        logging.disable(logging.NOTSET)
    np.testing.assert_array_equal(zarr.open("out.zarr", mode="r")[...], maxpool.max_pool(scene, 8))


def test_a_lost_scheduler_is_one_message(scene, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler, worker = (
        subprocess.Popen([sys.executable, "-m", "dask", *words.split(), *options])
        for words in (f"scheduler --port {port}", f"worker {address} --no-nanny --nthreads 1")
    )
    try:
        with distributed.Client(address, timeout=60, set_as_default=False) as own:
            own.wait_for_workers(1, timeout=60)
            program = start("pool in.zarr out.zarr -k 3 -s 2", own)
        wait_for_chunks(tmp_path, program)
        scheduler.kill()
        message = program.communicate(timeout=120)[1]
    finally:
        for process in (scheduler, worker):
            process.kill()
            process.wait()
    assert message.startswith("Error: lost the connection") and message.count("\n") == 1
    assert names(tmp_path) == ["in.zarr"]


@pytest.mark.parametrize(("side", "tiles"), [(256, 3), (2048, 2), (4096, 1)])
def test_a_worker_holds_fewer_remote_tiles_if_they_are_large(side, tiles):
    from maxpool.arguments import window_plan
    from maxpool.execute import job, tasks, tiling, workers

    source = Mock(dtype=np.dtype("f4"), files=(Mock(has_latency=True),))
    plan = window_plan((8192, 8192), 1)
    cut = tiling.Tiling(plan, (side, side), False, (0, 0))
    assert workers._threads(tasks.Task(job.Job(source, plan, print), cut)) == tiles


@pytest.mark.parametrize("listens", [False, True])
def test_an_unreachable_scheduler(scene, tmp_path, capsys, monkeypatch, listens):
    monkeypatch.setattr("maxpool.execute.cluster._CONNECT_SECONDS", 0.5)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        if listens:  # but never answers
            reserved.listen()
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        message = run("pool in.zarr out.zarr -k 2", address, capsys, 1)
    assert message.startswith(f"Error: cannot reach a Dask scheduler at '{address}'")
    assert message.count("\n") == 1
    assert names(tmp_path) == ["in.zarr"]


@pytest.mark.parametrize(
    "line",
    ["in.zarr", "in.zarr o.npy", "in.zarr o.zarr --coords c.npy", "in.zarr o.zarr --preview p.png"],
)
def test_outputs_that_would_pass_through_the_client(client, scene, capsys, line):
    assert "--scheduler" in run(f"pool {line} -k 2", client.scheduler.address, capsys, 2)
