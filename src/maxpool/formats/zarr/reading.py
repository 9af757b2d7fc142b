"""Read one array of a Zarr store."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ...labels import grid_mapping
from ...labels.attributes import text
from ...reporting import FileError
from ...sources.source import Source
from ...storage.files import ASIDE, UNFINISHED, ZARR_NODE_FILES, File
from ...storage.location import Location
from ...storage.scope import note_inputs
from .. import ome
from ..containers.source import variable_source
from ..containers.variables import Container, Variable, chosen, reading
from ..interface import Opening
from . import metadata, omezarr
from .chunks import ArrayReader
from .store import Store

_USUAL_COORDINATES = ("lat", "lon", "latitude", "longitude", grid_mapping.USUAL_NAME)


def open_zarr(opening: Opening) -> Source:
    location, variable = opening.location, opening.options.variable
    name = location.name
    with reading(name, "it is damaged, or Zarr of a kind that is not read"):
        node = _open(location.file)
        is_bare = isinstance(node, zarr.Array)
        container = (
            Container({"": _variable(location, node, False)}, {})
            if is_bare
            else _container(location, node, variable)
        )
    # Record each array's folder as an input of the job, so that no output overwrites it. Recording
    # the store is not enough, since a folder may be a symbolic link to somewhere outside the store.
    note_inputs(map(location.file.child, container.variables))
    if is_bare and variable not in (None, Path(location.file.file_name).stem):
        raise FileError(f"{name} is a single array, not a group; leave `variable` out")
    if images := omezarr.images(container):
        source = omezarr.image_source(opening, container, images)
    else:
        paths = [*container.variables]
        path = "" if is_bare else chosen(name, variable, container.data_paths(), paths)
        source = variable_source(opening, container, path)
    encoding = {**source.description.encoding, "zarr_format": node.metadata.zarr_format}
    return source._replace(description=source.description._replace(encoding=encoding))


def _container(location: Location, root: Any, variable: str | None) -> Container:
    nodes = dict(_members("", root))
    if len(nodes) == 1:
        nodes = _named_members(root, variable)
    if len(nodes) == 1 and variable is None and location.file.folders() is None:
        raise OSError(
            "it is a group without consolidated metadata, and the server lists no arrays; "
            "name one with `variable`, or run zarr.consolidate_metadata on the store"
        )
    groups = {at: dict(node.attrs) for at, node in nodes.items() if isinstance(node, zarr.Group)}
    # The last argument of `_variable` is False for the arrays of an OME-Zarr image. Their fill
    # value is usually 0, which is a valid intensity and must not be read as nodata.
    variables = {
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


def _named_members(root: Any, variable: str | None) -> dict[str, Any]:
    """Return the Zarr nodes of `variable`, its parent groups and its coordinates, keyed by path.

    They are looked up by their likely names, for stores on servers that cannot list folders.
    """
    nodes, tried = {"": root}, {""}
    wanted = [(variable or "").strip("/"), *ome.levels(dict(root.attrs))]
    while wanted:
        if (path := posixpath.normpath(f"/{wanted.pop()}").lstrip("/")) in tried:
            continue
        tried.add(path)
        if (node := root.get(path)) is None:
            continue
        nodes[path], group, attrs = node, posixpath.dirname(path), dict(node.attrs)
        wanted += [group, *(f"{path}/{level}" for level in ome.levels(attrs))]
        if isinstance(node, zarr.Array):
            names = [*metadata.dimensions(node), *grid_mapping.names(attrs), *_USUAL_COORDINATES]
            for owner in (attrs, (root[group] if group else root).attrs):
                names += text(owner, "coordinates").split()
            parts = group.split("/")
            wanted += [
                "/".join([*parts[:n], name]) for n in range(len(parts) + 1) for name in names
            ]
    return nodes


def _variable(location: Location, array: Any, in_group: bool) -> Variable:
    dims = metadata.dimensions(array)
    attrs = metadata.attributes(array, in_dataset=in_group and bool(dims))
    read = ArrayReader(array, location.file.child(array.path))
    return Variable(tuple(array.shape), np.dtype(array.dtype), read, dims, attrs, array.chunks)


def _open(folder: File) -> Any:
    """Open a Zarr store for reading.

    Zarr version 3 is tried before version 2, since detecting it takes only one request to a server.
    """
    for zarr_format, names in ((3, ZARR_NODE_FILES[:1]), (2, ZARR_NODE_FILES[1:])):
        if folder.existing([folder.child(name) for name in names]):
            return zarr.open(Store(folder), mode="r", zarr_format=zarr_format)  # type: ignore[arg-type]
    if folder.has_latency and folder.child(UNFINISHED).exists():
        raise OSError(
            "a run is still writing it, or has failed; if that run was replacing an older store, "
            f"the complete new one lies under {folder.name}{ASIDE}/"
        )
    try:
        folder.child(ZARR_NODE_FILES[0]).size()
    except OSError as error:
        cause = error.strerror or error
    files = ", ".join(ZARR_NODE_FILES)
    raise OSError(f"{cause}; a Zarr store is a folder that holds one of {files}")
