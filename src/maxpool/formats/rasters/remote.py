"""Rasters behind URLs. With `cloud`, GDAL gets their bytes from maxpool's own requests.

Its own client takes a failed request for a missing sidecar, and misses a replaced object.
"""

from __future__ import annotations

import mmap
import re
from pathlib import Path

from ...storage.location import Location
from ...storage.remote import inputs, sites
from ..interface import Opening
from . import plugin

_SISTER = re.compile(rb'\b(FileName|MetadataFile)="([^"\0]+)"')  # in OME-XML


def served(location: Location) -> str:
    """A path under which GDAL finds it."""
    sites.open_file(location.path)  # to say why, if it is not there
    inputs.beside(location, inputs.sidecar_names(location))
    return plugin.served(location.path)


def with_sisters(opening: Opening, description: str) -> Location | None:
    """A copy of an OME-TIFF and the other files that it names, which tifffile opens by path."""
    location, named = opening.location, _SISTER.findall(description.encode(errors="replace"))
    names = {Path(name.decode()).name for _, name in named} - {location.file_name}
    if not any(inputs.beside(location, names)):
        return None
    copy = inputs.copied(location, opening.cleanup, opening.note, names)
    for key, name in named:
        if key == b"MetadataFile":
            with open(Path(copy.path).with_name(Path(name.decode()).name), "rb") as file:
                content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            more = [name.decode() for _, name in _SISTER.findall(content)]
            inputs.copy_sisters(location, Path(copy.path).parent, more)
    return copy
