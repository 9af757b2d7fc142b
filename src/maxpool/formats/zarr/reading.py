"""Read one array of a Zarr store."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ...reporting import FileError
from ...sources.source import Source
from ...storage.location import Location
from .. import ome
from ..containers.source import variable_source
from ..containers.variables import Container, Variable, chosen, reading
from ..interface import Opening
from ..signatures import ZARR_METADATA_FILES
from . import metadata, omezarr
from .chunks import ArrayReader, fetch_local


def open_zarr(opening: Opening) -> Source:
    location, variable = opening.location, opening.variable
    name = location.name
    with reading(name, "it is damaged, or Zarr of a kind that is not read"):
        node = _open(location)
        is_bare = isinstance(node, zarr.Array)
        container = (
            Container({"": _variable(location, node, False)}, {})
            if is_bare
            else _container(location, node, variable)
        )
    if is_bare and variable not in (None, Path(location.path).stem):
        raise FileError(f"{name} is a single array, not a group; leave `variable` out")
    if images := omezarr.images(container):
        source = omezarr.image_source(opening, container, images)
    else:
        paths = [*container.variables]
        path = "" if is_bare else chosen(name, variable, container.data_paths(), paths)
        source = variable_source(opening, container, path)
    encoding = {**source.description.encoding, "zarr_format": metadata.format_of(node)}
    return source._replace(description=source.description._replace(encoding=encoding))


def _container(location: Location, root: Any, variable: str | None) -> Container:
    is_listed = location.kind == "local" or _remote().is_listed(root, location)
    nodes = (
        dict(_members("", root)) if is_listed else _remote().named_members(root, location, variable)
    )
    groups = {at: dict(node.attrs) for at, node in nodes.items() if isinstance(node, zarr.Group)}
    variables = {  # in an image, 0 is the usual fill value
        at: _variable(location, node, not ome.levels(groups.get(posixpath.dirname(at), {})))
        for at, node in nodes.items()
        if at not in groups
    }
    return Container(variables, groups)


def _members(path: str, group: Any) -> Iterator[tuple[str, Any]]:
    yield path, group
    yield from ((posixpath.join(path, name), array) for name, array in sorted(group.arrays()))
    for name, inner in sorted(group.groups()):
        yield from _members(posixpath.join(path, name), inner)


def _remote() -> Any:
    return import_module(f"{__package__}.remote")


def _variable(location: Location, array: Any, in_group: bool) -> Variable:
    dims = metadata.dimensions(array)
    attrs = metadata.attributes(array, in_dataset=in_group and bool(dims))
    shape, dtype = tuple(array.shape), np.dtype(array.dtype)
    if location.kind == "local":
        fetches: list[Any] = [partial(fetch_local, f"{location.path}/{array.path}")]
    else:
        fetches = _remote().fetches(location, array.path)
    read = ArrayReader(array, metadata.format_of(array), *fetches)
    return Variable(shape, dtype, read, dims, attrs, tuple(array.chunks))


def _open(location: Location) -> Any:
    if location.kind == "object":
        found = _remote().root_files(location)
    elif location.kind == "local":
        os.stat(location.path)
        found = list(filter(location.holds, ZARR_METADATA_FILES))
    else:
        raise OSError("a Zarr store is a folder, or an http(s)://, s3://, gs:// or az:// URL")
    if not found:
        raise OSError(
            f"a Zarr store is a folder that holds one of {', '.join(ZARR_METADATA_FILES)}"
        )
    if found == ["zarr.json"] and metadata.NEWEST_FORMAT < 3:
        raise OSError(
            f"it has Zarr format 3, which zarr {zarr.__version__} cannot read; "
            "install zarr 3, which needs Python 3.11 or later"
        )
    if location.kind == "object":
        return _remote().opened(location, 3 if found == ["zarr.json"] else 2)
    return zarr.open(metadata.local_store(location.path), mode="r")
