"""The manual's jobs, run as it tells them."""

import doctest
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import maxpool.scenes

ROOT = Path(__file__).parents[2]
_, *JOBS = (ROOT / "docs" / "jobs.md").read_text("utf-8").split("\n## ")
SCRIPTS = {"june/": "hot_month.py", "heat/": "seasons.py", "fields/": "seasons.py", "": "demo.py"}


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.partition("\n")[0])
def test_job(job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = next(script for word, script in SCRIPTS.items() if word in job)
    subprocess.run([sys.executable, ROOT / "examples" / script, "."], check=True)
    steps = re.findall(r"(?m)^\$ (.*)\n((?:[^$`].*\n)*)", job)
    assert len(steps) == job.count("\n$ ") > 0
    for command, printed in steps:
        command = command.replace("maxpool", f"{shlex.quote(sys.executable)} -m maxpool")
        done = subprocess.run(command, shell=True, capture_output=True, text=True)
        assert (done.returncode, done.stderr + done.stdout) == (0, printed)
    session = doctest.DocTestParser().get_doctest(job, {}, "jobs.md", None, None)
    assert doctest.DocTestRunner().run(session).failed == 0


def test_contrast_finds_the_ships_of_a_real_radar_scene(shared):
    scene = shared("rasters/sentinel1_grd_vv_gcps.tif")
    ships = {(709, 1053), (555, 1202), (620, 1198)}
    for background, found in ((None, set()), (10, ships)):
        listed = maxpool.scenes.peaks(scene, background=background, nodata=0, top=40)
        assert ships & set(listed[["row", "col"]].tolist()) == found
