"""Open any raster that GDAL reads as a source. Its overviews are never read."""

from __future__ import annotations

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
from ...labels.attributes import without
from ...labels.coordinates import Coordinate
from ...labels.description import ALPHA, Description
from ...labels.missing import gdal_nodata_range
from ...reporting import failing_to
from ...sources.chunks import SharedChunks
from ...sources.samples import missing
from ...sources.source import MOST_COLOUR_CHANNELS, Source, check_block
from ..interface import Opening
from ..nodata import near_nodata
from . import gdal
from .completeness import check_complete, files_of
from .metadata import described
from .photos import alpha_band, grey_palette
from .plugin import file_at

_SEQUENTIAL_DRIVERS = ("PNG", "JPEG", "GIF", "BIGGIF", "WEBP", "AAIGrid", "XYZ")
_LARGEST_EXACT_NODATA = 2**53  # rasterio passes nodata as a float, which is exact only up to here.


@dataclass(frozen=True)
class Reader:
    """Reads boxes of (bands, rows, columns), or of (rows, columns) for a single band."""

    name: str
    handle: Handle
    numbers: Sequence[int]  # the numbers of the data bands, counted from 1
    dtype: np.dtype
    alpha: int | None = None
    # which of GDAL's masks to read: "" for none, "shared" for one in all, "each" for one per band
    masks: str = ""
    # each band's nodata value, given only if the bands differ in it
    nodata_by_band: Mapping[int, float | None] | None = None
    # for each band, its nodata and the range that GDAL treats as equal to it
    tolerant: Mapping[int, tuple[Any, ...]] | None = None
    greys: np.ndarray | None = None  # the grey and the opacity of each index of a palette

    def __call__(self, box: Box) -> np.ndarray:
        numbers = self.numbers[box[0]] if len(box) == 3 else self.numbers
        hidden: Any = False
        with in_use(self.name, self.handle) as dataset:
            x = _read(dataset, numbers, box, self.dtype)
            if self.masks:
                masks = numbers[:1] if self.masks == "shared" else numbers
                hidden = _read(dataset, masks, box, np.dtype(np.uint8), masks=True) == 0
            if self.alpha:
                hidden = hidden | (_read(dataset, [self.alpha], box, self.dtype) == 0)
        if self.greys is not None:
            x, hidden = self.greys[0][x], hidden | (self.greys[1][x] == 0)
        if self.tolerant:  # Give exactly the nodata value to the cells that GDAL treats as nodata.
            for cells, rule in zip(x, map(self.tolerant.get, numbers), strict=True):
                if rule and (near := near_nodata(cells, *rule)) is not None:
                    cells[near] = rule[0]
        if self.nodata_by_band:
            own = map(self.nodata_by_band.__getitem__, numbers)
            hidden = hidden | np.array(list(map(missing, x, own)))
        if hidden is not False and hidden.any():
            x = np.ma.MaskedArray(x, np.broadcast_to(hidden, x.shape).copy())
        return x if len(box) == 3 else x[0]


def _read(
    dataset: Any, numbers: Sequence[int], box: Box, dtype: np.dtype, masks: bool = False
) -> np.ndarray:
    """Read bands or their masks by rasterio's private `_read`.

    The public `read` takes time quadratic in the number of bands.
    """
    out = np.empty((len(numbers), *box_shape(box[-2:])), dtype)
    return dataset._read(list(numbers), out, gdal.window(box), dtype.name, masks=masks)


def handle_on(opening: Opening, path: str) -> Handle:
    return opening.cleanup.enter_context(closing(Handle(partial(gdal.open_raster, path))))


@contextmanager
def in_use(name: str, handle: Handle) -> Iterator[Any]:
    with failing_to("read", name), gdal.checked(), handle.use() as dataset:
        yield dataset


