"""Any raster that GDAL reads, as a source. Only its full resolution is ever read."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from rasterio.enums import Interleaving, MaskFlags

from .... import dtypes
from ....conventions.georeferencing import Georeferencing
from ...metadata import Metadata
from ...reporting import Note, failing_to
from ...samples import missing
from ...source import MOST_COLOUR_CHANNELS, Box, Source, Storage, check_block
from . import gdal
from .metadata import read_metadata, read_placement
from .truncation import check_complete

_SEQUENTIAL_DRIVERS = ("PNG", "JPEG", "GIF", "BIGGIF", "WEBP", "AAIGrid", "XYZ")
LARGEST_EXACT_NODATA = 2**53  # rasterio passes nodata as a float


class RasterSource(Source):
    """Shaped (rows, columns) for one band, else (bands, rows, columns). Alpha is not a band."""

    metadata: Metadata
    placement: Georeferencing

    def __init__(self, name: str, path: str | None, note: Note) -> None:
        """`path` is GDAL's name for it, if that is another."""
        self._idle: list[Any] = []  # a dataset serves one thread at a time
        self.name, self._path = name, path or name
        with self._dataset() as dataset:
            check_complete(dataset)
            self._describe(dataset)
            if self.metadata.palette:
                note(f"{name} has a palette, so its pixels are compared by index, not by colour")
            if dataset.tags(ns="GEOLOCATION") and self.placement.transform is None:
                note(f"{name} is placed by arrays of longitude and latitude, which are not used")

    def _describe(self, dataset: Any) -> None:
        self.metadata = read_metadata(dataset)
        self.placement = read_placement(dataset)
        self.band_numbers = numbers = self.metadata.data_bands
        types = {dataset.dtypes[number - 1] for number in numbers}
        self._types_differ = len(types) > 1
        dtype = np.result_type(*map(gdal.numpy_type, types))
        compressed = dataset.driver != "GTiff" or dataset.compression is not None
        self.storage = Storage(dtype.name if self._types_differ else types.pop(), compressed)
        leading = (len(numbers),) if len(numbers) > 1 else ()
        super().__init__(self.name, (*leading, dataset.height, dataset.width), dtype)
        block = dataset.block_shapes[0]
        check_block(block, dtype)
        self.dims = ("band", "y", "x")[-len(self.shape) :]
        self.map_axes = len(leading), len(leading) + 1
        together = (
            dataset.interleaving == Interleaving.pixel or dataset.count <= MOST_COLOUR_CHANNELS
        )
        depth = len(numbers) if together else 1
        self.chunks = (depth, *block) if leading else block
        self.sequential = dataset.driver in _SEQUENTIAL_DRIVERS
        self.files = tuple(dataset.files)
        self.scales = tuple(self.metadata.bands[number - 1].scale for number in numbers)
        self.offsets = tuple(self.metadata.bands[number - 1].offset for number in numbers)
        self._describe_validity(dataset)

    def _describe_validity(self, dataset: Any) -> None:
        nodatas, flags = dataset.nodatavals, dataset.mask_flag_enums
        declared = {
            n: _usable_nodata(nodatas[n - 1], dataset.dtypes[n - 1]) for n in self.band_numbers
        }
        kinds = {n: set(flags[n - 1]) for n in self.band_numbers}
        self._has_own_mask = any(
            not kind & {MaskFlags.all_valid, MaskFlags.alpha} and kind != {MaskFlags.nodata}
            for kind in kinds.values()
        )
        # Where the value cannot be had exactly, GDAL still knows which pixels hold it.
        self._has_mask = self._has_own_mask or any(
            kinds[n] == {MaskFlags.nodata} and declared[n] is None for n in self.band_numbers
        )
        shared = all(MaskFlags.per_dataset in kind for kind in kinds.values())
        self._mask_is_shared = shared or len(kinds) == 1
        if len(set(map(repr, declared.values()))) == 1:
            self.nodata, self._nodata_by_band = declared[self.band_numbers[0]], {}
        else:
            self._nodata_by_band = declared
        self._update_masked()

    def _update_masked(self) -> None:
        self.masked = bool(self._has_mask or self.metadata.alpha or self._nodata_by_band)
        differ = bool(self._nodata_by_band or (self._has_mask and not self._mask_is_shared))
        self.storage = self.storage._replace(
            has_mask=self._has_mask and self._mask_is_shared,
            masks_differ=differ,
            band_nodatas=tuple(v for v in self._nodata_by_band.values() if v is not None),
        )

    def replace_nodata(self, value: float) -> None:
        super().replace_nodata(value)
        self._nodata_by_band, self._has_mask = {}, self._has_own_mask
        self.metadata = self.metadata.without_nodata_tags()
        self._update_masked()

    def read(self, box: Box) -> np.ndarray:
        numbers = self.band_numbers[box[0]] if len(box) == 3 else self.band_numbers
        window = gdal.window(box)
        with self._dataset() as dataset:
            if self._types_differ:
                x = np.stack([dataset.read(n, window=window) for n in numbers], dtype=self.dtype)
            else:
                x = dataset.read(numbers, window=window)
            if self.masked:
                x = self._with_mask(x, dataset, numbers, window)
        return x if len(box) == 3 else x[0]

    def _with_mask(
        self, x: np.ndarray, dataset: Any, numbers: Sequence[int], window: Any
    ) -> np.ndarray:
        hidden = np.zeros(x.shape, bool)
        if self._has_mask:
            masks = numbers[:1] if self._mask_is_shared else numbers
            hidden |= dataset.read_masks(masks, window=window) == 0
        if self.metadata.alpha:
            hidden |= dataset.read(self.metadata.alpha, window=window) == 0
        if self._nodata_by_band:
            hidden |= [missing(b, self._nodata_by_band[n]) for b, n in zip(x, numbers, strict=True)]
        return np.ma.MaskedArray(x, hidden) if hidden.any() else x

    def read_alpha(self, box: Box) -> np.ndarray | None:
        if not self.metadata.alpha:
            return None
        with self._dataset() as dataset:
            return dataset.read(self.metadata.alpha, window=gdal.window(box))

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def twin(self, path: str) -> RasterSource:
        """Another raster that is known to be like this one."""
        twin = copy.copy(self)
        twin._path = path
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": []}

    @contextmanager
    def _dataset(self) -> Iterator[Any]:
        with failing_to("read", self.name), gdal.reading():
            try:
                dataset = self._idle.pop()
            except IndexError:
                dataset = gdal.open_raster(self._path)
            try:
                yield dataset
            finally:
                self._idle.append(dataset)


def _usable_nodata(value: float | None, type_name: str) -> float | None:
    """A declared value, unless no pixel can hold it or it has been rounded on its way here."""
    if value is None or type_name.startswith("complex"):
        return value
    dtype = np.dtype(type_name)
    with suppress(ValueError):
        stored = dtypes.checked_nodata(dtype, value)
        if dtype.kind == "f" or (stored is not None and abs(value) < LARGEST_EXACT_NODATA):
            return stored.item()
    return None
