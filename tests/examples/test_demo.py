import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np

import maxpool.scenes

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "examples" / "demo.py"


def test_the_demo_finds_its_ships(tmp_path):
    done = subprocess.run([sys.executable, DEMO, tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("$ printf") and "6 + 8 + 3 + 4 = 21.\n21\n" in done.stdout
    assert "\n4.00 1.50\n" in done.stdout and "\n[[[6, 1, 1], [5, 1, 2]]]\n" in done.stdout
    assert "\n118,504,0.24,545045.0,5278815.0," in done.stdout
    assert "max pooling keeps 9 of 9" in done.stdout and "averaging keeps 0 of 9" in done.stdout
    assert "by value, 0 are ships" in done.stdout and "at sea, 9 are ships" in done.stdout
    made = {path.name for path in tmp_path.iterdir()}
    assert made == {"scene.tif", "land.geojson", "small.tif", "small.png", "ships.png"}


def test_the_readmes_recipe_lists_each_ship_once(run):
    demo = runpy.run_path(str(DEMO))
    demo["save"](demo["make_scene"](), Path())
    recipe = re.search("^maxpool (peaks [^#\n]*)", (ROOT / "README.md").read_text("utf-8"), re.M)[1]
    listed = [tuple(map(int, line.split(",")[:2])) for line in run(recipe).out.splitlines()[1:]]
    assert {1, 30} < {ship[2] for ship in demo["SHIPS"]} and len(listed) == len(demo["SHIPS"])
    for ship in demo["SHIPS"]:
        assert sum(demo["hull"](*ship)[place] for place in listed) == 1


# Model-labelled from a picture of the scene, a few pixels out to sea.
KERALA = [
    (75.84, 10.959), (75.877, 10.868), (75.894, 10.776), (75.952, 10.647), (76.013, 10.523),
    (76.085, 10.368), (76.143, 10.189), (76.181, 10.106), (76.205, 9.985), (76.25, 9.849),
    (76.277, 9.703), (76.29, 9.532), (77.958, 9.093), (78.311, 10.809), (75.905, 11.283),
    (75.84, 10.959),
]  # fmt: skip


def test_a_land_polygon_leaves_the_sea_of_a_real_radar_scene(run, shared):
    Path("land.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [KERALA]}))
    flags = "--nodata 0 --mask land.geojson --background 10 --top 10"
    printed = run("peaks", Path(shared("rasters/sentinel1_grd_vv_gcps.tif")), flags).out
    listed = {tuple(map(int, line.split(",")[:2])) for line in printed.splitlines()[1:]}
    assert {(709, 1053), (555, 1202), (620, 1198)} < listed
    shore = [175, 345, 510, 612, 755, 837], [1256, 1143, 1038, 983, 915, 893]  # rows and columns
    assert all(col > np.interp(row, *shore) for row, col in listed)


def test_contrast_finds_the_ships_of_a_real_radar_scene(shared):
    scene = shared("rasters/sentinel1_grd_vv_gcps.tif")
    ships = {(709, 1053), (555, 1202), (620, 1198)}
    for background, found in ((None, set()), (10, ships)):
        listed = maxpool.scenes.peaks(scene, background=background, nodata=0, top=40)
        assert ships & set(listed[["row", "col"]].tolist()) == found
