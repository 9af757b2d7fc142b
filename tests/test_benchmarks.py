"""The runner of the benchmarks. These tests check what it does, and never how long that takes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[1]


def benchmarks(*arguments):
    command = [sys.executable, "-m", "benchmarks", *map(str, arguments)]
    environment = os.environ | {"PYTHONUTF8": "1"}
    return subprocess.run(
        command, cwd=REPOSITORY, env=environment, capture_output=True, encoding="utf-8"
    )


def compare_with(source, folder):
    for module in ("netCDF4", "rasterio", "zarr"):
        pytest.importorskip(module)
    one_row = "--only", "clean", "--scale", 0.01, "--rounds", 1
    return benchmarks("text_tasks", "tables", *one_row, "--against", source, "--folder", folder)


def test_every_suite_is_listed():
    listing = benchmarks().stdout.partition("suites:\n")[2]
    modules = {path.stem for path in (REPOSITORY / "benchmarks" / "suites").glob("[!_]*.py")}
    assert {line.split()[0] for line in listing.splitlines()} == modules


def test_a_folder_without_maxpool_is_refused(tmp_path):
    finished = compare_with(tmp_path, tmp_path)
    assert finished.returncode == 2
    assert "does not hold the package maxpool" in finished.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="whole commands are timed only on Linux")
def test_the_other_version_runs_and_its_failure_is_reported(tmp_path):
    package, inputs = tmp_path / "src" / "maxpool", tmp_path / "inputs" / "scale_0.01"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("raise SystemExit('the other version ran')")
    inputs.mkdir(parents=True)
    (inputs / "outline.txt").write_text("not an output")
    finished = compare_with(package.parent, inputs.parent)
    assert finished.returncode == 1
    assert "the other version ran" in finished.stderr
    assert "clean CSV: a command failed" in finished.stderr
    assert {"outline.txt", "table_0.csv"} <= {path.name for path in inputs.iterdir()}
