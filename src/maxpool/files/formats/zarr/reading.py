"""Read one array of a Zarr store."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ....conventions import ome
from ...location import Location
from ...reporting import FileError
from ...source import Opening, Source, Storage
from ..containers.source import variable_source
from ..containers.variables import Container, Variable, chosen, reading
from ..signatures import ZARR_METADATA_FILES
from . import metadata, omezarr
from .chunks import ArrayReader, fetch_local


def open_zarr(opening: Opening) -> Source:
    location, variable = opening.location, opening.variable
    check_is_folder(location)
    name = location.name
    with reading(name, "it is damaged, or Zarr of a kind that is not read"):
        node = _open(location)
        is_bare = isinstance(node, zarr.Array)
        container = (
            Container({"": _variable(location, node, False)}, {})
            if is_bare
            else _container(location, node)
        )
    if is_bare and variable not in (None, Path(location.path).stem):
        raise FileError(f"{name} is a single array, not a group; leave --variable out")
    if images := omezarr.images(container):
        source = omezarr.image_source(opening, container, images)
    else:
        paths = [*container.variables]
        path = "" if is_bare else chosen(name, variable, container.data_paths(), paths)
        source = variable_source(opening, container, path)
    return source._replace(storage=Storage(zarr_format=metadata.format_of(node)))


def _container(location: Location, root: Any) -> Container:
    variables: dict[str, Variable] = {}
    groups, unseen = {}, [("", root)]
    while unseen:
        prefix, group = unseen.pop()
        groups[prefix.rstrip("/")] = dict(group.attrs)
        is_dataset = not ome.levels(groups[prefix.rstrip("/")])  # else 0 is the usual fill value
        variables |= {
            prefix + name: _variable(location, found, is_dataset) for name, found in group.arrays()
        }
        unseen += [(f"{prefix}{name}/", inner) for name, inner in group.groups()]
    return Container(variables, groups)


def _variable(location: Location, array: Any, in_group: bool) -> Variable:
    dims = metadata.dimensions(array)
    attrs = metadata.attributes(array, in_dataset=in_group and bool(dims))
    shape, dtype = tuple(array.shape), np.dtype(array.dtype)
    fetch = partial(fetch_local, f"{location.path}/{array.path}")
    read = ArrayReader(array, metadata.format_of(array), fetch)
    return Variable(shape, dtype, read, dims, attrs, tuple(array.chunks))


def check_is_folder(location: Location) -> None:
    if location.kind == "remote":
        raise FileError(
            f"{location.name} is a URL, and a Zarr store must be a folder; "
            "mount it, or open it with xarray and call maxpool.max_pool"
        )


def _open(location: Location) -> Any:
    os.stat(location.path)
    found = list(filter(location.holds, ZARR_METADATA_FILES))
    if not found:
        raise OSError(
            f"a Zarr store is a folder that holds one of {', '.join(ZARR_METADATA_FILES)}"
        )
    if found == ["zarr.json"] and metadata.NEWEST_FORMAT < 3:
        raise OSError(
            f"it has Zarr format 3, which zarr {zarr.__version__} cannot read; "
            "install zarr 3, which needs Python 3.11 or later"
        )
    return zarr.open(location.path, mode="r")
