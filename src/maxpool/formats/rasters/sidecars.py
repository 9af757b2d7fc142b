"""The files beside a raster that GDAL would take as describing it."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from ... import extras
from ...labels.description import Description
from ...reporting import Note
from ...storage.disk import LocalFile, link_chain
from ...storage.location import Location
from ...storage.publishing import Outputs

# These follow a whole name, so they can describe no other file.
_AFTER_NAME = (".aux.xml", ".aux", ".ovr", ".ovr.aux.xml", ".msk", ".msk.aux.xml", ".msk.ovr")
# These replace the extension, as world files do, so they may belong to another raster.
_AFTER_STEM = (".aux", ".rrd", ".tab", ".rpb", "_rpc.txt", ".imd")


def stage_raster(location: Location, outputs: Outputs) -> Path:
    """A bucket is not searched for sidecars that another raster might share."""
    file = location.file
    stale = [file.sibling(file.file_name + ending) for ending in _AFTER_NAME]
    if file.path:
        stale = [LocalFile(str(path)) for path in _sidecars(Path(location.name))]
    return outputs.stage(location.name, stale=stale)


def _sidecars(path: Path) -> list[Path]:
    """Return the files to remove when `path` is written, also beside the names that it links to."""
    found = []
    for name in link_chain(path):
        found += _in_either_case(name, name.name, _AFTER_NAME)
        if name.is_file():
            found += _not_shared(name, _describing(name))
    return found


def note_world_file(location: Location, array: Description, note: Note) -> None:
    """GDAL places a new raster that has no place of its own by any world file of its stem."""
    if array.is_georeferenced or not location.file.path:
        return
    path = location.name
    for file in _in_either_case(Path(path), Path(path).stem, (*_world_endings(Path(path)), ".wld")):
        if file.is_file():
            note(f"{file} may belong to another raster, so it stays; GDAL will place {path} by it")
            return


def _in_either_case(path: Path, start: str, endings: Iterable[str]) -> list[Path]:
    return [path.with_name(start + e) for ending in endings for e in (ending, ending.upper())]


def _world_endings(path: Path) -> tuple[str, str]:
    kind = path.suffix.lower()
    return f"{kind[:2]}{kind[-1:]}w", f"{kind}w"


def _describing(path: Path) -> set[Path]:
    """Return the files of a raster's stem that GDAL reads, and world files that agree with it."""
    extras.require("rasterio", "replacing a raster")
    from . import gdal  # only now, since a new NetCDF file needs no GDAL

    world_endings = (*_world_endings(path), ".wld")
    names = {path.stem.lower() + ending for ending in (*_AFTER_STEM, *world_endings)}
    with suppress(OSError), ExitStack() as stack, gdal.checked():
        name = Location.parse(str(path)).utf8_path(stack)
        raster = stack.enter_context(gdal.open_raster(name))
        read = {path.with_name(Path(file).name) for file in raster.files}
        world_files = _in_either_case(path, path.stem, world_endings)
        return {file for file in read if file.name.lower() in names} | {
            file for file in world_files if _repeats(file, raster.transform)
        }
    return set()


def _repeats(world_file: Path, transform: Iterable[float]) -> bool:
    from affine import loadsw

    try:
        return np.allclose(tuple(loadsw(world_file.read_text())), tuple(transform), rtol=1e-9)
    except (OSError, ValueError):
        return False


def _not_shared(path: Path, files: set[Path]) -> set[Path]:
    """Return those of `files` that no other raster of the same stem can need."""
    for other in path.parent.iterdir() if files else ():
        is_sibling = other.stem.lower() == path.stem.lower() and other.is_file()
        if is_sibling and other not in files and other.resolve() != path.resolve():
            needed = {*_describing(other), *_in_either_case(path, path.stem, _world_endings(other))}
            files = files - needed
    return files
