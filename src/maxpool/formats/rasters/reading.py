"""Any raster that GDAL reads, as a source. Only its full resolution is ever read."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, Interleaving, MaskFlags

from ... import dtypes
from ...boxes import Box, box_shape
from ...handles import Handle
from ...labels.coordinates import Coordinate
from ...labels.description import ALPHA
from ...labels.missing import gdal_nodata_range
from ...reporting import check_length, failing_to
from ...sources.chunks import SharedChunks
from ...sources.samples import missing
from ...sources.source import MOST_COLOUR_CHANNELS, Source, check_block
from ...urls import GDAL_URL, Url
from ..interface import Opening
from . import gdal, tiff
from .metadata import described
from .plugin import file_at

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
                f"cells where it is 0; if it is data, name it in `band`"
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
    numbers: Sequence[int]  # the bands of data, counted from 1
    dtype: np.dtype
    alpha: int | None = None
    masks: str = ""  # whether GDAL's are needed: one "shared" by all bands, or one for "each"
    nodata_by_band: Mapping[int, float | None] | None = None  # given only if the bands differ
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


def handle_on(opening: Opening, path: str) -> Handle:
    return opening.cleanup.enter_context(closing(Handle(partial(gdal.open_raster, path))))


@contextmanager
def in_use(name: str, handle: Handle) -> Iterator[Any]:
    with failing_to("read", name), gdal.checked(), handle.use() as dataset:
        yield dataset


def raster_source(opening: Opening, handle: Handle) -> tuple[Source, Reader]:
    """Open the bands of data, as (rows, columns) if there is one. Alpha is not among them."""
    name = opening.location.name
    with in_use(name, handle) as dataset:
        _check_complete(dataset)
        alpha = _alpha_band(dataset, opening.bands)
        numbers, type_names = [n for n in dataset.indexes if n != alpha], dataset.dtypes
        dtype = np.result_type(*map(gdal.numpy_type, {type_names[n - 1] for n in numbers}))
        reader = Reader(name, handle, numbers, dtype, alpha)
        if alpha:
            opening.cleanup.push(alpha_note := AlphaNote(opening, alpha))
            reader = replace(reader, alpha_note=alpha_note)
        reader, nodata = _with_validity(
            reader, dataset, ignores_nodata=opening.options.replaces_nodata
        )
        array, block = described(dataset, numbers, dtype, nodata), dataset.block_shapes[0]
        check_block(block, dtype)
        if reader.nodata_by_band and dtype.kind in "iu":
            declared = {int(n) for n in reader.nodata_by_band.values() if n is not None}
            array = array._replace(spare_nodata=tuple(sorted(declared)))
        if reader.nodata_by_band or reader.masks or alpha:
            is_shared = not (reader.nodata_by_band or reader.masks == "each")
            array = array._replace(mask="shared" if is_shared else "each")
        if alpha:  # it gets a file of its own, since a PNG cannot be read backwards
            opacity = Reader(name, handle_on(opening, dataset.name), [alpha], dtype)
            read = opening.cleanup.enter_context(
                closing(SharedChunks(opacity, dataset.shape, block))
            )
            coordinate = Coordinate(array.map_dims, dataset.shape, read, {"band": alpha})
            array = array.with_coords({ALPHA: coordinate})

        if "palette" in array.encoding:
            opening.note(
                f"{name} has a palette, so its pixels are compared by index, not by colour"
            )
        if dataset.tags(ns="GEOLOCATION") and array.georeferencing.transform is None:
            opening.note(
                f"{name} is placed by arrays of longitude and latitude, which are not used"
            )
        is_interleaved = dataset.interleaving == Interleaving.pixel
        depth = len(numbers) if is_interleaved or dataset.count <= MOST_COLOUR_CHANNELS else 1
        ndim = len(array.shape)
        chunks = SharedChunks(reader, array.shape, (1, *block)[-ndim:])
        source = Source(
            name,
            array,
            opening.cleanup.enter_context(closing(chunks)),
            chunks=(depth, *block)[-ndim:],
            sequential=dataset.driver in _SEQUENTIAL_DRIVERS,
            files=tuple(dict.fromkeys([*opening.location.files, *map(file_at, _files(dataset))])),
        )
    return source, reader


def _alpha_band(dataset: Any, named: Sequence[int]) -> int | None:
    """Return the number of the band that hides pixels, unless the user has `named` it as data."""
    numbers = [n for n, colour in enumerate(dataset.colorinterp, 1) if colour == ColorInterp.alpha]
    return numbers[-1] if numbers and dataset.count > 1 and numbers[-1] not in named else None


def _with_validity(reader: Reader, dataset: Any, ignores_nodata: bool) -> tuple[Reader, Any]:
    """Return one nodata value, and a reader that masks whatever that value cannot mark."""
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
    """Return the declared value, unless no pixel can hold it or rasterio has rounded it."""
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
    if any(Url.parse(file) or GDAL_URL.search(file) for file in files):
        raise OSError("it names a URL within another file; only the outermost VRT may name URLs")
    return files


def _check_complete(dataset: Any) -> None:
    """Refuse the truncated files that GDAL reads without an error: TIFF and ENVI."""
    for file in map(file_at, _files(dataset)):  # a mask or a VRT's source may be a TIFF too
        if (dataset.driver == "GTiff" or not file.has_latency) and file.exists():
            with file.open() as opened:
                tiff.check_complete(opened)
    if dataset.driver != "ENVI" or not file_at(dataset.files[0]).exists():
        return
    header = dataset.tags(ns="ENVI")
    if header.get("file_compression", "0") == "0":
        cell_bytes = np.dtype(dataset.dtypes[0]).itemsize
        pixel_bytes = dataset.count * dataset.height * dataset.width * cell_bytes
        needed = int(header.get("header_offset", 0)) + pixel_bytes
        check_length(file_at(dataset.files[0]).size(), needed)
