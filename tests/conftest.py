import os
import platform
import subprocess
import sys
import textwrap
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import maxpool
from maxpool.cli import main
from maxpool.engine import numpy as numpy_backend
from maxpool.execute import tiling

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="draw other cases in the property tests")


@pytest.fixture
def rng(request):
    """Random numbers that depend only on the test's name and on `--seed`."""
    name = zlib.crc32(request.node.name.encode())
    return np.random.default_rng([name, request.config.getoption("--seed")])


@pytest.fixture(scope="session")
def shared():
    """Find a file among the cases and real rasters beside the checkout, or skip the test."""

    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"../shared/{name} is not beside the checkout")
        return SHARED / name

    return find


@pytest.fixture(autouse=True)
def default_settings(monkeypatch):
    for name in ("MAXPOOL_BACKEND", "MAXPOOL_CPU", "MAXPOOL_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=["numpy", "native"])
def backend(request, monkeypatch):
    monkeypatch.setenv("MAXPOOL_BACKEND", request.param)


@pytest.fixture(params=["host", "haswell", "x86-64"])
def compiled(request, monkeypatch):
    """Every call runs on kernels compiled for this processor."""
    monkeypatch.setenv("MAXPOOL_BACKEND", "native")
    if request.param == "host":
        return
    if platform.machine().lower() not in ("x86_64", "amd64"):
        pytest.skip(f"this processor cannot run code for {request.param}")
    monkeypatch.setenv("MAXPOOL_CPU", request.param)
    try:
        maxpool.max_pool([1, 2], 2)
    except ValueError as error:
        if "name an older processor" not in str(error):
            raise
        pytest.skip(str(error))


@pytest.fixture
def numpy_calls(monkeypatch):
    """The shape of each array that the NumPy back end pools. All others ran on compiled code."""
    shapes, pool = [], numpy_backend.pool

    def spy(x, *arguments):
        shapes.append(x.shape)
        return pool(x, *arguments)

    monkeypatch.setattr(numpy_backend, "pool", spy)
    return shapes


@pytest.fixture
def fresh_python():
    """Run a script, with `np` and `maxpool` imported, in a new process. Return what it prints."""

    def run(script, **settings):
        source = "import sys, numpy as np, maxpool\n" + textwrap.dedent(script)
        done = subprocess.run(
            [sys.executable, "-c", source],
            env=os.environ | settings,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    """Run the command in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*args, status=0):
        words = [w for arg in args for w in (arg.split() if isinstance(arg, str) else [str(arg)])]
        with pytest.raises(SystemExit) as stop:
            main(words)
        out, err = capfd.readouterr()
        assert stop.value.code == status, err
        if status == 1:
            lines = [line for line in err.splitlines() if line and not line.startswith("Note: ")]
            assert len(lines) == 1 and lines[0].startswith("Error: "), err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def small_tiles(monkeypatch):
    """Cut even a small file into many tiles."""
    monkeypatch.setattr(tiling, "_TILE_BYTES", 600)
    monkeypatch.setattr("maxpool.sources.source._SHORTEST_READ_BYTES", 16)
