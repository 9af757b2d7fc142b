"""Pictures give what a viewer shows: the way up, the greys of a palette, and true alpha."""

from pathlib import Path

import numpy as np
import pytest
from containers import listed
from rasters import UTM, noise, opened, save

Image = pytest.importorskip("PIL.Image")
ImageOps = pytest.importorskip("PIL.ImageOps")


def shown(name):
    with Image.open(name) as picture:
        return np.array(ImageOps.exif_transpose(picture).convert("L"))


def save_indexed(name, colours, **options):
    picture = Image.fromarray(np.array([[0, 1], [2, 1]], "uint8"))
    picture.putpalette(np.broadcast_to(np.reshape(colours, (3, -1)), (3, 3)).ravel().tolist())
    picture.save(name, **options)


@pytest.mark.parametrize(("name", "orientation"), [("in.png", 6), ("in.tif", 3), ("in.webp", 5)])
def test_an_output_is_shown_the_same_way_up(run, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(noise((4, 8), "uint8")).save(name, exif=exif, lossless=True)
    height, width = (upright := shown(name)).shape
    for output in ("out.png", "out.tif"):
        run("pool", name, output, "-k 2 --preview preview.png --overwrite")
        expected = upright.reshape(height // 2, 2, width // 2, 2).max((1, 3))
        np.testing.assert_array_equal(shown(output), expected)
    with Image.open("preview.png") as preview:
        assert preview.getexif()[274] == orientation
    Image.fromarray(noise((4, 8), "uint8")).save("plain.png")
    assert "EXIF" in run("composite plain.png", name, "-o both.png", status=1).err


@pytest.mark.parametrize("name", ["in.png", "in.gif", "in.bmp", "in.tif"])
def test_a_palette_of_greys_is_compared_by_grey(run, name):
    save_indexed(name, [200, 10, 90])
    save_indexed("other.png", [30, 20, 250], transparency=2)
    assert run("pool", name, "-k 2").out == "200\n"
    assert run("pool other.png -k 1").out == "30 20\nnan 20\n"
    run("composite other.png", name, "-o out.png")
    assert shown("out.png").tolist() == [[200, 20], [90, 20]]


def test_classes_keep_their_numbers(run):
    save_indexed("in.png", [(255, 255, 0), (0, 0, 255), (0, 90, 0)])
    assert run("pool in.png -k 2").out == "2\n"
    with opened(save("water.tif", np.eye(2, dtype="uint8"), **UTM), "r+") as file:
        file.write_colormap(1, {0: (0, 0, 0), 1: (200, 200, 200)})
    save("bits.tif", np.eye(2, dtype="uint8"), nbits=1)
    assert run("pool water.tif -k 2").out == run("pool bits.tif -k 2").out == "1\n"


@pytest.mark.parametrize("name", ["in.tif", "in.png"])
def test_a_fourth_band_of_data_is_not_alpha(run, name):
    cells = noise((4, 300, 300), "uint8", 20, 200)
    cells[:, :, :100], cells[0, 150, 150], cells[3, 150, 150] = 0, 250, 0
    save(name, cells)
    run("pool", name, f"out{name[2:]} -k 2")
    with opened(f"out{name[2:]}") as file:
        np.testing.assert_array_equal(file.read(), cells.reshape(4, 150, 2, 150, 2).max((2, 4)))
    assert listed(run("peaks", name, "--band 1 --top 1"))[0]["value"] == 250


@pytest.mark.parametrize("kind", ["sharp", "feathered", "translucent"])
def test_true_alpha_hides(run, kind):
    cells, distance = noise((4, 100, 100), "uint8"), np.hypot(*np.mgrid[-50:50, -50:50])
    opacity = {"sharp": 255, "feathered": 5 * (50 - distance), "translucent": 128}[kind]
    cells[3], cells[0, 0, 0] = np.where(distance < 50, opacity, 0), 250
    assert listed(run("peaks", save("in.tif", cells), "--band 1 --top 1"))[0]["value"] == 99


@pytest.mark.parametrize("name", ["in.gif", "in.png", "in.webp"])
def test_an_animation_is_refused(run, name):
    first, second = (Image.new("L", (4, 4), grey) for grey in (10, 200))
    first.save(name, save_all=True, append_images=[second])
    assert "animation" in run("pool", name, "-k 2", status=1).err


@pytest.mark.parametrize("marked_by", ["nodata", "mask"])
def test_a_png_marks_whole_pixels_as_missing_or_is_refused(run, small_tiles, marked_by):
    cells, hidden = noise((3, 40, 40), "uint8"), np.zeros((3, 40, 40), bool)

    def pool(output, status):
        save("in.tif", cells * ~hidden, interleave="band")
        save("mask.tif", hidden.astype("uint8"))
        option = "--nodata 0" if marked_by == "nodata" else "--mask mask.tif"
        return run("pool in.tif", output, "-k 1", option, status=status).err

    hidden[:, 3, 5] = True
    assert "missing" not in pool("whole.png", 0)
    with Image.open("whole.png") as picture:
        assert ((np.array(picture.convert("RGBA"))[..., 3] == 0) == hidden[0]).all()
    hidden[2, 39, 39] = True
    assert "only whole pixels" in pool("part.png", 1)
    assert not Path("part.png").exists()


def test_only_the_whole_transparent_colour_of_a_png_is_missing(run):
    pixels = np.array([[(255, 0, 255), (255, 0, 9), (7, 7, 7)]], "uint8")
    Image.fromarray(pixels).save("in.png", transparency=(255, 0, 255))
    run("pool in.png out.npy -k 1x3")
    assert np.load("out.npy").ravel().tolist() == [255, 7, 9]


def test_a_png_of_four_channels_keeps_its_nodata(run):
    np.save("in.npy", np.arange(2, dtype="uint8").repeat(60).reshape(6, 5, 4))
    run("pool in.npy out.png -k 1 --axes 0,1 --nodata 0")
    with opened("out.png") as file:
        assert file.nodata == 0
