"""On a disk, a run that fails, is killed or meets a rival at any rename loses no output."""

import itertools
import os
import shutil
import signal
import threading
from pathlib import Path

import pytest

from maxpool.storage.publishing import Outputs

JOBS = [("a.npy",), ("a.zarr",), ("a.npy", "b.npy"), ("a.zarr", "b.npy"), ("a.png", "b.zarr")]
pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and links")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parts_of(path):
    path = Path(path)
    if path.suffix == ".zarr":
        return [path / "zarr.json", path / "chunk"]
    return [path, Path(f"{path}.aux.xml")] if path.suffix == ".png" else [path]


def publish(names, text, overwrite):
    from maxpool.storage.disk import LocalFile

    with Outputs([], overwrite) as outputs:
        for name in names:
            if name.endswith(".zarr"):
                (path := outputs.stage_store(name).path).mkdir()
            else:
                path = outputs.stage(name, stale=lambda n=name: [LocalFile(f"{n}.aux.xml")])
            for part in parts_of(path):
                part.write_text(text)


def runs_in(path):
    """Return the runs that wrote the parts of an output, with None for a part that is absent."""
    return {part.read_text() if part.exists() else None for part in parts_of(path)}


def steps(monkeypatch, names, overwrite, action):
    """Prepare one trial after another. In each, `action` runs before one rename and all later."""
    for first in itertools.count():
        for entry in Path().iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        if overwrite:
            publish(names, "old", False)
        numbers = itertools.count(-first)

        def hooked(function, numbers=numbers):
            def call(*arguments):
                if (number := next(numbers)) >= 0:
                    action(number)
                return function(*arguments)

            return call

        with monkeypatch.context() as patch:
            for name in ("rename", "replace"):
                patch.setattr(os, name, hooked(getattr(os, name)))
            yield patch
        if first == 7:  # no job here has more renames
            return


@pytest.mark.parametrize("names", JOBS)
@pytest.mark.parametrize("lasts", [False, True])
def test_a_failed_rename(monkeypatch, names, lasts):
    def refuse(number):
        if lasts or number == 0:
            raise PermissionError(13, "Permission denied")

    for patch in steps(monkeypatch, names, True, refuse):
        try:
            publish(names, "new", True)
            expected, places = "new", names
        except OSError as error:
            kept = str(error).partition(" lies at ")[2]
            expected, places = ("new", kept.split(" and ")) if kept else ("old", names)
            assert lasts or not kept
        patch.undo()
        assert all(runs_in(place) == {expected} for place in places)
        assert len(set().union(*map(runs_in, names)) - {None}) <= 1
        publish(names, "again", True)
        assert not list(Path().glob(".*"))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("names", JOBS[1:4])
def test_a_kill_between_renames_leaves_the_old_outputs_somewhere(monkeypatch, names):
    for patch in steps(monkeypatch, names, True, lambda _: os._exit(9)):
        if not (child := os.fork()):
            publish(names, "new", True)
            os._exit(0)
        was_killed = os.waitpid(child, 0)[1]
        patch.undo()
        publish(["other.npy"], "other", True)  # which sweeps the folder
        assert len(set().union(*map(runs_in, names)) - {None}) <= 1
        for name in names if was_killed else ():
            assert any(runs_in(copy) in ({"old"}, {"new"}) for copy in Path().rglob(name))
        publish(names, "again", True)
        assert not list(Path().glob(".*"))


@pytest.mark.parametrize("names", JOBS[2:])
def test_a_rival_waits_for_the_whole_swap(monkeypatch, names):
    def start_rival(number):
        if number == 0:
            rivals.append(threading.Thread(target=publish, args=(names, "rival", True)))
            rivals[-1].start()
            rivals[-1].join(0.02)

    for _ in steps(monkeypatch, names, True, start_rival):
        rivals = []
        publish(names, "new", True)
        for rival in rivals:
            rival.join()
        assert set().union(*map(runs_in, names)) == {"rival" if rivals else "new"}


def test_ctrl_c_is_too_late_once_the_new_output_is_in_place(monkeypatch):
    publish(["a.zarr"], "old", False)
    handler, remove = signal.getsignal(signal.SIGINT), shutil.rmtree

    def press(*arguments, **options):
        signal.raise_signal(signal.SIGINT)
        remove(*arguments, **options)

    monkeypatch.setattr(shutil, "rmtree", press)
    publish(["a.zarr"], "new", True)
    assert (runs_in("a.zarr"), os.listdir()) == ({"new"}, ["a.zarr"])
    assert signal.getsignal(signal.SIGINT) is handler
