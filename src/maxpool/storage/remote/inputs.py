"""From a URL to something that the readers of local files can read."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from ...reporting import Note, failing_to
from ...urls import Url
from ..location import Location, unpacked_name
from . import sites, stores
from .sites import Site
from .stores import Version

# What GDAL looks for beside a raster. The first are asked for together, the others if it does.
_AFTER_NAME = (".aux.xml", ".msk", ".MSK", ".aux")
_AFTER_STEM = (".aux", ".RPB", ".rpb", "_RPC.TXT", "_rpc.txt")
_OTHER_ENDINGS = (".wld", ".tab", ".hdr", ".prj")


def reached(
    location: Location, cleanup: ExitStack, note: Note, versions: Mapping[Url, Version] | None
) -> tuple[Location, Site]:
    """With a path for `open_file`, which lasts until `cleanup`."""
    assert location.url
    stores.check_process()
    site = Site(location.url, versions)
    cleanup.callback(site.close)
    location = location._replace(path=site.path, kind="object")
    found = None if location.suffix == ".zarr" else site.find(site.url)
    if found and found.is_copied and found.size and not sites.is_folder(site.path):
        note(f"the server of {location.name} sends no parts, so all of it is copied to this disk")
    return location, site


def copied(
    location: Location, cleanup: ExitStack, note: Note, sisters: Iterable[str] = ()
) -> Location:
    """A local copy until `cleanup`, for a library that cannot read by ranges.

    Those of the files named `sisters` that exist beside it are copied too.
    """
    site = sites.site_of(location.path)
    with failing_to("read", location.name):
        found = site.object(site.url)
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="maxpool-")))
        found.save(copy := folder / Path(location.path).name)
    copy_sisters(location, folder, sisters)
    if not found.is_copied:
        note(f"{location.name} is not read in parts, so all of it is copied to this disk")
    return location._replace(path=str(copy), kind="local", archive=location.name)


def takes_many_requests(location: Location) -> bool:
    """Whether a copy would. A smaller file is copied sooner than its scattered headers are read."""
    site = sites.site_of(location.path)
    return site.object(site.url).size > sites.REQUEST_BYTES


def copy_sisters(location: Location, folder: Path, names: Iterable[str]) -> None:
    names = [name for name in {Path(name).name for name in names} if not (folder / name).exists()]
    with failing_to("read", location.name):
        for name, found in zip(names, beside(location, names), strict=True):
            if found:
                found.save(folder / name)


def beside(location: Location, names: Iterable[str]) -> list[sites.Object | None]:
    """The objects of these names in the same folder, asked for together."""
    site = sites.site_of(location.path)
    return stores.together(site.find, [site.url.joined(f"../{name}") for name in names])


def sidecar_names(location: Location, *, every: bool = False) -> list[str]:
    name = Path(unpacked_name(location.file_name))
    names = [f"{name}{end}" for end in _AFTER_NAME] + [name.stem + end for end in _AFTER_STEM]
    endings = (f"{name.suffix[:2]}{name.suffix[-1:]}w", f"{name.suffix}w", *_OTHER_ENDINGS)
    others = [name.stem + ending for ending in endings]
    return [*names, *others, f"{name}.hdr"] if every else names
