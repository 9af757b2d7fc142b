"""Handle what a picture viewer sees and GDAL ignores: orientation, frames, greys and alpha."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise, product
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp

from ... import extras
from ...reporting import warning_filter
from ...sources.source import MOST_COLOUR_CHANNELS
from ...storage.location import Location
from . import gdal

ORIENTATION = 274  # the number of the tag, in EXIF and in TIFF
# Maps GDAL's drivers to Pillow's names for the same formats.
_KINDS = {"JPEG": "Jpeg", "PNG": "Png", "WEBP": "WebP", "GTiff": "Tiff", "GIF": "Gif"}
_PNG_HEADER_BYTES = 33  # the length of a PNG's signature and first chunk
_OPAQUE = [2**bits - 1 for bits in (1, 8, 10, 12, 14, 15, 16)]
_SAMPLES_A_SIDE, _SAMPLE_SIDE = 4, 64
# A band that GDAL tags as alpha is taken for data unless at least this fraction of its cells are
# fully transparent (0) or fully opaque (such as 255).
_LEAST_SHARE_OF_ALPHA = 0.1
# A band with more distinct values than this is unlikely to be the alpha of a translucent overlay,
# so it must pass a stricter test to count as alpha.
_MOST_OPACITIES = 16


def orientation_of(location: Location, dataset: Any) -> int | None:
    """Return a photo's EXIF orientation, or None if it is upright. An animation is refused."""
    kind = _KINDS.get(dataset.driver.removeprefix("BIG"))
    if not kind or dataset.count > MOST_COLOUR_CHANNELS:
        return None
    orientation, is_animated = None, False
    plugin = extras.require(f"PIL.{kind}ImagePlugin", f"reading {location.name}")
    # A file that Pillow cannot parse, such as a TIFF of complex numbers, is not a photo.
    quietly = warning_filter("ignore", UserWarning, module="PIL")
    with suppress(Exception), quietly, location.file.open() as file:
        # Use the plugin directly, since `Image.open` refuses large pictures.
        picture = getattr(plugin, f"{kind}ImageFile")(file)
        is_animated = kind not in ("Tiff", "Jpeg") and picture.is_animated
        # Use the base class's `getexif`, since the PNG class's version decodes all the pixels.
        exif = plugin.Image.Image.getexif(picture)
        orientation = exif.get(ORIENTATION)
    if is_animated:
        raise OSError(
            "it is an animation, and GDAL reads only its first frame; save each frame as a file, "
            "as with ImageMagick's -coalesce, and give those as inputs"
        )
    return orientation if orientation in range(2, 9) else None


def png_with_orientation(png: bytes, orientation: int | None) -> bytes:
    """Add an EXIF chunk that holds only the orientation."""
    if not orientation:
        return png
    exif = b"MM\0*" + struct.pack(">IHHHIH2xI", 8, 1, ORIENTATION, 3, 1, orientation, 0)
    chunk = struct.pack(">I", len(exif)) + b"eXIf" + exif
    chunk += struct.pack(">I", zlib.crc32(chunk[4:]))
    return png[:_PNG_HEADER_BYTES] + chunk + png[_PNG_HEADER_BYTES:]


def grey_palette(dataset: Any, palette: Sequence[tuple[int, ...]]) -> np.ndarray | None:
    """Return a (2, 256) table of each palette index's grey level and opacity, or None.

    None means that the indices themselves are read as the cell values. That is so if the palette
    has colours. It is also so for a georeferenced map whose palette runs from dark to light, since
    its class numbers already sort in the same order as its greys.
    """
    if not palette or dataset.dtypes != ("uint8",):
        return None
    entries = np.array(palette, np.uint8)[:256]
    shown = entries[entries[:, 3] > 0]
    if (shown[:, :3] != shown[:, :1]).any():
        return None
    greys = np.trim_zeros(entries[:, 0], "b").tolist()
    structure = dataset.tags(ns="IMAGE_STRUCTURE")
    is_in_order = all(darker < lighter for darker, lighter in pairwise(greys))
    # GDAL makes up a palette for a TIFF of one bit, and for one in which 0 is white.
    is_made_up = "MINISWHITE" in structure or (dataset.driver == "GTiff" and greys == [0, 255])
    if is_made_up or (is_in_order and dataset.crs):
        return None
    table = np.array([[0], [255]], np.uint8).repeat(256, 1)  # Other indices are opaque black.
    table[:, : len(entries)] = entries[:, ::3].T
    return table


def alpha_band(dataset: Any, named: Sequence[int]) -> int | None:
    """Return the number of the alpha band, or None if there is none.

    A band that the user asked for by number (in `named`) is never taken for alpha. GDAL tags the
    last of four 8-bit bands as alpha, even if it is near infrared. So a sample of the band is read,
    and it counts as data if it is hardly ever fully transparent or fully opaque.
    """
    numbers = [n for n, colour in enumerate(dataset.colorinterp, 1) if colour == ColorInterp.alpha]
    if not numbers or dataset.count == 1 or (number := numbers[-1]) in named:
        return None
    samples = []
    for box in product(*map(_sampled, dataset.shape)):
        samples.append(dataset.read(window=gdal.window(box)).reshape(dataset.count, -1))
        if samples[-1].shape[1] == _SAMPLE_SIDE**2 and (samples[-1][number - 1] == 255).all():
            return number
    pixels = np.concatenate(samples, axis=1)
    opacity = pixels[number - 1]
    # A band with many distinct values may be data and not alpha. Leave out the pixels that are 0 in
    # all bands, such as a scene's empty border, since their zeros would make data look like alpha.
    if len(np.unique(opacity)) > _MOST_OPACITIES:
        opacity = opacity[pixels.any(axis=0)]
    return number if np.isin(opacity, [0, *_OPAQUE]).mean() >= _LEAST_SHARE_OF_ALPHA else None


def _sampled(size: int) -> list[slice]:
    step = max(size // _SAMPLES_A_SIDE, _SAMPLE_SIDE)
    starts = range((step - _SAMPLE_SIDE) // 2, size, step)
    return [slice(start, min(start + _SAMPLE_SIDE, size)) for start in starts]
