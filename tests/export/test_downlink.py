"""From a C program on each board to a list of targets on the ground."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
from boards import BOARDS, installed

import maxpool

EXAMPLE = Path(__file__).parents[2] / "examples" / "downlink.py"


def targets_from(folder, name, *flags):
    """The rows of the table that the example prints."""
    BOARDS[name].compiler()
    if not BOARDS[name].is_native:
        installed(BOARDS[name].emulator.split()[0])
    command = [sys.executable, EXAMPLE, folder, "--board", name, *flags]
    lines = subprocess.check_output(command, text=True).splitlines()
    header = lines.index("row,col,value,x,y,lon,lat")
    return [list(map(float, line.split(","))) for line in lines[header + 1 : header + 4]]


def test_the_example_finds_its_fires_beside_a_stuck_column_and_in_a_corner(tmp_path):
    targets = targets_from(tmp_path, "armv7")
    assert [row[:3] for row in targets] == [[412, 701, 9000], [996, 1497, 7400], [130, 255, 6100]]
    assert targets[0][3:5] == [600_000 + 701.5 * 30, 4_420_000 - 412.5 * 30]


@pytest.mark.parametrize("name", ["x86_64", "aarch64", "armv7", "riscv64"])
def test_a_radar_scene_is_sent_as_the_library_would_and_its_target_is_found(tmp_path, shared, name):
    path = shutil.copyfile(shared("rasters/sentinel1_grd_vv_gcps.tif"), tmp_path / "scene.tif")
    with rasterio.open(path, "r+", IGNORE_COG_LAYOUT_BREAK="YES") as file:
        frame = file.read(1)
        frame[:, 701], frame[834, 700] = 65535, 9000
        file.write(frame, 1)
    assert targets_from(tmp_path, name, "--frame", path)[0][:3] == [834, 700, 9000]
    maxima = maxpool.argmax_pool(frame, 16, ceil_mode=True, nodata=65535, compact=True)
    assert np.load(tmp_path / "values.npy").tobytes() == maxima.values.tobytes()
    assert np.load(tmp_path / "offsets.npy").tobytes() == maxima.offsets.tobytes()
