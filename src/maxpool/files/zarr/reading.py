"""Read one array of a Zarr store, a box at a time."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import zarr

from ... import extras
from ..reporting import FileError, failing_to
from ..source import Box, Source
from . import conventions
from .recent import RecentChunks

METADATA_FILES = ("zarr.json", ".zarray", ".zgroup")


class ZarrSource(Source):
    def __init__(self, path: str, variable: str | None) -> None:
        check_is_folder_name(path)
        self._root = os.path.abspath(path)  # a worker has another working directory
        with _reading(path):
            node = _open(self._root)
            self.variable = _chosen_variable(node, path, variable)
            self._array = array = node if self.variable is None else node[self.variable]
            self.attrs = {k: v for k, v in array.attrs.items() if k not in conventions.STRUCTURAL}
            self.dims = conventions.dimensions(array)
        stored = np.dtype(array.dtype)
        super().__init__(path, tuple(array.shape), stored)
        self.zarr_format = conventions.format_of(array)
        self.files = (self._root,)
        self.chunks = tuple(map(min, array.chunks, self.shape))
        self.nodata = conventions.declared_nodata(array, self.in_dataset)
        scale = conventions.number(self.attrs.get("scale_factor"))
        self.scales = (1.0 if scale is None else scale,)
        self.offsets = (conventions.number(self.attrs.get("add_offset")) or 0.0,)
        if stored.kind == "i" and self.attrs.get("_Unsigned") == "true":  # NetCDF 3 had no others
            del self.attrs["_Unsigned"]
            self.dtype = np.dtype(f"u{stored.itemsize}")
            self.nodata = self.nodata and self.nodata % (1 << 8 * stored.itemsize)

    @property
    def in_dataset(self) -> bool:
        """Whether the array is a variable of a group that xarray can open."""
        return self.variable is not None and self.dims is not None

    @cached_property
    def _recent(self) -> RecentChunks:
        """Made at the first read, so that an unread source can be sent to a worker."""
        return RecentChunks(self._array)

    def read(self, box: Box) -> np.ndarray:
        with _reading(self.name):
            return self._recent.read(box).astype(self.dtype, copy=False)

    def labelled(self) -> tuple[Any, dict[str, Any]]:
        """For a dataset's variable: an unread DataArray of it, and the dataset's attributes."""
        xr = extras.require("xarray", f"reading the coordinates of {self.name}")
        parent, _, name = str(self.variable).rpartition("/")
        with _reading(self.name):
            folder = os.path.join(self._root, parent)
            unnamed = [n for n, a in _open(folder).arrays() if conventions.dimensions(a) is None]
            # Times stay numbers in their own units, which interpolate in any calendar.
            dataset = xr.open_zarr(
                folder,
                consolidated=False,
                drop_variables=unnamed,
                mask_and_scale={name: False},
                decode_times=False,
                decode_timedelta=False,
            )
        x = dataset[name]
        x.attrs = dict(self.attrs)
        mapping = self.attrs.get("grid_mapping")
        if isinstance(mapping, str) and mapping in dataset.variables and mapping not in x.coords:
            x = x.assign_coords({mapping: ((), 0, dataset[mapping].attrs)})
        return x, dict(dataset.attrs)

    @cached_property
    def georeferencing(self) -> Any:  # type: ignore[override]
        if not self.in_dataset:
            return None
        extras.require("rasterio", f"placing {self.name} on the map")
        x, _ = self.labelled()
        from .maps import georeferencing_of

        return georeferencing_of(x)


def check_is_folder_name(path: str) -> None:
    if "://" in path:
        raise FileError(
            f"{path} is a URL, and a Zarr store must be a folder; "
            "mount it, or open it with xarray and call maxpool.max_pool"
        )


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """Zarr and its codecs report a damaged store with errors of every type."""
    with failing_to("read", name):
        try:
            yield
        except (OSError, MemoryError):
            raise
        except Exception as error:
            raise OSError(
                f"it is damaged, or not Zarr ({type(error).__name__}: {error})"
            ) from error


def _open(root: str) -> Any:
    os.stat(root)
    found = [name for name in METADATA_FILES if os.path.exists(os.path.join(root, name))]
    if not found:
        raise OSError(f"a Zarr store is a folder that holds one of {', '.join(METADATA_FILES)}")
    if found == ["zarr.json"] and conventions.NEWEST_FORMAT < 3:
        raise OSError(
            f"it has Zarr format 3, which zarr {zarr.__version__} cannot read; "
            "install zarr 3, which needs Python 3.11 or later"
        )
    return zarr.open(root, mode="r")


def _chosen_variable(node: Any, path: str, variable: str | None) -> str | None:
    if isinstance(node, zarr.Array):
        if variable is not None:
            raise FileError(f"{path} is a single array, not a group; leave --variable out")
        return None
    if variable is not None and isinstance(node.get(variable), zarr.Array):
        return variable.strip("/")
    names = conventions.data_variables(node)
    if variable is None and len(names) == 1:
        return names[0]
    if not names:
        raise FileError(f"{path} holds no data array")
    problem = "holds several arrays" if variable is None else f"has no array {variable!r}"
    raise FileError(f"{path} {problem}; choose with --variable from {', '.join(names)}")
