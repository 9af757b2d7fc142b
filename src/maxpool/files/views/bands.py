"""Other ways to see a source: with its rows and columns last, some layers only, or unpacked."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from operator import itemgetter

import numpy as np

from ... import dtypes
from .. import samples
from ..cf import without_limits
from ..layers import layer_axes, layer_numbers
from ..metadata import Band, CFMetadata, Metadata
from ..source import Box, Source, Storage, box_shape


class View(Source):
    """Described as `whole` is, and read from it, until a subclass or its maker says otherwise."""

    def __init__(self, whole: Source) -> None:
        for name in Source.__annotations__:
            setattr(self, name, getattr(whole, name))
        self.whole = whole

    def read(self, box: Box) -> np.ndarray:
        return self.whole.read(box)

    def read_alpha(self, box: Box) -> np.ndarray | None:
        return self.whole.read_alpha(box)


class Upright(View):
    """The layers' axes first, then the rows, then the columns."""

    def __init__(self, whole: Source) -> None:
        super().__init__(whole)
        ndim = len(whole.shape)
        self._order = [*layer_axes(ndim, whole.plane), *whole.plane]
        arranged = itemgetter(*self._order)
        self.shape, self.map_axes = arranged(whole.shape), (ndim - 2, ndim - 1)
        self.dims = whole.dims and arranged(whole.dims)
        self.chunks = whole.chunks and arranged(whole.chunks)

    def read(self, box: Box) -> np.ndarray:
        stored = tuple(box[self._order.index(axis)] for axis in range(len(box)))
        return self.whole.read(stored).transpose(self._order)


class Layers(View):
    """The layers of these `numbers`, by default all, as (layers, rows, columns).

    A single layer is (rows, columns), unless the layer axis is to be kept. A line is one row.
    """

    def __init__(
        self, whole: Source, numbers: Sequence[int] | None = None, *, keep_axis: bool = False
    ) -> None:
        super().__init__(whole)
        ndim, known = len(whole.shape), layer_numbers(whole)
        self.band_numbers = list(known if numbers is None else numbers)
        for number in self.band_numbers:
            if number not in known:
                choice = f"bands {known[0]} to {known[-1]}" if known[1:] else f"band {known[0]}"
                raise ValueError(f"--band {number} is not a band of data; {self.name} has {choice}")
        picked = list(map(known.index, self.band_numbers))
        self._plane = whole.plane if ndim > 1 else (0,)
        self._axes = layer_axes(ndim, self._plane)
        sizes = [whole.shape[axis] for axis in self._axes]
        self._places = np.unravel_index(picked, sizes) if sizes else ()
        kept = 3 if keep_axis or len(picked) > 1 else 2

        def arranged(per_axis: Sequence[int], layers: int) -> tuple[int, ...]:
            return (layers, *(1, *(per_axis[axis] for axis in self._plane))[-2:])[-kept:]

        self.shape = arranged(whole.shape, len(picked))
        if whole.chunks:
            depth = min(whole.chunks[self._axes[-1]], len(picked)) if sizes else 1
            self.chunks = arranged(whole.chunks, depth)
        self.map_axes, self.layer_shape = (kept - 2, kept - 1), None
        self.scales, self.offsets = (
            tuple(per_layer[i] for i in picked) if len(per_layer) > 1 else per_layer
            for per_layer in (whole.scales, whole.offsets)
        )
        self.dims, self.labels = (), None
        if whole.dims and ndim > 1:
            first = whole.dims[self._axes[0]] if len(sizes) == 1 else "band"
            self.dims = (first, *(whole.dims[axis] for axis in self._plane))[-kept:]
            self.labels = whole.labels and self._labels(whole.labels)
        if len(picked) == 1 and whole.storage.masks_differ:  # one band's can be a plain mask
            self.storage = whole.storage._replace(masks_differ=False, has_mask=True)
        if whole.metadata and picked != list(range(len(known))):
            self.metadata = _with_layers(whole.metadata, picked)

    def _labels(self, labels: CFMetadata) -> CFMetadata:
        layer_dims, plane = self.dims[:-2], self.dims[-2:]
        places = {
            self.whole.dims[axis]: at if layer_dims else at[0]
            for axis, at in zip(self._axes, self._places, strict=True)
        }
        coordinates = {}
        for name, coordinate in labels.coordinates.items():
            if set(coordinate.dims) <= set(plane):
                coordinates[name] = coordinate
            elif set(coordinate.dims) <= places.keys():
                pick = itemgetter((*(places[dim] for dim in coordinate.dims), ...))
                coordinates[name] = coordinate.then(pick)._replace(dims=layer_dims)
        is_kept = set(self.dims) <= set(labels.dims)
        dims = tuple(dim for dim in labels.dims if dim in self.dims) if is_kept else self.dims
        return labels._replace(dims=dims, coordinates=coordinates)

    def read(self, box: Box) -> np.ndarray:
        layers = box[0] if len(box) == 3 else slice(0, 1)
        places = [
            tuple(int(at[i]) for at in self._places) for i in range(layers.start, layers.stop)
        ]
        area = dict(zip(self._plane, box[-len(self._plane) :], strict=True))
        parts = []
        for first, count in _runs(places):
            sides = area | {
                axis: slice(at, at + 1) for axis, at in zip(self._axes, first, strict=True)
            }
            if first:
                sides[self._axes[-1]] = slice(first[-1], first[-1] + count)
            x = self.whole.read(tuple(sides[axis] for axis in sorted(sides)))
            parts.append(x.transpose(*self._axes, *self._plane).reshape(-1, *box_shape(box[-2:])))
        join = np.ma.concatenate if any(map(dtypes.is_masked, parts)) else np.concatenate
        x = parts[0] if len(parts) == 1 else join(parts)
        return x if len(box) == 3 else x[0]


