"""The bytes of a Cloud Optimized GeoTIFF lie where its readers expect them.

A reader that fetches byte ranges trusts the layout that GDAL's "ghost header" declares, which is
the text between the TIFF header and the first directory.
"""

import re
import struct
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil
import tifffile
from rasters import UTM, noise, save

DECLARED = {
    "LAYOUT": "IFDS_BEFORE_DATA",
    "BLOCK_ORDER": "ROW_MAJOR",
    "BLOCK_LEADER": "SIZE_AS_UINT4",
    "BLOCK_TRAILER": "LAST_4_BYTES_REPEATED",
    "KNOWN_INCOMPATIBLE_EDITION": "NO",
}
SHAPE = (300, 700)  # two rows and three columns of blocks, and two overviews


def read_ghost_header(data, start):
    """Return what the ghost header declares, and the offset of its end."""
    size = re.match(rb"GDAL_STRUCTURAL_METADATA_SIZE=(\d{6}) bytes\n", data[start:])
    assert size, "there is no ghost header"
    first = start + size.end()
    end = first + int(size[1])
    return dict(line.split("=") for line in data[first:end].decode("ascii").split()), end


def check_directories(pages, start):
    """Check the order and the shapes of the images. Return the offset of the metadata's end."""
    offsets = [page.offset for page in pages]
    assert offsets[0] == start + start % 2, "the first directory does not follow the ghost header"
    assert offsets == sorted(offsets), "the directories are out of order"
    assert all(page.is_tiled for page in pages), "an image is not tiled"
    for images in ([page for page in pages if page.is_mask == kind] for kind in (False, True)):
        widths = [page.imagewidth for page in images]
        assert widths == sorted(set(widths), reverse=True), "the levels do not shrink"
        assert [page.is_reduced for page in images] == [n > 0 for n in range(len(images))]
    return max(tag.valueoffset + tag.valuebytecount for page in pages for tag in page.tags)


def blocks_of(page):
    return list(zip(page.dataoffsets, page.databytecounts, strict=True))


def blocks_in_order(pages, is_interleaved):
    """Return each block's offset and size, from the smallest level to the full resolution."""
    images, masks = ([page for page in pages if page.is_mask == kind] for kind in (False, True))
    blocks = []
    for level, image in reversed(list(enumerate(images))):
        if not masks:
            blocks += blocks_of(image)
            continue
        assert len(masks) == len(images), "a level has no mask"
        assert masks[level].shape == (image.imagelength, image.imagewidth)
        if is_interleaved:
            pairs = zip(blocks_of(image), blocks_of(masks[level]), strict=True)
            blocks += [block for pair in pairs for block in pair]
        else:
            blocks += blocks_of(image) + blocks_of(masks[level])
    return blocks


def check_layout(path):
    """Raise an `AssertionError` that names the first fault. Return the ghost header's entries."""
    data = Path(path).read_bytes()
    with tifffile.TiffFile(path) as file:
        declared, header_end = read_ghost_header(data, 16 if file.is_bigtiff else 8)
        assert DECLARED.items() <= declared.items(), "the ghost header declares another layout"
        pages = list(file.pages)
        metadata_end = check_directories(pages, header_end)
        blocks = blocks_in_order(pages, declared.get("MASK_INTERLEAVED_WITH_IMAGERY") == "YES")
    position = blocks[0][0] - 4
    assert metadata_end <= position, "a directory lies after the first block"
    for offset, size in blocks:
        assert offset - 4 == position, "a block does not follow the one before it"
        assert data[position:offset] == struct.pack("<I", size), "a leader is not the block's size"
        end = offset + size
        assert data[end : end + 4] == data[end - 4 : end], (
            "a trailer does not repeat the block's end"
        )
        position = end + 4
    assert position == len(data), "the file does not end with its last block"
    return declared


def write_cog(run, bands=1, dtype="uint16", has_mask=False, **options):
    mask = noise(SHAPE) > 30 if has_mask else None
    save("in.tif", noise((bands, *SHAPE), dtype), mask=mask, **UTM, **options)
    run("overviews in.tif cog.tif")
    return Path("cog.tif")


@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize(
    ("bands", "dtype", "options"),
    [
        (1, "uint16", {}),
        (1, "float32", {"compress": "deflate"}),
        (3, "uint8", {"compress": "lzw"}),
        (6, "int16", {"interleave": "band"}),
    ],
)
def test_overviews_writes_the_layout_that_it_declares(run, bands, dtype, options, has_mask):
    path = write_cog(run, bands, dtype, has_mask, **options)
    assert ("MASK_INTERLEAVED_WITH_IMAGERY" in check_layout(path)) == has_mask
    with tifffile.TiffFile(path) as file:
        assert [page.imagewidth for page in file.pages if not page.is_mask] == [700, 350, 175]
        assert sum(page.is_mask for page in file.pages) == 3 * has_mask


def test_a_raster_of_one_block_has_the_layout_too(run):
    save("in.tif", noise((3, 5)), **UTM)
    run("overviews in.tif cog.tif")
    assert check_layout("cog.tif") == DECLARED


@pytest.mark.parametrize("has_mask", [False, True])
def test_the_check_accepts_what_gdal_writes(tmp_path, has_mask):
    plain = save(tmp_path / "in.tif", noise(SHAPE), mask=noise(SHAPE) > 30 if has_mask else None)
    rasterio.shutil.copy(plain, tmp_path / "cog.tif", driver="COG", blocksize=256)
    assert ("MASK_INTERLEAVED_WITH_IMAGERY" in check_layout(tmp_path / "cog.tif")) == has_mask


@pytest.mark.parametrize("page", [0, -1])
@pytest.mark.parametrize("part", ["leader", "trailer"])
def test_the_check_finds_a_zeroed_leader_or_trailer(run, part, page):
    path = write_cog(run, has_mask=True)
    with tifffile.TiffFile(path) as file:
        offset, size = blocks_of(file.pages[page])[0]
    with path.open("r+b") as file:
        file.seek(offset - 4 if part == "leader" else offset + size)
        file.write(bytes(4))
    with pytest.raises(AssertionError, match=part):
        check_layout(path)


def test_the_check_finds_blocks_out_of_order(run):
    path = write_cog(run)
    with tifffile.TiffFile(path, mode="r+") as file:
        for name in ("TileOffsets", "TileByteCounts"):
            tag = file.pages[0].tags[name]
            tag.overwrite(tuple(np.roll(tag.value, 1).tolist()))
    with pytest.raises(AssertionError, match="does not follow the one before"):
        check_layout(path)
