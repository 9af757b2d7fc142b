"""Find the sidecar files that GDAL reads with a raster, so that stale ones can be removed."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import numpy as np

from ... import extras
from ...labels.description import Description
from ...reporting import FileError, failing_to
from ...storage.disk import LocalFile
from ...storage.files import File
from ...storage.location import Location
from ...storage.publishing import Outputs
from ...storage.renames import link_chain
from ..signatures import world_endings

# These endings follow the raster's full name, so such a sidecar belongs to no other file.
_AFTER_NAME = (".aux.xml", ".aux", ".ovr", ".ovr.aux.xml", ".msk", ".msk.aux.xml", ".msk.ovr")
# These endings replace the extension, so such a sidecar may belong to another raster.
_AFTER_STEM = (".aux", ".rrd", ".tab", ".rpb", "_rpc.txt", ".imd")
_RASTER_ENDINGS = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".img", ".ntf")


def stage_raster(location: Location, outputs: Outputs, _: Description) -> Path:
    """Stage a raster or a NetCDF file, whose old sidecars are removed when it is published."""
    return outputs.stage(location.name, stale=partial(_stale, location))


def _stale(location: Location) -> list[File]:
    """Return the sidecars to remove when the raster at `location` is written."""
    file, stale = location.file, []
    if not file.path:
        return _stale_in_bucket(file)
    # Readers look beside the name that they are given, so each symbolic link may have sidecars.
    for path in link_chain(Path(file.path)):
        name = LocalFile(str(path))
        stale += _beside(name, path.name, _AFTER_NAME)
        if name.exists():
            stale += _not_shared(name, _describing(name))
    return stale


def _stale_in_bucket(file: File) -> list[File]:
    """Return the sidecar files to delete when the raster `file` in cloud storage is written.

    A sidecar that another raster may need is left out: `a.wld` is kept if `a.png` is beside
    `a.tif`.
    """
    stale, stem = _beside(file, file.file_name, _AFTER_NAME), _stem(file)
    if not file.exists():
        return stale
    endings = {*_AFTER_STEM, *_world_endings(file), ".wld"}
    for other in file.existing([f for f in _beside(file, stem, _RASTER_ENDINGS) if f != file]):
        endings -= {*_AFTER_STEM, *_world_endings(other), ".wld"}
    return stale + _beside(file, stem, sorted(endings))


def stage_map(location: Location, outputs: Outputs, array: Description) -> Path:
    """Stage a GeoTIFF or PNG, making sure that no other raster's sidecar will georeference it.

    GDAL prefers a world file to all else for a PNG, and an RPC file to a GeoTIFF's own RPCs.
    """
    from affine import Affine, dumpsw

    from .writing import north_up

    staged, file = stage_raster(location, outputs, array), location.file
    place, is_png = north_up(array).georeferencing, location.suffix == ".png"
    endings = [] if place.transform and not is_png else [*_world_endings(file), ".wld"]
    if not is_png and (place.rpcs or not (place.transform or place.gcps)):
        endings += [".tab", ".rpb", "_rpc.txt"]
    with failing_to("write", location.name):
        present = file.existing(_beside(file, _stem(file), endings))
        removed = _stale(location) if present else []
    for sidecar in present:
        if sidecar in removed or _repeats(sidecar, place.transform or ()):
            continue
        if not (place.transform and sidecar.file_name.lower().endswith(".wld")):
            raise FileError(
                f"{sidecar.file_name} belongs to another raster, and GDAL would locate "
                f"{location.name} by it; give the output another name"
            )
        # Another raster's .wld world file would misplace this PNG, so write a .pgw, which GDAL
        # prefers. It is moved into place together with the PNG.
        staged.with_suffix(".pgw").write_text(dumpsw(Affine(*place.transform)))
        break
    return staged


def _stem(file: File) -> str:
    return Path(file.file_name).stem


def _beside(file: File, start: str, endings: Iterable[str]) -> list[File]:
    """Return the siblings of `file` named `start` plus an ending, in lower and in upper case."""
    return [file.sibling(start + e) for ending in endings for e in (ending, ending.upper())]


def _world_endings(file: File) -> tuple[str, str]:
    return world_endings(Path(file.file_name).suffix.lower())


def _describing(file: File) -> set[File]:
    """Return a local raster's sidecars that replace its extension, as `a.tfw` does for `a.tif`.

    These are the ones that GDAL reads with it, and any world file that states the raster's
    transform.
    """
    extras.require("rasterio", "replacing a raster")
    from . import gdal  # Import GDAL only here, so that writing a new NetCDF file works without it.

    of_world_files = (*_world_endings(file), ".wld")
    names = {_stem(file).lower() + ending for ending in (*_AFTER_STEM, *of_world_files)}
    with suppress(OSError), ExitStack() as stack, gdal.checked():
        raster = stack.enter_context(gdal.open_raster(Location(file.name, file).utf8_path(stack)))
        read = {file.sibling(Path(name).name) for name in raster.files}
        world_files = _beside(file, _stem(file), of_world_files)
        return {other for other in read if other.file_name.lower() in names} | {
            other for other in world_files if _repeats(other, raster.transform)
        }
    return set()


def _repeats(world_file: File, transform: Iterable[float]) -> bool:
    """Return True if the world file exists and states this same transform."""
    from affine import loadsw

    with suppress(OSError, ValueError), world_file.open() as opened:
        return np.allclose(loadsw(opened.read().decode())[:6], tuple(transform)[:6], rtol=1e-9)
    return False


def _not_shared(file: File, sidecars: set[File]) -> set[File]:
    """Return those `sidecars` of a local raster that no other raster of the same stem can need."""
    stem = _stem(file)
    for path in Path(file.name).parent.iterdir() if sidecars else ():
        other = file.sibling(path.name)
        is_namesake = path.stem.lower() == stem.lower() and other.exists()
        if is_namesake and other not in sidecars and other.resolved != file.resolved:
            sidecars = sidecars - {*_describing(other), *_beside(file, stem, _world_endings(other))}
    return sidecars
