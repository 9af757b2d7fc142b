"""Read one array of a Zarr store."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
import zarr

from ...location import ZARR_METADATA_FILES
from ...reporting import FileError, Note
from ...source import Source, Storage
from ..containers.source import VariableSource
from ..containers.variables import Container, Variable, chosen, reading
from . import conventions


def open_zarr(name: str, variable: str | None, note: Note) -> Source:
    check_is_folder_name(name)
    root = os.path.abspath(name)  # a worker has another working directory
    with reading(name, "it is damaged, or Zarr of a kind that is not read"):
        node = _open(root)
        is_bare = isinstance(node, zarr.Array)
        container = Container({"": _variable(node, False)}, {}) if is_bare else _container(node)
    if is_bare and variable not in (None, os.path.splitext(os.path.basename(root))[0]):
        raise FileError(f"{name} is a single array, not a group; leave --variable out")
    path = "" if is_bare else chosen(name, variable, container.data_paths(), [*container.variables])
    source = VariableSource(name, container, path, note)
    source.storage = Storage(zarr_format=conventions.format_of(node))
    return source


def _container(root: Any) -> Container:
    variables: dict[str, Variable] = {}
    groups, unseen = {}, [("", root)]
    while unseen:
        prefix, group = unseen.pop()
        groups[prefix.rstrip("/")] = dict(group.attrs)
        variables |= {prefix + name: _variable(array, True) for name, array in group.arrays()}
        unseen += [(f"{prefix}{name}/", inner) for name, inner in group.groups()]
    return Container(variables, groups)


def _variable(array: Any, in_group: bool) -> Variable:
    dims = conventions.dimensions(array)
    attrs = conventions.attributes(array, in_dataset=in_group and bool(dims))
    shape, dtype = tuple(array.shape), np.dtype(array.dtype)
    return Variable(shape, dtype, array.__getitem__, dims, attrs, tuple(array.chunks))


def check_is_folder_name(path: str) -> None:
    if "://" in path:
        raise FileError(
            f"{path} is a URL, and a Zarr store must be a folder; "
            "mount it, or open it with xarray and call maxpool.max_pool"
        )


def _open(root: str) -> Any:
    os.stat(root)
    found = [name for name in ZARR_METADATA_FILES if os.path.exists(os.path.join(root, name))]
    if not found:
        raise OSError(
            f"a Zarr store is a folder that holds one of {', '.join(ZARR_METADATA_FILES)}"
        )
    if found == ["zarr.json"] and conventions.NEWEST_FORMAT < 3:
        raise OSError(
            f"it has Zarr format 3, which zarr {zarr.__version__} cannot read; "
            "install zarr 3, which needs Python 3.11 or later"
        )
    return zarr.open(root, mode="r")
