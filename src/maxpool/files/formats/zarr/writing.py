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

from ....conventions import ome
from ....conventions.attributes import Attributes
from ...atomic import Outputs
from ...cf import FileOrder, pooled_cf, with_stated_map
from ...location import Location
from ...reporting import FileError, Note
from ...samples import fill_value
from ...source import Result, Write
from ..signatures import ZARR_METADATA_FILES
from . import metadata
from .reading import check_is_folder

_COORDINATE_CHUNK_SIDE = 2048


def stage_store(location: Location, outputs: Outputs) -> Path:
    check_is_folder(location)
    name = location.name
    held = {entry.name for entry in Path(name).glob("*")}
    if held and held.isdisjoint(ZARR_METADATA_FILES):
        raise FileError(f"{name} is a folder of other files, not a Zarr store; it is not replaced")
    return outputs.stage(name, folder=True)


@contextmanager
def zarr_writer(path: Path, result: Result, chunks: Sequence[int], note: Note) -> Iterator[Write]:
    """Each box is one chunk, so any thread or worker can write it, even twice."""
    yield _create(path, result, chunks, note)


def _create(path: Path, result: Result, chunks: Sequence[int], note: Note) -> Write:
    source, order = result.source, FileOrder.of(result)
    zarr_format = source.storage.zarr_format or metadata.NEWEST_FORMAT
    new = partial(_new_array, zarr_format=zarr_format)
    layout = order.sorted(result.shape), order.sorted(chunks), result.dtype, result.nodata
    if result.is_coords:
        return order.writing(new(path, *layout, (), {}).__setitem__)
    cf = pooled_cf(result, note)
    if source.storage.zarr_format is None:  # a store stays as xarray would have pooled it
        cf = with_stated_map(result, cf)
    if not (cf.variable and cf.dims):
        both = {**cf.group_attrs, **cf.attrs}  # a bare array has no group to hold them
        return order.writing(new(path, *layout, cf.dims, both).__setitem__)

    group = zarr.open_group(str(path), mode="w-", **metadata.format_option(zarr_format))
    attrs = cf.group_attrs
    if source.microscopy:
        image = source.microscopy.pooled(source.dims, result.plan.every_axis)
        attrs = {**attrs, **ome.to_multiscales(cf.dims, {cf.variable: image}, zarr_format)}
    group.attrs.update(_as_json(attrs))
    for name, (dims, attrs, load) in cf.coordinates.items():
        values = load()
        values = np.array(values.tolist(), str) if values.dtype.kind in "OT" else values
        sides = [max(min(size, _COORDINATE_CHUNK_SIDE), 1) for size in values.shape]
        new(path / name, values.shape, sides, values.dtype, None, dims, attrs)[...] = values
    array = new(path / cf.variable, *layout, cf.dims, cf.attrs)
    # Zarr 3 warns that consolidated metadata, which xarray looks for, is not yet standard.
    warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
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
        attrs["_FillValue"] = metadata.encoded_nodata(nodata, dtype, zarr_format)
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
        attrs[metadata.DIMENSIONS] = list(dims)
        if nodata is None and dtype.kind in "biu":
            fill = None  # xarray would mask it
    options: dict[str, Any] = {"write_empty_chunks": True}
    if metadata.NEWEST_FORMAT > 2:
        options = {"config": options, **metadata.format_option(2)}
    array = zarr.create(store=str(path), **layout, fill_value=fill, **options)
    array.attrs.update(attrs)
    return array
