"""Any raster that GDAL reads, as a source. Only its full resolution is ever read."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from rasterio.enums import Interleaving, MaskFlags

from ... import dtypes
from ...boxes import Box, box_shape
from ...handles import Handle
from ...labels.missing import gdal_nodata_range
from ...reporting import check_length, failing_to
from ...sources.chunks import SharedChunks
from ...sources.samples import missing
from ...sources.source import MOST_COLOUR_CHANNELS, Opening, Packing, Source, Storage, check_block
from ...storage.location import file_size, is_file, open_file
from . import gdal, tiff
from .metadata import read_georeferencing, read_metadata

_SEQUENTIAL_DRIVERS = ("PNG", "JPEG", "GIF", "BIGGIF", "WEBP", "AAIGrid", "XYZ")
_LARGEST_EXACT_NODATA = 2**53  # rasterio passes nodata as a float


class AlphaNote:
    """A note for the end of the job, since only reading tells whether alpha hides any cell."""

    def __init__(self, opening: Opening, number: int) -> None:
        self.verb, self._opening, self._number = "", opening, number

    def __call__(self, error_type: object, *_: object) -> None:
        if self.verb and error_type is None:
            self._opening.note(
                f"band {self._number} of {self._opening.location.name} is alpha, and {self.verb} "
                f"cells where it is 0; if it is data, name it in --band"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        """A Dask worker cannot report what it sees, so it gets False instead."""
        self.verb = self.verb or "may hide"
        return bool, ()


@dataclass(frozen=True)
class Reader:
    """Reads boxes of (bands, rows, columns), or of the last two for a single band."""

    name: str
    handle: Handle
    numbers: Sequence[int]  # of the bands of data
    dtype: np.dtype
    alpha: int | None = None
    masks: str = ""  # whether GDAL's are needed: one "shared" by all bands, or one for "each"
    nodata_by_band: Mapping[int, float | None] | None = None  # where they differ
    tolerant: Mapping[int, tuple[Any, ...]] | None = None  # by band: nodata, and its range's ends
    alpha_note: AlphaNote | None = None

    def __call__(self, box: Box) -> np.ndarray:
        numbers = self.numbers[box[0]] if len(box) == 3 else self.numbers
        hidden: Any = False
        with in_use(self.name, self.handle) as dataset:
            x = _read(dataset, numbers, box, self.dtype)
            if self.masks:
                masks = numbers[:1] if self.masks == "shared" else numbers
                hidden = _read(dataset, masks, box, np.dtype(np.uint8), masks=True) == 0
            if self.alpha:
                clear = _read(dataset, [self.alpha], box, self.dtype) == 0
                hidden = hidden | clear
                if self.alpha_note and clear.any():
                    self.alpha_note.verb = "hides"
        if self.tolerant:
            for cells, number in zip(x, numbers, strict=True):
                if number in self.tolerant:
                    _round_to_nodata(cells, *self.tolerant[number])
        if self.nodata_by_band:
            own = map(self.nodata_by_band.__getitem__, numbers)
            hidden = hidden | np.array(list(map(missing, x, own)))
        if hidden is not False and hidden.any():
            x = np.ma.MaskedArray(x, np.broadcast_to(hidden, x.shape).copy())
        return x if len(box) == 3 else x[0]


def _round_to_nodata(cells: np.ndarray, nodata: Any, low: Any, high: Any) -> None:
    """Cells that GDAL takes for nodata get exactly that value. They are rare, so look first."""
    if (near := cells <= high if nodata < 0 else cells >= low).any():
        near &= cells != nodata
        if near.any():
            cells[near & (low <= cells) & (cells <= high)] = nodata


def _read(
    dataset: Any, numbers: Sequence[int], box: Box, dtype: np.dtype, masks: bool = False
) -> np.ndarray:
    """rasterio's public `read` takes time by the square of the bands, before it calls this."""
    out = np.empty((len(numbers), *box_shape(box[-2:])), dtype)
    return dataset._read(list(numbers), out, gdal.window(box), dtype.name, masks=masks)


def gdal_path(opening: Opening) -> str:
    if opening.location.kind != "object":
        return opening.location.utf8_path(opening.cleanup)
    with gdal.checked():
        from .remote import served

        return served(opening.location)


def handle_on(opening: Opening, path: str) -> Handle:
    return opening.cleanup.enter_context(closing(Handle(partial(gdal.open_raster, path))))


@contextmanager
def in_use(name: str, handle: Handle) -> Iterator[Any]:
    with failing_to("read", name), gdal.checked(), handle.use() as dataset:
        yield dataset


