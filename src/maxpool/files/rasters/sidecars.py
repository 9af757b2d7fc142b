"""The files beside a raster that GDAL would take as describing it."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from . import gdal

_AFTER_NAME = (".aux.xml", ".ovr", ".ovr.aux.xml", ".msk", ".msk.aux.xml", ".msk.ovr")
# These replace the extension, so they may belong to another raster of the same stem.
_AFTER_STEM = (".wld", ".aux", ".rrd", ".tab", ".rpb", "_rpc.txt", ".imd")


def sidecars(path: Path) -> list[Path]:
    """What has to go when `path` is written, whether or not it exists."""
    kind = path.suffix
    world_files = [path.with_suffix(f"{kind[:2]}{kind[-1]}w"), path.with_suffix(f"{kind}w")]
    found = [path.with_name(path.name + ending) for ending in _AFTER_NAME] + world_files
    if path.is_file():
        with suppress(OSError), gdal.reading(), gdal.open_raster(path) as old:
            names = {f"{path.stem.lower()}{ending}" for ending in _AFTER_STEM}
            found += [Path(file) for file in old.files if Path(file).name.lower() in names]
    return found
