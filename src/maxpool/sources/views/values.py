"""Other values on the grid of a source: its physical ones, or positions."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import numpy as np

from ...boxes import Box
from ...formats.cf import without_limits
from ...formats.metadata import Band, Metadata
from ...labels.layers import layer_numbers
from .. import samples
from ..source import Packing, Source, Storage


def physical(whole: Source) -> Source:
    """The values that the samples stand for, as float64, with NaN for missing ones."""
    metadata = whole.metadata
    if metadata:
        bands = (band._replace(scale=1.0, offset=0.0) for band in metadata.layers)
        metadata = Metadata(tuple(bands), metadata.tags).without_nodata_tags()
    return _unpacked(whole, np.dtype(float), None)._replace(
        read=partial(_read_physical, whole),
        metadata=metadata,
        cf=whole.cf and without_limits(whole.cf),
    )


def _read_physical(whole: Source, box: Box) -> np.ndarray:
    return samples.physical(whole, box, whole.read(box))


def on_grid_of(
    source: Source, variable: str, dtype: np.dtype, nodata: float | None, tags: Mapping[str, str]
) -> Source:
    """Describes, for a writer, values such as positions that have the grid of `source`.

    The `tags` become those of a GeoTIFF, or the global attributes of NetCDF and Zarr.
    """
    cf = None
    if source.cf is not None and source.cf.dims:
        attrs = {key: item for key, item in source.cf.attrs.items() if key == "grid_mapping"}
        cf = source.cf._replace(variable=variable, attrs=attrs, group_attrs=tags)
    is_raster = source.map_axes is not None or len(source.shape) in (2, 3)
    count = len(layer_numbers(source)) if is_raster else 1
    metadata = Metadata((Band(),) * count, {None: tags} if tags else {})
    return _unpacked(source, np.dtype(dtype), nodata)._replace(cf=cf, metadata=metadata)


def _unpacked(source: Source, dtype: np.dtype, nodata: float | None) -> Source:
    kept = Storage(compressed=source.storage.compressed, zarr_format=source.storage.zarr_format)
    return source._replace(
        dtype=dtype,
        nodata=nodata,
        masked=False,
        read_alpha=None,
        packing=(Packing(),),
        storage=kept,
    )
