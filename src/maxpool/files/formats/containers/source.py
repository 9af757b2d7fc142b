"""One variable of a container as a source, with what CF says that it means."""

from __future__ import annotations

import os
import posixpath
from functools import partial
from math import prod

import numpy as np

from .... import dtypes
from ....conventions import grid_mapping, grids, missing, packing
from ....conventions.attributes import Attributes
from ....conventions.axes import geographic_direction, map_axes
from ....conventions.missing import Missing
from ...chunks import RecentChunks
from ...layers import layer_numbers
from ...metadata import CFMetadata, Coordinate
from ...reporting import Note
from ...source import Box, Source, Storage, check_block, contiguous_chunks, whole_box
from .variables import Container, Variable, chosen, reading

# These are read into something else, and written afresh from it.
_STRUCTURAL = frozenset(
    [*missing.FLAGS, "_Unsigned", "coordinates", "bounds", "climatology", "ancillary_variables"]
)
_LARGEST_PARALLEL_CHUNK_BYTES = 128 << 20  # each thread would hold one


def open_layered(
    name: str, container: Container, variable: str | None, note: Note, *, north_up: bool = False
) -> Source:
    """A variable of a NetCDF or HDF5 file, whose layers are bands, as GDAL has them."""
    paths = container.data_paths()
    offered = [path for path in paths if len(container.variables[path].shape) > 1] or paths
    path = chosen(name, variable, offered, list(container.variables))
    if variable is None and (lines := [other for other in paths if other != path]):
        note(f"{name} also has arrays of one axis, which are not read: {', '.join(lines)}")
    source = VariableSource(name, container, path, note, north_up=north_up)
    if len(source.shape) > 2 and (source.dims or len(source.shape) == 3):
        count = len(layer_numbers(source))
        source.layer_shape = (count,) if count > 1 else ()
    return source


class VariableSource(Source):
    """With `north_up`, an axis that runs northwards is turned over."""

    def __init__(
        self, name: str, container: Container, path: str, note: Note, *, north_up: bool = False
    ) -> None:
        variable = container.variables[path]
        attrs, chunks = variable.attrs, variable.chunks
        super().__init__(name, variable.shape, packing.meant_type(variable.dtype, attrs))
        self.chunks = tuple(map(min, chunks or contiguous_chunks(self), self.shape))
        chunk_bytes = prod(self.chunks) * self.dtype.itemsize
        self.sequential = chunk_bytes > _LARGEST_PARALLEL_CHUNK_BYTES
        self.files, self.storage = (os.path.abspath(name),), Storage(compressed=variable.compressed)
        self._close, self._cells = container.close, RecentChunks(variable)
        self._missing = Missing.of(attrs, variable.dtype)
        self.nodata = _plain(self._missing.nodata(self.dtype))
        scale, offset = packing.scale_and_offset(attrs)
        self.scales, self.offsets = (scale,), (offset,)
        self._turned: int | None = None
        self.dims = variable.dims if len(set(variable.dims)) == len(self.shape) else ()
        with reading(name):
            check_block(chunks or (), variable.dtype)
            self.labels = self._labels(container, path)
            if self.dims and all(self.shape):
                self._place(self.labels, container.grid_mappings(path), north_up)
        if self._turned is not None:
            dim = self.dims[self._turned]
            note(f"{name} has {dim} from south to north; it is turned, so that north is up")

    def _labels(self, container: Container, path: str) -> CFMetadata:
        coordinates = {}
        if self.dims:
            for other in container.coordinates(path):
                found = container.variables[other]
                load = partial(_unpacked, self.name, found)
                coordinates[posixpath.basename(other)] = Coordinate(found.dims, _about(found), load)
            for other in container.grid_mappings(path):
                attrs = _about(container.variables[other])
                coordinates[posixpath.basename(other)] = Coordinate.of((), 0, attrs)
        group, _, variable = path.rpartition("/")
        own = container.variables[path]
        attrs = _without(missing.with_stored_limits(own.attrs, own.dtype), _STRUCTURAL)
        group_attrs = {**container.groups.get("", {}), **container.groups.get(group, {})}
        return CFMetadata(
            variable, self.dims, attrs, coordinates, _without(group_attrs, _STRUCTURAL)
        )

    def _place(self, labels: CFMetadata, mappings: list[str], north_up: bool) -> None:
        coordinates = dict(labels.coordinates)
        along = _axis_coordinates(self.dims, coordinates)
        attrs = {dim: coordinates[name].attrs for dim, name in along.items()}
        mapping = _main_mapping(labels, [posixpath.basename(path) for path in mappings])
        is_map = bool(mappings or grid_mapping.georeferencing(mapping).crs)
        rows, cols = map_axes(self.dims, attrs, is_map=is_map)

        def axis(at: int) -> grids.MapAxis | None:
            if (name := along.get(self.dims[at])) is None:
                return None
            centres, about = coordinates[name].load(), coordinates[name].attrs
            is_numeric = centres.dtype.kind in "iuf"
            return grids.MapAxis(name, centres.astype(float), about) if is_numeric else None

        northing = axis(rows) if north_up and rows is not None else None
        if rows is not None and northing and northing.centres[0] < northing.centres[-1]:
            self._turned = rows
            coordinates = {name: _turned(c, self.dims[rows]) for name, c in coordinates.items()}
            self.labels = labels._replace(coordinates=coordinates)
        swath = _swath(coordinates)
        if rows is None or cols is None:
            if swath:
                rows, cols = sorted(map(self.dims.index, swath[0].dims))
            elif len(self.dims) > 1 and (is_map or self.dims[-2:] == ("y", "x")):
                rows, cols = len(self.dims) - 2, len(self.dims) - 1
            else:
                return
        self.map_axes, plane = (rows, cols), (self.dims[rows], self.dims[cols])
        place = grids.georeferencing(axis(rows), axis(cols), mapping)
        if swath and set(swath[0].dims) == set(plane):
            place = place._replace(lon_lat=partial(_lon_lat, swath, plane))
        self.placement = None if place.is_empty else place

    def close(self) -> None:
        if self._close is not None:
            self._close()

    def replace_nodata(self, value: float) -> None:
        super().replace_nodata(value)
        self._missing = self._missing._replace(flags=())
        if self.nodata is None:
            self.nodata = _plain(self._missing.nodata(self.dtype))

    def read(self, box: Box) -> np.ndarray:
        at = self._turned
        if at is not None:
            size = self.shape[at]
            box = (*box[:at], slice(size - box[at].stop, size - box[at].start), *box[at + 1 :])
        with reading(self.name):
            x = self._cells.read(box).astype(self.dtype, copy=False)
        nodata = self.nodata
        if self.dtype.kind != "c":
            nodata = None if nodata is None else dtypes.scalar_of(self.dtype, "nodata", nodata)
            x = self._missing.unified(x, nodata)
        return x if at is None else np.flip(x, at)


