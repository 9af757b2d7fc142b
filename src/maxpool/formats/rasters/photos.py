"""Give a note when a viewer would show a photo turned or animated, unlike its stored pixels.

This searches the bytes, because Pillow cannot open many TIFFs, prints warnings about large
pictures, and decodes a whole PNG to look for its EXIF data.
"""

from __future__ import annotations

import os
import re

from ...reporting import Note
from ...storage.location import Location, open_file

_SEARCHED_BYTES = 1 << 17  # at each end, where these formats keep their metadata
# This matches an EXIF orientation other than upright, in either byte order. GDAL reports the
# orientation only for JPEG.
_TURNED = re.compile(
    rb"\x01\x12\0\x03\0\0\0\x01\0[\x02-\x08]|\x12\x01\x03\0\x01\0\0\0[\x02-\x08]\0"
)
_ANIMATED = re.compile(rb"!\xff\x0bNETSCAPE2\.0|\0\0\0\x08acTL")
_DRIVERS = ("JPEG", "PNG", "WEBP", "GTiff", "GIF", "BIGGIF")


def note_what_a_viewer_would_show(location: Location, driver: str, note: Note) -> None:
    if driver not in _DRIVERS:
        return
    name = location.name
    with open_file(location.path) as file:
        head = file.read(_SEARCHED_BYTES)
        file.seek(max(file.seek(0, os.SEEK_END) - _SEARCHED_BYTES, 0))
        ends = head + file.read()
    if _TURNED.search(ends):
        note(f"the EXIF orientation of {name} says that it is turned; it is read as stored")
    if _ANIMATED.search(head):
        note(f"{name} is animated, and only its first frame is read")
