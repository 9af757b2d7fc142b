"""Write a result as a Zarr store: a group for xarray if it has coordinates, else a bare array."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ...labels.attributes import Attributes
from ...reporting import Note, warning_filter
from ...sources.samples import fill_value
from ...sources.source import Result, Write
from ...storage.location import Location
from ...storage.publishing import Outputs, StoreDraft
from .. import ome
from ..cf import FileOrder, pooled_cf, with_stated_map
from ..metadata import CFMetadata
from ..signatures import ZARR_METADATA_FILES
from . import metadata

_COORDINATE_CHUNK_SIDE = 2048


def stage_store(location: Location, outputs: Outputs) -> StoreDraft:
    return outputs.stage_store(location.name, (*ZARR_METADATA_FILES, ".zmetadata"))


@contextmanager
def zarr_writer(
    draft: StoreDraft, result: Result, chunks: Sequence[int], note: Note
) -> Iterator[Write]:
    """Each box is one chunk, so any thread or worker can write it, even twice."""
    source, order = result.source, FileOrder.of(result)
    zarr_format = source.storage.zarr_format or metadata.NEWEST_FORMAT
    cf = CFMetadata("", (), {}, {}, {}) if result.is_coords else cf_of(result, note)
    if not (cf.variable and cf.dims):
        both = {**cf.group_attrs, **cf.attrs}  # a bare array has no group to hold them
        array = new_result(draft, "", result, order, chunks, cf.dims, both, zarr_format)
    else:
        if source.microscopy:
            image = source.microscopy.pooled(source.dims, result.plan.every_axis)
            described = ome.to_multiscales(cf.dims, {cf.variable: image}, zarr_format)
            cf = cf._replace(group_attrs={**cf.group_attrs, **described})
        array = new_dataset(draft, "", result, cf, chunks, zarr_format)
    yield order.writing(array.__setitem__)


def cf_of(result: Result, note: Note) -> CFMetadata:
    """A store stays as xarray would have pooled it. Any other map is spelled out."""
    cf = pooled_cf(result, note)
    return with_stated_map(result, cf) if result.source.storage.zarr_format is None else cf


def new_dataset(
    draft: StoreDraft,
    folder: str,
    result: Result,
    cf: CFMetadata,
    chunks: Sequence[int],
    zarr_format: int,
) -> Any:
    """A group that xarray opens, with its coordinates. Gives the array for the result."""
    path = draft.path / folder
    new_group(path, cf.group_attrs, zarr_format)
    for name, (dims, attrs, load) in cf.coordinates.items():
        values = load()
        values = np.array(values.tolist(), str) if values.dtype.kind in "OT" else values
        sides = [max(min(size, _COORDINATE_CHUNK_SIDE), 1) for size in values.shape]
        layout = values.shape, sides, values.dtype, None
        _new_array(metadata.local_store(path / name), *layout, dims, attrs, zarr_format)[...] = (
            values
        )
    inner, order = posixpath.join(folder, cf.variable), FileOrder.of(result)
    array = new_result(draft, inner, result, order, chunks, cf.dims, cf.attrs, zarr_format)
    consolidate(path)
    return array


def new_group(path: Path, attrs: Attributes, zarr_format: int) -> None:
    group = zarr.open_group(
        metadata.local_store(path), mode="a", **metadata.format_option(zarr_format)
    )
    group.attrs.put({**group.attrs, **_as_json(attrs)})  # `update` writes once for each key


def consolidate(path: Path) -> None:
    # Zarr 3 warns that consolidated metadata, which xarray looks for, is not yet standard.
    with warning_filter("ignore", UserWarning, "Consolidated metadata is currently not part"):
        zarr.consolidate_metadata(metadata.local_store(path))


def new_result(
    draft: StoreDraft,
    folder: str,
    result: Result,
    order: FileOrder,
    chunks: Sequence[int],
    dims: Sequence[str],
    attrs: Attributes,
    zarr_format: int,
) -> Any:
    """The array for `result`, with its axes in this `order`."""
    store = metadata.local_store(draft.path / folder)
    if draft.upload:
        from .remote import draft_store

        store = draft_store(draft, folder)
    layout = order.sorted(result.shape), order.sorted(chunks), result.dtype, result.nodata
    return _new_array(store, *layout, dims, attrs, zarr_format)


def _as_json(attrs: Attributes) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)

    return json.loads(json.dumps(dict(attrs), default=plain))


def _new_array(
    store: Any,
    shape: Sequence[int],
    chunks: Sequence[int],
    dtype: np.dtype,
    nodata: float | None,
    dims: Sequence[str],
    attrs: Attributes,
    zarr_format: int,
) -> Any:
    """Compressed with Blosc's LZ4, which is lossless and keeps up with the pooling."""
    attrs = _as_json(attrs)
    fill = fill_value(dtype, nodata) if dtype.kind in "biufc" else None
    if nodata is not None and nodata == nodata:
        attrs["_FillValue"] = metadata.encoded_nodata(nodata, dtype, zarr_format)
    layout: dict[str, Any] = {"shape": tuple(shape), "chunks": tuple(chunks), "dtype": dtype}
    if zarr_format == 3:
        from zarr.codecs import BloscCodec

        layout["dtype"] = str if dtype.kind in "SU" else dtype  # fixed widths are not standard
        return zarr.create_array(
            store,
            **layout,
            fill_value=fill,
            compressors=BloscCodec(cname="lz4", shuffle="shuffle"),
            dimension_names=dims or None,
            attributes=attrs,
            config={"write_empty_chunks": True},
        )
    if dims or not shape:
        attrs[metadata.DIMENSIONS] = list(dims)
        if nodata is None and dtype.kind in "biu":
            fill = None  # xarray would mask it
    options: dict[str, Any] = {"write_empty_chunks": True}
    if metadata.NEWEST_FORMAT > 2:
        options = {"config": options, **metadata.format_option(2)}
    array = zarr.create(store=store, **layout, fill_value=fill, **options)
    array.attrs.put(attrs)
    return array