def raster_source(opening: Opening, handle: Handle) -> tuple[Source, Reader]:
    """Shaped (rows, columns) for one band, else (bands, rows, columns). Alpha is not a band."""
    name = opening.location.name
    with in_use(name, handle) as dataset:
        _check_complete(dataset)
        metadata, place = read_metadata(dataset), read_georeferencing(dataset)
        if metadata.alpha in opening.bands:
            metadata = metadata.with_alpha_as_data()
        numbers, type_names = metadata.data_bands, dataset.dtypes
        types = {type_names[number - 1] for number in numbers}
        dtype = np.result_type(*map(gdal.numpy_type, types))
        reader = Reader(name, handle, numbers, dtype, metadata.alpha)
        if metadata.alpha:
            opening.cleanup.push(alpha_note := AlphaNote(opening, metadata.alpha))
            reader = replace(reader, alpha_note=alpha_note)
        reader, nodata = _with_validity(reader, dataset, ignores_nodata=opening.nodata is not None)
        first = int(len(numbers) == 1)  # a single band has no axis
        shape, block = (len(numbers), *dataset.shape)[first:], dataset.block_shapes[0]
        check_block(block, dtype)
        is_interleaved = dataset.interleaving == Interleaving.pixel
        depth = len(numbers) if is_interleaved or dataset.count <= MOST_COLOUR_CHANNELS else 1
        declared = {value for value in (reader.nodata_by_band or {}).values() if value is not None}
        source = Source(
            name,
            shape,
            dtype,
            opening.cleanup.enter_context(
                closing(SharedChunks(reader, shape, (1, *block)[first:]))
            ),
            chunks=(depth, *block)[first:],
            sequential=dataset.driver in _SEQUENTIAL_DRIVERS,
            files=tuple(dict.fromkeys([*opening.location.files, *_files(dataset)])),
            nodata=nodata,
            masked=bool(reader.masks or reader.alpha or reader.nodata_by_band),
            packing=tuple(Packing(band.scale, band.offset) for band in metadata.layers),
            dims=("band", "y", "x")[first:],
            map_axes=(len(shape) - 2, len(shape) - 1),
            georeferencing=place,
            band_numbers=numbers,
            metadata=metadata if opening.nodata is None else metadata.without_nodata_tags(),
            storage=Storage(
                types.pop() if len(types) == 1 else dtype.name,
                compressed=dataset.driver != "GTiff" or dataset.compression is not None,
                has_mask=reader.masks == "shared",
                masks_differ=bool(reader.nodata_by_band) or reader.masks == "each",
                spare_values=tuple(sorted(map(int, declared))) if dtype.kind in "iu" else (),
            ),
        )
        if metadata.alpha:  # with a file of its own, since a PNG cannot be read backwards
            alpha = Reader(name, handle_on(opening, dataset.name), [metadata.alpha], dtype)
            shared = opening.cleanup.enter_context(closing(SharedChunks(alpha, shape[-2:], block)))
            source = source._replace(read_alpha=shared)
        if metadata.palette:
            opening.note(
                f"{name} has a palette, so its pixels are compared by index, not by colour"
            )
        if dataset.tags(ns="GEOLOCATION") and place.transform is None:
            opening.note(
                f"{name} is placed by arrays of longitude and latitude, which are not used"
            )
    return source, reader


def _with_validity(reader: Reader, dataset: Any, ignores_nodata: bool) -> tuple[Reader, Any]:
    """A reader that masks what a single nodata value cannot mark, and that value."""
    nodatas, types, flags = dataset.nodatavals, dataset.dtypes, dataset.mask_flag_enums
    declared = {n: _usable_nodata(nodatas[n - 1], types[n - 1]) for n in reader.numbers}
    kinds = {n: set(flags[n - 1]) for n in reader.numbers}
    # Where the value cannot be had exactly, GDAL still knows which pixels hold it.
    needs_masks = any(
        declared[n] is None and not ignores_nodata
        if kind == {MaskFlags.nodata}
        else not kind & {MaskFlags.all_valid, MaskFlags.alpha}
        for n, kind in kinds.items()
    )
    if needs_masks:
        is_shared = len(kinds) == 1 or all(MaskFlags.per_dataset in kind for kind in kinds.values())
        reader = replace(reader, masks="shared" if is_shared else "each")
    if ignores_nodata:
        return reader, None
    tolerant = {
        n: (value, *ends)
        for n, value in declared.items()
        if value and (ends := gdal_nodata_range(value, gdal.numpy_type(types[n - 1])))
    }
    reader = replace(reader, tolerant=tolerant)
    if len(set(map(repr, declared.values()))) == 1:
        return reader, declared[reader.numbers[0]]
    return replace(reader, nodata_by_band=declared), None


def _usable_nodata(value: float | None, type_name: str) -> float | None:
    """A declared value, unless no pixel can hold it or it has been rounded on its way here."""
    if value is None or type_name.startswith("complex"):
        return value
    dtype = np.dtype(type_name)
    with suppress(ValueError):
        stored = dtypes.checked_nodata(dtype, value)
        if dtype.kind == "f" or (stored is not None and abs(value) < _LARGEST_EXACT_NODATA):
            return stored.item()
    return None


def _files(dataset: Any) -> list[str]:
    """GDAL lists the sources of a VRT, but not those of a VRT among them."""
    files = list(dataset.files)
    for file in files if dataset.driver == "VRT" else ():  # the list grows as it is walked
        if file.lower().endswith(".vrt") and file != files[0] and os.path.isfile(file):
            with gdal.open_raster(file) as inner:
                known = set(map(os.path.realpath, files))
                files += [other for other in inner.files if os.path.realpath(other) not in known]
    return files


def _check_complete(dataset: Any) -> None:
    """Refuse the truncated files that GDAL reads without an error: TIFF and ENVI."""
    is_present = is_file if dataset.driver == "GTiff" else os.path.isfile
    for path in filter(is_present, _files(dataset)):  # a mask or a VRT's source may be a TIFF too
        with open_file(path) as file:
            tiff.check_complete(file)
    if dataset.driver != "ENVI" or not is_file(dataset.files[0]):
        return
    header = dataset.tags(ns="ENVI")
    if header.get("file_compression", "0") == "0":
        cell_bytes = np.dtype(dataset.dtypes[0]).itemsize
        pixel_bytes = dataset.count * dataset.height * dataset.width * cell_bytes
        needed = int(header.get("header_offset", 0)) + pixel_bytes
        check_length(file_size(dataset.files[0]), needed)
