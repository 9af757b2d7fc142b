"""Find the sidecar files that GDAL reads with a raster, so that stale ones can be removed."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import numpy as np

from ... import extras
from ...labels.description import Description
from ...reporting import FileError
from ...storage.disk import LocalFile
from ...storage.files import File
from ...storage.location import Location
from ...storage.publishing import Outputs
from ...storage.renames import link_chain

# These endings follow the raster's full name, so such a sidecar belongs to no other file.
_AFTER_NAME = (".aux.xml", ".aux", ".ovr", ".ovr.aux.xml", ".msk", ".msk.aux.xml", ".msk.ovr")
# These endings replace the extension, so such a sidecar may belong to another raster.
_AFTER_STEM = (".aux", ".rrd", ".tab", ".rpb", "_rpc.txt", ".imd")
_RASTER_ENDINGS = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".img", ".ntf")


def stage_raster(location: Location, outputs: Outputs) -> Path:
    return outputs.stage(location.name, stale=partial(_stale, location))


def _stale(location: Location) -> list[File]:
    """Return the sidecars to remove when the raster at `location` is written.

    In a bucket, those named after its stem are kept if another raster has the same stem.
    """
    if (file := location.file).path:
        return [LocalFile(str(path)) for path in _sidecars(Path(location.name))]
    name = Path(file.file_name)
    found = _in_either_case(name, name.name, _AFTER_NAME)
    if file.exists():
        others = {*_in_either_case(name, name.stem, _RASTER_ENDINGS)} - {name}
        if not file.existing([file.sibling(other.name) for other in others]):
            found += _in_either_case(name, name.stem, (*_AFTER_STEM, *_world_endings(name), ".wld"))
    return [file.sibling(sidecar.name) for sidecar in found]


def _sidecars(path: Path) -> list[Path]:
    """Return the local sidecars to remove when `path` is written, following its symlinks too."""
    found = []
    for name in link_chain(path):
        found += _in_either_case(name, name.name, _AFTER_NAME)
        if name.is_file():
            found += _not_shared(name, _describing(name))
    return found


def stage_map(location: Location, outputs: Outputs, array: Description) -> Path:
    """Stage a GeoTIFF or PNG, making sure that no other raster's sidecar will georeference it.

    GDAL prefers a world file to all else for a PNG, and an RPC file to a GeoTIFF's own RPCs.
    """
    staged, path = stage_raster(location, outputs), Path(location.name)
    if not location.file.path:
        return staged
    from affine import Affine, dumpsw

    from .writing import north_up

    place, is_png = north_up(array).georeferencing, location.suffix == ".png"
    endings = [] if place.transform and not is_png else [*_world_endings(path), ".wld"]
    if not is_png and (place.rpcs or not (place.transform or place.gcps)):
        endings += [".tab", ".rpb", "_rpc.txt"]
    removed = _sidecars(path)
    for file in _in_either_case(path, path.stem, endings):
        if not file.is_file() or file in removed or _repeats(file, place.transform or ()):
            continue
        if not (place.transform and file.suffix.lower() == ".wld"):
            raise FileError(
                f"{file} belongs to another raster, and GDAL would locate {location.name} by it; "
                "give the output another name"
            )
        # Write a .pgw world file, which GDAL prefers to the .wld. It is published with the PNG.
        staged.with_suffix(".pgw").write_text(dumpsw(Affine(*place.transform)))
        break
    return staged


def _in_either_case(path: Path, start: str, endings: Iterable[str]) -> list[Path]:
    return [path.with_name(start + e) for ending in endings for e in (ending, ending.upper())]


def _world_endings(path: Path) -> tuple[str, str]:
    kind = path.suffix.lower()
    return f"{kind[:2]}{kind[-1:]}w", f"{kind}w"


def _describing(path: Path) -> set[Path]:
    """Return the sidecars named after the raster's stem that GDAL reads or that match it."""
    extras.require("rasterio", "replacing a raster")
    from . import gdal  # Import late, since writing a new NetCDF file needs no GDAL.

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
        return np.allclose(loadsw(world_file.read_text())[:6], tuple(transform)[:6], rtol=1e-9)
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
