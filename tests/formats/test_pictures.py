"""Overviews and previews."""

import numpy as np
import pytest
from rasterio import Affine
from rasters import UTM, assert_same, noise, opened, save, valid_pixels

from maxpool import adaptive_max_pool

RING = [0, 255, 255, 255]


@pytest.mark.parametrize("validity", ["nodata", "option", "mask", "alpha", "nan"])
def test_every_level_is_pooled_from_the_full_resolution(run, validity):
    x = noise((1, 45, 1101), "float32" if validity == "nan" else "uint8")
    shown = (noise((45, 1101)) < 50) & (np.arange(1101) > 90)
    if validity == "alpha":
        save("in.tif", np.concatenate([x, [shown * x[0]]]), alpha="yes", **UTM)
    elif validity == "mask":
        save("in.tif", x, mask=shown, **UTM)
    else:
        x[0, ~shown] = np.nan if validity == "nan" else 255
        save("in.tif", x, nodata=255 if validity == "nodata" else None, **UTM)
    run("overviews in.tif cog.tif", "--nodata 255" if validity == "option" else "")
    with opened("in.tif") as source, opened("cog.tif") as result:
        np.testing.assert_array_equal(result.read(), source.read())
        assert result.overviews(1) == [2, 4, 8]
    full = np.ma.MaskedArray(x, ~shown)
    assert_same(valid_pixels("cog.tif"), full)
    for level, shape in enumerate([(23, 551), (12, 276), (6, 138)]):
        assert_same(valid_pixels("cog.tif", overview_level=level), adaptive_max_pool(full, shape))


def test_overviews_follow_a_negative_scale(run):
    x = noise((2, 600), "int16")
    save("in.tif", x, attributes={"scales": [-1]})
    run("overviews in.tif cog.tif")
    assert_same(valid_pixels("cog.tif", overview_level=1)[0], -adaptive_max_pool(-x, (1, 150)))


def picture(path):
    with opened(path) as file:
        return np.moveaxis(file.read(), 0, -1)


def test_preview_is_stretched_clear_where_missing_and_marked(run):
    x = np.add.outer(np.arange(128), np.arange(128)).astype(np.float32)
    x[:32], x[80, 40] = np.nan, 1e9
    np.save("in.npy", x)
    run("pool in.npy out.npy -k 2 --preview see.png")
    see = picture("see.png")
    assert see.shape == (512, 512, 4)
    assert (see[:128, :, 3] == 0).all() and (see[128:, :, 3] == 255).all()
    assert see[130, 0, :3].sum() < 100 and see[480, 480, :3].sum() > 500
    assert see[324 - 9, 164].tolist() == see[324, 164 + 9].tolist() == RING


def test_preview_of_a_large_result_keeps_the_hot_spot(run, small_tiles):
    x = np.zeros((90, 6000), np.uint8)
    x[50, 3001] = 1
    np.save("in.npy", x)
    run("pool in.npy out.npy -k 1 --preview see.png")
    see = picture("see.png")
    assert see.shape == (30, 2000, 4)
    assert see[16, 1000, :3].sum() > 600 and see[16, 1009].tolist() == RING


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e308, 0])
def test_preview_of_a_blank_result(run, value):
    np.save("in.npy", np.full((4, 4), value))
    assert run("pool in.npy out.npy -k 2 --preview see.png -q").err == ""
    assert (picture("see.png")[..., 3] == (255 if value == value else 0)).all()


def ring_centres(see):
    ring, places = (see == RING).all(axis=-1), []
    for row, col in np.argwhere(ring[:-18, 9:-9]).tolist():
        if ring[row + 18, col + 9] and ring[row + 9, col] and ring[row + 9, col + 18]:
            places.append((row + 9, col + 9))
    return places


def test_peaks_preview_rings_and_numbers_the_listed_peaks(run, small_tiles):
    x = noise((200, 600), "float32", 90, 110) / 10_000
    x[:, :300] *= 100  # land, far brighter than the ships
    ships = [(150, 500), (40, 400), (100, 350)]
    x[tuple(zip(*ships, strict=True))] = 0.04, 0.03, 0.02
    np.save("in.npy", x)
    printed = run("peaks in.npy --background 10 --top 2 --preview see.png").out
    assert [tuple(map(int, line.split(",")[:2])) for line in printed.split()[1:]] == ships[:2]
    see = picture("see.png")
    assert see.shape == (200, 600, 4) and ring_centres(see) == sorted(ships[:2])
    white = (see[..., :3] > 200).all(axis=-1)
    one, two = (white[row - 7 : row + 7, col + 12 : col + 24] for row, col in ships[:2])
    assert 5 < one.sum() < two.sum()  # a 2 takes more ink than a 1
    light = see[..., :3].sum(axis=-1, dtype=int)
    assert light[ships[0]] > 600 and light[ships[0][0], ships[0][1] + 3] < 100
    assert light[ships[2]] > np.percentile(light[:, 300:], 95) + 40  # faint, and not listed


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e308, 0])
def test_peaks_preview_of_a_blank_band(run, value):
    np.save("in.npy", np.full((2, 600), value))
    assert run("peaks in.npy --preview see.png -q").err == ""
    assert not (picture("see.png") == RING).all(axis=-1).any()


def test_preview_of_minima_keeps_and_rings_the_cold_spot(run):
    x = np.ones((30, 3000), np.uint8)
    x[20, 1501] = 0
    np.save("in.npy", x)
    run("pool in.npy out.npy -k 1 --min --preview see.png")
    see = picture("see.png")
    assert see[10, 750, :3].sum() < 100 and see[10, 759].tolist() == RING


@pytest.mark.parametrize("words", ["peaks in.tif --top 0 --band all", "pool in.tif out.tif -k 1"])
def test_a_preview_has_only_the_box_and_shows_masked_cells_in_grey(run, words):
    x = noise((2, 64, 128))
    x[:, :8] = 0
    save("in.tif", x, nodata=0, crs="EPSG:4326", transform=Affine(1, 0, 0, 0, -1, 64))
    np.save("land.npy", np.indices(x.shape[1:])[1] < 96)
    run(words, "--bbox 64,32,128,64 --mask land.npy --preview see.png")
    with opened("see.png") as file:
        red, green, blue, alpha = file.read()[:, 4::8, 4::8]
    assert alpha.shape == (32, 64) and not alpha[:8].any() and alpha[8:].all()
    is_grey = (red == green) & (green == blue)
    assert is_grey[8:, :30].all() and is_grey[8:, 32:].mean() < 0.2  # rings have black edges
    assert (
        np.corrcoef(red[8:, :30].ravel(), x[: 1 + ("all" in words), 8:32, 64:94].max(0).ravel())[
            0, 1
        ]
        > 0.99
    )
