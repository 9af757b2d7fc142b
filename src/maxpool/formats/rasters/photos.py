"""Give a note when a viewer would show a photo turned or animated, unlike its stored pixels."""

from __future__ import annotations

from contextlib import suppress

from ... import extras
from ...reporting import Note, warning_filter
from ...storage.location import Location

# These are GDAL's drivers, and Pillow's names for them.
_KINDS = {"JPEG": "Jpeg", "PNG": "Png", "WEBP": "WebP", "GTiff": "Tiff", "GIF": "Gif"}
_ORIENTATION = 274


def note_what_a_viewer_would_show(location: Location, driver: str, note: Note) -> None:
    if not (kind := _KINDS.get(driver.removeprefix("BIG"))):
        return
    name, is_turned, is_animated = location.name, False, False
    plugin = extras.require(f"PIL.{kind}ImagePlugin", f"reading {name}")
    # A file that Pillow cannot parse, such as a TIFF of many bands, is not a photo.
    quietly = warning_filter("ignore", UserWarning, module="PIL")
    with suppress(Exception), quietly, location.file.open() as file:
        picture = getattr(plugin, f"{kind}ImageFile")(file)  # `Image.open` refuses large ones
        exif = plugin.Image.Image.getexif(picture)  # PNG's own method decodes all the pixels
        is_turned = exif.get(_ORIENTATION) in range(2, 9)
        is_animated = kind not in ("Tiff", "Jpeg") and picture.is_animated
    if is_turned:
        note(f"the EXIF orientation of {name} says that it is turned; it is read as stored")
    if is_animated:
        note(f"{name} is animated, and only its first frame is read")
