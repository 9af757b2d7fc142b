"""A source with its rows and columns last, or with only some of its layers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from ...boxes import Box, assembled, box_shape
from ...formats.metadata import CFMetadata, Metadata
from ...labels.georeferencing import LonLat
from ...labels.layers import layer_axes, layer_numbers
from ..source import Read, Source


def upright(whole: Source) -> Source:
    """The layers' axes first, then the rows, then the columns."""
    ndim = len(whole.shape)
    order = [*layer_axes(ndim, whole.plane), *whole.plane]
    arranged = itemgetter(*order)
    return whole._replace(
        shape=arranged(whole.shape),
        read=partial(_read_transposed, whole.read, order),
        chunks=whole.chunks and arranged(whole.chunks),
        dims=whole.dims and arranged(whole.dims),
        map_axes=(ndim - 2, ndim - 1),
    )


def _read_transposed(read: Read, order: list[int], box: Box) -> np.ndarray:
    return read(tuple(box[order.index(axis)] for axis in range(len(box)))).transpose(order)


def bands(
    whole: Source, numbers: Sequence[int] | None = None, *, keep_axis: bool = False
) -> Source:
    """The layers of these `numbers`, by default all, as (layers, rows, columns).

    A single layer is (rows, columns), unless the layer axis is to be kept. A line is one row.
    """
    ndim, known = len(whole.shape), layer_numbers(whole)
    index = {number: at for at, number in enumerate(known)}
    numbers = list(known if numbers is None else numbers)
    for number in numbers:
        if number not in index:
            choice = f"bands {known[0]} to {known[-1]}" if known[1:] else f"band {known[0]}"
            raise ValueError(f"--band {number} is not a band of data; {whole.name} has {choice}")
    picked = [index[number] for number in numbers]
    plane = whole.plane if ndim > 1 else (0,)
    axes = layer_axes(ndim, plane)
    sizes = [whole.shape[axis] for axis in axes]
    places = np.transpose(np.unravel_index(picked, sizes)) if axes else np.empty((len(picked), 0))
    depth = whole.chunks[axes[-1]] if whole.chunks and axes else 1
    kept = 3 if keep_axis or len(picked) > 1 else 2

    def arranged(per_axis: Sequence[int], layers: int) -> tuple[int, ...]:
        return (layers, *(1, *(per_axis[axis] for axis in plane))[-2:])[-kept:]

    view = whole._replace(
        shape=arranged(whole.shape, len(picked)),
        read=_Picking(whole.read, plane, axes, [tuple(map(int, place)) for place in places], depth),
        chunks=whole.chunks and arranged(whole.chunks, min(depth, len(picked))),
        packing=tuple(whole.packing[i] for i in picked)
        if whole.scales_differ
        else whole.packing[:1],
        dims=(),
        map_axes=(kept - 2, kept - 1),
        band_numbers=numbers,
        layer_shape=None,
        cf=None,
    )
    if whole.dims and ndim > 1:
        first = whole.dims[axes[0]] if len(axes) == 1 else "band"
        dims = (first, *(whole.dims[axis] for axis in plane))[-kept:]
        along = {whole.dims[axis]: at for axis, at in zip(axes, places.T, strict=True)}
        view = view._replace(dims=dims, cf=whole.cf and _picked_cf(whole.cf, dims, along))
    if (place := whole.georeferencing) and place.lon_lat:
        lon_lat = partial(_lon_lat_of_picked, place.lon_lat, picked)
        view = view._replace(georeferencing=place._replace(lon_lat=lon_lat))
    if whole.microscopy and picked != list(range(len(known))):
        view = view._replace(microscopy=whole.microscopy.only(whole.map_dims))
    if len(picked) == 1 and whole.storage.masks_differ:  # one band's can be a plain mask
        view = view._replace(storage=whole.storage._replace(masks_differ=False, has_mask=True))
    if whole.metadata and picked != list(range(len(known))):
        view = view._replace(metadata=_picked_metadata(whole.metadata, picked))
    return view


def _lon_lat_of_picked(lon_lat: LonLat, picked: Sequence[int], layer: int = 0) -> Any:
    return lon_lat(picked[layer])


@dataclass(frozen=True)
class _Picking:
    read: Read
    plane: Sequence[int]
    axes: Sequence[int]  # of the layers
    places: list[tuple[int, ...]]  # of each picked layer, along those axes
    depth: int  # of a chunk, along the last of them

    def __call__(self, box: Box) -> np.ndarray:
        layers, area = box[0] if len(box) == 3 else slice(0, 1), box[-2:]
        sides = dict(zip(self.plane, area[-len(self.plane) :], strict=True))
        wanted, parts = self.places[layers], []
        for start, stop in self._runs(wanted):
            low, high = min(wanted[start:stop]), max(wanted[start:stop])
            ends = zip(self.axes, low, high, strict=True)
            sides |= {axis: slice(first, last + 1) for axis, first, last in ends}
            x = self.read(tuple(sides[axis] for axis in sorted(sides)))
            x = x.transpose(*self.axes, *self.plane).reshape(-1, *box_shape(area))
            picks = [place[-1] - low[-1] if place else 0 for place in wanted[start:stop]]
            x = x if picks == list(range(len(x))) else x[picks]
            parts.append(((slice(start, stop), *area), x))
        x = assembled((slice(0, len(wanted)), *area), parts)
        return x if len(box) == 3 else x[0]

    def _runs(self, places: list[tuple[int, ...]]) -> list[tuple[int, int]]:
        """Layers are read together if they follow each other, or lie in one chunk."""

        def together(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
            is_near = not a or b[-1] == a[-1] + 1 or a[-1] // self.depth == b[-1] // self.depth
            return a[:-1] == b[:-1] and is_near

        cuts = [i for i in range(1, len(places)) if not together(places[i - 1], places[i])]
        return list(zip([0, *cuts], [*cuts, len(places)], strict=True))


def _picked_cf(cf: CFMetadata, dims: tuple[str, ...], along: dict[str, np.ndarray]) -> CFMetadata:
    """`along` has the picked layers' places along each of their former dimensions."""
    layer_dims, plane = dims[:-2], dims[-2:]
    places = {dim: at if layer_dims else at[0] for dim, at in along.items()}
    coordinates = {}
    for name, coordinate in cf.coordinates.items():
        if set(coordinate.dims) <= set(plane):
            coordinates[name] = coordinate
        elif set(coordinate.dims) <= {*places, *plane}:  # WRF's longitudes have a time axis
            layers = [dim for dim in coordinate.dims if dim in places]
            others = [dim for dim in coordinate.dims if dim not in places]
            order = [coordinate.dims.index(dim) for dim in (*layers, *others)]
            pick = itemgetter((*(places[dim] for dim in layers), ...))
            picked = coordinate.then(partial(np.transpose, axes=order)).then(pick)
            coordinates[name] = picked._replace(dims=(*layer_dims, *others))
    if set(dims) <= set(cf.dims):
        dims = tuple(dim for dim in cf.dims if dim in dims)
    return cf._replace(dims=dims, coordinates=coordinates)


def _picked_metadata(metadata: Metadata, picked: Sequence[int]) -> Metadata:
    layers = metadata.layers
    kept = [layers[i] for i in picked]
    if not Metadata(tuple(kept)).is_rgb and not (metadata.palette and picked == [0]):
        kept = [band._replace(colour="undefined") for band in kept]
    alpha = [metadata.bands[metadata.alpha - 1]] if metadata.alpha else []
    return Metadata((*kept, *alpha), metadata.tags, metadata.palette if picked == [0] else None)