def _runs(places: list[tuple[int, ...]]) -> list[tuple[tuple[int, ...], int]]:
    """Layers that follow each other along the last of their axes: the first, and how many."""

    def line(item: tuple[int, tuple[int, ...]]) -> tuple[object, ...]:
        i, place = item
        return (*place[:-1], place[-1] - i) if place else (i,)

    runs = [list(run) for _, run in itertools.groupby(enumerate(places), line)]
    return [(run[0][1], len(run)) for run in runs]


def _with_layers(metadata: Metadata, picked: Sequence[int]) -> Metadata:
    layers = metadata.layers
    bands = [layers[i] for i in picked]
    if not Metadata(tuple(bands)).is_rgb and not (metadata.palette and picked == [0]):
        bands = [band._replace(colour="undefined") for band in bands]
    alpha = [metadata.bands[metadata.alpha - 1]] if metadata.alpha else []
    return Metadata((*bands, *alpha), metadata.tags, metadata.palette if picked == [0] else None)


class Physical(View):
    """The values that the samples stand for, as float64, with NaN for missing ones."""

    def __init__(self, whole: Source) -> None:
        super().__init__(whole)
        self.dtype, self.nodata, self.masked = np.dtype(float), None, False
        self.scales, self.offsets = (1.0,), (0.0,)
        self.storage = _plain_storage(whole)
        self.labels = whole.labels and without_limits(whole.labels)
        if whole.metadata:
            bands = (band._replace(scale=1.0, offset=0.0) for band in whole.metadata.layers)
            self.metadata = Metadata(tuple(bands), whole.metadata.tags).without_nodata_tags()

    def read(self, box: Box) -> np.ndarray:
        return samples.physical(self.whole, box, self.whole.read(box))


def on_grid_of(
    source: Source, variable: str, dtype: np.dtype, nodata: float | None, tags: Mapping[str, str]
) -> Source:
    """Describes other values, such as positions, that have the axes and the place of `source`.

    The `tags` become those of a GeoTIFF, or the global attributes of NetCDF and Zarr.
    """
    view = View(source)
    view.dtype, view.nodata, view.masked = np.dtype(dtype), nodata, False
    view.scales, view.offsets, view.storage = (1.0,), (0.0,), _plain_storage(source)
    if source.labels is not None and source.labels.dims:
        attrs = {key: item for key, item in source.labels.attrs.items() if key == "grid_mapping"}
        view.labels = source.labels._replace(variable=variable, attrs=attrs, group_attrs=tags)
    else:
        view.labels = None
    is_raster = source.map_axes is not None or len(source.shape) in (2, 3)
    count = len(layer_numbers(source)) if is_raster else 1
    view.metadata = Metadata((Band(),) * count, {None: tags} if tags else {})
    return view


def _plain_storage(source: Source) -> Storage:
    return Storage(compressed=source.storage.compressed, zarr_format=source.storage.zarr_format)