def _plain(value: np.generic | None) -> float | None:
    return None if value is None else value.item()


def _without(attrs: Attributes, keys: frozenset[str]) -> Attributes:
    return {key: value for key, value in attrs.items() if key not in keys}


def _about(coordinate: Variable) -> Attributes:
    """What holds of a coordinate that is unpacked, and may come to reach past its range."""
    stale = {*packing.ATTRIBUTES, *missing.LIMITS, "actual_range"}
    return _without(coordinate.attrs, _STRUCTURAL | stale)


def _unpacked(name: str, variable: Variable) -> np.ndarray:
    attrs = _without(variable.attrs, frozenset(missing.LIMITS))  # often -180 to 180 for 0 to 360
    with reading(name):
        check_block(variable.chunks or (), variable.dtype)
        x = np.asarray(variable.read(whole_box(variable.shape)))
    if x.dtype.kind not in "iuf":
        return x
    x = x.astype(packing.meant_type(variable.dtype, attrs).newbyteorder("="))
    hidden = np.isin(x, Missing.of(attrs, variable.dtype).flags)
    if packing.is_packed(attrs):
        scale, offset = packing.scale_and_offset(attrs)
        x = x.astype(float) * scale + offset
    return np.where(hidden, np.nan, x) if hidden.any() else x


def _turned(coordinate: Coordinate, dim: str) -> Coordinate:
    if dim not in coordinate.dims:
        return coordinate
    return coordinate.then(partial(np.flip, axis=coordinate.dims.index(dim)))


def _axis_coordinates(dims: tuple[str, ...], coordinates: dict[str, Coordinate]) -> dict[str, str]:
    """For each dimension the coordinate of its own name, else its latitudes or longitudes."""
    along = {
        c.dims[0]: name
        for name, c in coordinates.items()
        if len(c.dims) == 1 and geographic_direction(name, c.attrs)
    }
    is_track = len(along) == 1  # one dimension has both: stations, not a grid
    own = {dim: dim for dim in dims if dim in coordinates and coordinates[dim].dims == (dim,)}
    return own if is_track else along | own


def _main_mapping(labels: CFMetadata, names: list[str]) -> Attributes:
    """The grid mapping for the axes' own coordinates. Without one, the variable may hold a WKT."""
    users = grid_mapping.names(labels.attrs)
    names = sorted(names, key=lambda name: not set(users.get(name, ())) <= set(labels.dims))
    return labels.coordinates[names[0]].attrs if names else labels.attrs


def _swath(coordinates: dict[str, Coordinate]) -> tuple[Coordinate, Coordinate] | None:
    """The longitudes and latitudes of every cell, if there are such."""
    ways = {geographic_direction(n, c.attrs): c for n, c in coordinates.items() if len(c.dims) == 2}
    is_pair = "x" in ways and "y" in ways and set(ways["x"].dims) == set(ways["y"].dims)
    return (ways["x"], ways["y"]) if is_pair else None


def _lon_lat(swath: tuple[Coordinate, ...], plane: tuple[str, ...]) -> tuple[np.ndarray, ...]:
    return tuple(c.load() if c.dims == plane else c.load().T for c in swath)
