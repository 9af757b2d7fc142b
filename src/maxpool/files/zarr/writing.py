"""Write a result as a Zarr store: a group for xarray if it has coordinates, else a bare array."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ... import extras
from ..atomic import Outputs
from ..reporting import FileError, Note
from ..samples import fill_value
from ..source import Box, Result, Source, Write
from . import conventions
from .reading import METADATA_FILES, ZarrSource, check_is_folder_name


def stage_store(path: str, outputs: Outputs) -> Path:
    check_is_folder_name(path)
    held = {entry.name for entry in Path(path).glob("*")}
    if held and held.isdisjoint(METADATA_FILES):
        raise FileError(f"{path} is a folder of other files, not a Zarr store; it is not replaced")
    return outputs.stage(path, folder=True)


@contextmanager
def zarr_writer(path: Path, result: Result, note: Note) -> Iterator[Write]:
    """The first tile sets the chunks, so that each is compressed and written exactly once."""
    array = None

    def write(box: Box, values: np.ndarray) -> None:
        nonlocal array
        if array is None:
            array = create(path, result, values.shape, note)
        array[box] = np.asarray(values)

    yield write


def create(path: Path, result: Result, chunks: Sequence[int], note: Note) -> Any:
    """Write everything but the array's cells, and return the array."""
    source = result.source
    zarr_format = (
        source.zarr_format if isinstance(source, ZarrSource) else conventions.NEWEST_FORMAT
    )
    if result.is_coords:
        return _new_array(path, result, chunks, zarr_format, None, {})
    attrs = _attributes(source, note)
    labelled = _labelled(source)
    if labelled is None:
        dims = source.dims if isinstance(source, ZarrSource) else None
        return _new_array(path, result, chunks, zarr_format, dims, attrs)

    from ...adapters.coordinates import pooled_coordinates
    from ...adapters.grid_mapping import moved_attributes

    x, group_attrs = labelled
    coords = pooled_coordinates(x, result.plan)
    attrs = moved_attributes({**x.attrs, **attrs}, x, result.plan)
    if others := [str(name) for name in coords if name not in x.dims]:
        attrs["coordinates"] = " ".join(others)
    with warnings.catch_warnings():
        # Zarr 3 warns that consolidated metadata, which xarray looks for, is not yet standard.
        warnings.simplefilter("ignore", UserWarning)
        _write_coordinates(path, coords, group_attrs, zarr_format)
        array = _new_array(path / x.name, result, chunks, zarr_format, x.dims, attrs)
        zarr.consolidate_metadata(str(path))
    return array


def _labelled(source: Source) -> tuple[Any, dict[str, Any]] | None:
    """A DataArray with the source's name and coordinates, and attributes for its group."""
    if isinstance(source, ZarrSource):
        return source.labelled() if source.in_dataset else None
    if source.georeferencing is None:
        return None
    extras.require("xarray", f"writing the coordinates of {source.name}")
    from .maps import labelled_raster

    return labelled_raster(source), {}


def _attributes(source: Source, note: Note) -> dict[str, Any]:
    if isinstance(source, ZarrSource):
        return dict(source.attrs)
    if source.masked and source.nodata is None and source.dtype.kind in "biu":
        fill = fill_value(source.dtype, None)
        note(f"a Zarr store has no mask; windows without data hold {fill}")
    if not source.is_scaled:
        return {}
    if len(set(source.scales)) == len(set(source.offsets)) == 1:
        return {"scale_factor": source.scales[0], "add_offset": source.offsets[0]}
    note("the bands' scales and offsets differ; they are kept as attributes that xarray ignores")
    return {"scales": list(source.scales), "offsets": list(source.offsets)}


def _write_coordinates(path: Path, coords: Any, attrs: dict[str, Any], zarr_format: int) -> None:
    dataset = coords.to_dataset().drop_encoding().assign_attrs(attrs)
    for name, variable in dict(dataset.variables).items():
        variable.attrs.pop("bounds", None)
        if variable.chunks:  # Zarr's chunks are all of one size
            dataset.coords[name] = variable.chunk(
                dict(zip(variable.dims, variable.data.chunksize, strict=True))
            )
    dataset.to_zarr(path, mode="w-", zarr_format=zarr_format, consolidated=False)


def _new_array(
    path: Path,
    result: Result,
    chunks: Sequence[int],
    zarr_format: int,
    dims: Sequence[str] | None,
    attrs: dict[str, Any],
) -> Any:
    """Compressed with Blosc's LZ4, which is lossless and keeps up with the pooling."""
    dtype, nodata = result.dtype, result.nodata
    fill = fill_value(dtype, nodata)
    if nodata is not None and nodata == nodata:
        attrs["_FillValue"] = conventions.encoded_nodata(nodata, dtype, zarr_format)
    layout: dict[str, Any] = {"shape": result.shape, "chunks": tuple(chunks), "dtype": dtype}
    if zarr_format == 3:
        from zarr.codecs import BloscCodec

        codec = BloscCodec(cname="lz4", shuffle="shuffle")
        return zarr.create_array(
            path,
            **layout,
            fill_value=fill,
            compressors=codec,
            dimension_names=dims,
            attributes=attrs,
            config={"write_empty_chunks": True},
        )
    if dims:
        attrs[conventions.DIMENSIONS] = list(dims)
        if nodata is None and dtype.kind in "biu":
            fill = None  # xarray would mask it
    array = zarr.create(
        store=str(path), **layout, fill_value=fill, write_empty_chunks=True, **conventions.FORMAT_2
    )
    array.attrs.update(attrs)
    return array
