"""Write a result as a Zarr store: a group for xarray if it has coordinates, else a bare array."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ....conventions.attributes import Attributes
from ...atomic import Outputs
from ...cf import FileOrder, pooled_labels, with_stated_map
from ...location import ZARR_METADATA_FILES
from ...reporting import FileError, Note
from ...samples import fill_value
from ...source import Box, Result, Write
from . import conventions
from .reading import check_is_folder_name

_COORDINATE_CHUNK_SIDE = 2048


def stage_store(path: str, outputs: Outputs) -> Path:
    check_is_folder_name(path)
    held = {entry.name for entry in Path(path).glob("*")}
    if held and held.isdisjoint(ZARR_METADATA_FILES):
        raise FileError(f"{path} is a folder of other files, not a Zarr store; it is not replaced")
    return outputs.stage(path, folder=True)


@contextmanager
def zarr_writer(path: Path, result: Result, note: Note) -> Iterator[Write]:
    """The first tile sets the chunks, so that each is compressed and written exactly once."""
    write_chunk = None

    def write(box: Box, values: np.ndarray) -> None:
        nonlocal write_chunk
        write_chunk = write_chunk or create(path, result, values.shape, note)
        write_chunk(box, values)

    yield write


def create(path: Path, result: Result, chunks: Sequence[int], note: Note) -> Write:
    """Write everything but the array's cells. What writes those can be sent to a worker."""
    source, order = result.source, FileOrder.of(result)
    zarr_format = source.storage.zarr_format or conventions.NEWEST_FORMAT
    new = partial(_new_array, zarr_format=zarr_format)
    layout = order.sorted(result.shape), order.sorted(chunks), result.dtype, result.nodata
    if result.is_coords:
        return order.writing(new(path, *layout, (), {}).__setitem__)
    if source.masked and source.nodata is None and source.dtype.kind in "biu":
        fill = fill_value(source.dtype, None, result.minimum)
        note(f"a Zarr store has no mask; windows without data hold {fill}")
    labels = pooled_labels(result, note)
    if source.storage.zarr_format is None:  # a store stays as xarray would have pooled it
        labels = with_stated_map(result, labels)
    if not (labels.variable and labels.dims):
        both = {**labels.group_attrs, **labels.attrs}  # a bare array has no group to hold them
        return order.writing(new(path, *layout, labels.dims, both).__setitem__)

    group = zarr.open_group(str(path), mode="w-", **conventions.format_option(zarr_format))
    group.attrs.update(_as_json(labels.group_attrs))
    for name, (dims, attrs, load) in labels.coordinates.items():
        values = load()
        values = np.array(values.tolist(), str) if values.dtype.kind in "OT" else values
        sides = [max(min(size, _COORDINATE_CHUNK_SIDE), 1) for size in values.shape]
        new(path / name, values.shape, sides, values.dtype, None, dims, attrs)[...] = values
    array = new(path / labels.variable, *layout, labels.dims, labels.attrs)
    with warnings.catch_warnings():
        # Zarr 3 warns that consolidated metadata, which xarray looks for, is not yet standard.
        warnings.simplefilter("ignore", UserWarning)
        zarr.consolidate_metadata(str(path))
    return order.writing(array.__setitem__)


def _as_json(attrs: Attributes) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)

    return json.loads(json.dumps(dict(attrs), default=plain))


def _new_array(
    path: Path,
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
        attrs["_FillValue"] = conventions.encoded_nodata(nodata, dtype, zarr_format)
    layout: dict[str, Any] = {"shape": tuple(shape), "chunks": tuple(chunks), "dtype": dtype}
    if zarr_format == 3:
        from zarr.codecs import BloscCodec

        layout["dtype"] = str if dtype.kind in "SU" else dtype  # fixed widths are not standard
        return zarr.create_array(
            path,
            **layout,
            fill_value=fill,
            compressors=BloscCodec(cname="lz4", shuffle="shuffle"),
            dimension_names=dims or None,
            attributes=attrs,
            config={"write_empty_chunks": True},
        )
    if dims or not shape:
        attrs[conventions.DIMENSIONS] = list(dims)
        if nodata is None and dtype.kind in "biu":
            fill = None  # xarray would mask it
    options = {"write_empty_chunks": True, **conventions.format_option(2)}
    array = zarr.create(store=str(path), **layout, fill_value=fill, **options)
    array.attrs.update(attrs)
    return array