def raster_source(
    opening: Opening, handle: Handle, only: Sequence[int] = ()
) -> tuple[Source, Reader]:
    """Open the bands numbered in `only`, or by default all bands except alpha.

    If that is a single band, the result has no band axis.
    """
    name = opening.location.name
    with in_use(name, handle) as dataset:
        check_complete(dataset, [n for n in dataset.indexes if n in (opening.bands or [n])])
        alpha = alpha_band(dataset, opening.bands)
        numbers, type_names = only or [n for n in dataset.indexes if n != alpha], dataset.dtypes
        dtype = np.result_type(*map(gdal.numpy_type, {type_names[n - 1] for n in numbers}))
        reader = Reader(name, handle, numbers, dtype, alpha)
        reader, nodata = _with_validity(reader, dataset, opening.options.replaces_nodata)
        array, block = described(dataset, numbers, dtype, nodata), dataset.block_shapes[0]
        if (greys := grey_palette(dataset, array.encoding.get("palette", ()))) is not None:
            reader, array = _by_grey(reader, array, greys)
        check_block(block, dtype)
        if reader.nodata_by_band and dtype.kind in "iu":
            declared = {int(n) for n in reader.nodata_by_band.values() if n is not None}
            array = array._replace(spare_nodata=tuple(sorted(declared)))
        if reader.nodata_by_band or reader.masks or alpha:
            is_shared = not (reader.nodata_by_band or reader.masks == "each")
            array = array._replace(mask="shared" if is_shared else "each")
        if alpha:
            # Read the alpha band through a second file handle. A PNG is decoded only from top to
            # bottom, so on a shared handle, going back for the alpha rows would restart the
            # decoding.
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
                f"{name} is georeferenced by arrays of longitude and latitude, which are not used"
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
            files=tuple(dict.fromkeys([*opening.location.files, *map(file_at, files_of(dataset))])),
        )
    return source, reader


def _by_grey(reader: Reader, array: Description, greys: np.ndarray) -> tuple[Reader, Description]:
    """Make a raster with a grey palette read as grey levels, and not as palette indices.

    Pixels whose palette index is the nodata value are masked.
    """
    if array.nodata is not None:
        greys[1, int(array.nodata)] = 0
    encoding = without(array.encoding, ["palette"]) | {"colours": ((1, "gray"),)}
    array = array._replace(encoding=encoding, nodata=None, mask="" if greys[1].all() else "shared")
    return replace(reader, greys=greys), array


def _with_validity(reader: Reader, dataset: Any, ignores_nodata: bool) -> tuple[Reader, Any]:
    """Set up `reader` to recognise missing cells, and return it with the bands' nodata value.

    The value is None unless all bands share it. Cells that are missing for any other reason, such
    as a mask band, are masked in the arrays that the reader returns.
    """
    nodatas, types, flags = dataset.nodatavals, dataset.dtypes, dataset.mask_flag_enums
    declared = {n: _usable_nodata(nodatas[n - 1], types[n - 1]) for n in reader.numbers}
    kinds = {n: set(flags[n - 1]) for n in reader.numbers}
    if dataset.driver == "PNG" and MaskFlags.per_dataset in flags[0] and dataset.count == 3:
        # GDAL gives each part of a PNG's transparent colour as the nodata value of its band. But
        # only a pixel that has the whole colour is missing, and GDAL's mask shows those pixels.
        declared = dict.fromkeys(declared)
    # Read GDAL's mask if the file has a mask of its own, or if its nodata value is unusable here,
    # as when rasterio has rounded a 64-bit integer. The mask still marks the right pixels.
    needs_masks = any(
        declared[n] is None and not ignores_nodata
        if kind == {MaskFlags.nodata}
        else not kind & {MaskFlags.all_valid, MaskFlags.alpha}
        for n, kind in kinds.items()
    )
    if needs_masks:
        is_shared = len(kinds) == 1 or all(MaskFlags.per_dataset in kind for kind in kinds.values())
        reader = replace(reader, masks="shared" if is_shared else "each")
    # The user has overridden the file's nodata value. For GRIB it is applied nevertheless, since
    # GDAL writes that value into the cells that GRIB's bitmap marks as missing.
    if ignores_nodata:
        return replace(reader, nodata_by_band=declared if dataset.driver == "GRIB" else None), None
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
