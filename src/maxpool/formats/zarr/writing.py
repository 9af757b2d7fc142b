"""Write a result as a Zarr store: a group for xarray if it has coordinates, else a bare array."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import zarr
from zarr.codecs import BloscCodec
from zarr.storage import LocalStore, StorePath

from ...boxes import Box
from ...labels import operations
from ...labels.attributes import Attributes
from ...labels.description import Description
from ...reporting import Note, warning_filter
from ...sources.samples import fill_value
from ...storage.location import Location
from ...storage.publishing import Outputs, StoreDraft
from .. import cf, ome
from ..interface import Write
from . import metadata
from .conventions import declared
from .store import Store

NEWEST_FORMAT = 3
_CONFIG: Any = {"write_empty_chunks": True}
# A name becomes a folder. It must not lead out of the store, or stand for the store's metadata.
_ARRAY_NAME = re.compile(r"(?![. ]+$|\.z|\.maxpool|zarr\.json$|[A-Za-z]:)[^/\\\0]+", re.IGNORECASE)
_COORDINATE_CHUNK_SIDE = 2048


def stage_store(location: Location, outputs: Outputs, _: Description) -> StoreDraft:
    return outputs.stage_store(location.name)


@contextmanager
def zarr_writer(
    draft: StoreDraft, array: Description, chunks: Sequence[int], note: Note
) -> Iterator[Write]:
    """Create a Zarr store, and yield a function that writes one whole chunk at a time.

    Any thread or worker may call the function, even twice for the same chunk.
    """
    is_image = "microscopy" in array.encoding and ome.zarr_order(array) == array.dims
    array = array if is_image else ome.with_spacing_as_coordinates(array)
    zarr_format, encoded = array.encoding.get("zarr_format", NEWEST_FORMAT), as_cf(array)
    is_raster = array.map_dims and "zarr_format" not in array.encoding
    if array.has_names and (array.name or is_raster):
        if is_image:
            image = ome.to_multiscales(array.dims, {encoded.name: ome.image_of(array)}, zarr_format)
            encoded = encoded._replace(global_attrs={**encoded.global_attrs, **image})
        stored = new_dataset(draft, "", encoded, chunks, zarr_format)
    else:  # a bare array has no group to hold the global attributes
        attrs = {**encoded.global_attrs, **encoded.attrs}
        bare = encoded._replace(attrs=attrs, dims=encoded.dims if array.has_names else ())
        stored = new_result(draft, "", bare, chunks, zarr_format)
    yield partial(_store, stored)


def arranged(array: Description) -> Description:
    """Put a microscope image's axes in the order that OME-Zarr needs."""
    may_move = "microscopy" in array.encoding and not array.encoding.get("has_offsets")
    dims = ome.zarr_order(array) if may_move else None
    return operations.transposed(array, dims) if dims else array


def _store(array: Any, box: Box, values: np.ndarray) -> None:
    array[box] = np.asarray(values)


def as_cf(array: Description) -> Description:
    """Encode an array's metadata by the CF conventions, for writing to a Zarr store.

    If the input file was Zarr too, its metadata is kept as xarray would keep it. For any other
    input format, the x and y axes and a CF grid mapping are stated explicitly.
    """
    array = cf.encoded(array, states_map="zarr_format" not in array.encoding)
    attrs, global_attrs = (
        declared(given) if "zarr_conventions" in given else given
        for given in (array.attrs, array.global_attrs)
    )
    return array._replace(attrs=attrs, global_attrs=global_attrs)


def new_dataset(
    draft: StoreDraft, folder: str, array: Description, chunks: Sequence[int], zarr_format: int
) -> Any:
    """Create a Zarr group that xarray can open, and write the coordinates of `array` into it.

    The group lies in `folder` of `draft`, the store that is being written. Return the Zarr array of
    the data variable, which the caller has yet to fill.
    """
    for name in (array.name, *array.coords):
        if not _ARRAY_NAME.fullmatch(name):
            raise ValueError(
                f"an array in a Zarr store cannot be named {name!r}, as one of the input is; "
                "write a .tif or .npy file"
            )
    path = draft.path / folder
    new_group(path, array.global_attrs, zarr_format)
    for name, coordinate in array.coords.items():
        values = coordinate.values
        values = np.array(values.tolist(), str) if values.dtype.kind in "OT" else values
        sides = [max(min(size, _COORDINATE_CHUNK_SIDE), 1) for size in values.shape]
        described = Description(coordinate.dims, values.shape, values.dtype, attrs=coordinate.attrs)
        _new_array(LocalStore(path / name), described, sides, zarr_format)[...] = values
    stored = new_result(draft, posixpath.join(folder, array.name), array, chunks, zarr_format)
    consolidate(path)
    return stored


def new_group(path: Path, attrs: Attributes, zarr_format: int) -> None:
    group = zarr.open_group(LocalStore(path), mode="a", zarr_format=cast(Any, zarr_format))
    # Use `put`, since `update` writes the file once for each key.
    group.attrs.put({**group.attrs, **_as_json(attrs)})


def consolidate(path: Path) -> None:
    # Zarr 3 warns that consolidated metadata, which xarray looks for, is not yet standard.
    with warning_filter("ignore", UserWarning, "Consolidated metadata is currently not part"):
        zarr.consolidate_metadata(LocalStore(path))


def new_result(
    draft: StoreDraft, folder: str, array: Description, chunks: Sequence[int], zarr_format: int
) -> Any:
    stored = _new_array(LocalStore(draft.path / folder), array, chunks, zarr_format)
    if not draft.begin:
        return stored
    # For an output in a cloud bucket, each chunk is uploaded as it is written. The metadata stays
    # in the local folder, and is uploaded when the job ends.
    bucket = StorePath(Store(*draft.begin()), folder)
    return zarr.Array(zarr.AsyncArray(stored.metadata, bucket, _CONFIG))


def _as_json(attrs: Attributes) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)

    return json.loads(json.dumps(dict(attrs), default=plain))


def _new_array(store: Any, described: Description, chunks: Sequence[int], zarr_format: int) -> Any:
    """Create a Zarr array. Format 3 gets Blosc's LZ4, which compresses as fast as pooling runs."""
    dims, shape, dtype = described[:3]
    attrs, nodata = _as_json(described.attrs), described.nodata
    fill = fill_value(dtype, nodata) if dtype.kind in "biufc" else None
    if nodata is not None and nodata == nodata:
        attrs["_FillValue"] = metadata.encoded_nodata(nodata, dtype, zarr_format)
    layout: dict[str, Any] = {"shape": tuple(shape), "chunks": tuple(chunks), "dtype": dtype}
    if zarr_format == 3:
        # Fixed-width strings are not standard in format 3.
        layout["dtype"] = str if dtype.kind in "SU" else dtype
        layout["compressors"] = BloscCodec(cname="lz4", shuffle="shuffle")
        layout["dimension_names"] = dims or None
    elif dims or not shape:
        attrs[metadata.DIMENSIONS] = list(dims)
        if nodata is None and dtype.kind in "biu":
            fill = None  # In format 2, xarray would treat any fill value as missing.
    layout |= {"fill_value": fill, "attributes": attrs, "zarr_format": zarr_format}
    return zarr.create_array(store, **layout, config=_CONFIG)
