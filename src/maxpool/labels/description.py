"""The one description of an array, on xarray's model: dimensions, coordinates and attributes.

Each format turns its own metadata into a `Description`, and back. Whatever can differ from one
layer to the next is a coordinate, so `operations` carries it along without knowing what it is.
A layer is one position along all the axes but the rows and columns, such as a band or a time step.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np

from ..arguments import ends_in_colours
from .attributes import Attributes
from .coordinates import Coordinate
from .doubts import Doubts
from .georeferencing import Georeferencing

# maxpool's own coordinates. No file has a slash in a name, so these cannot clash with a file's.
SCALE, OFFSET = "values/scale", "values/offset"  # physical value = stored value * scale + offset
UNITS = "values/units"
NAME = "values/name"  # the name of a band or a channel, such as "red"
TAGS = "values/tags"  # a mapping for each layer, which only its own format looks into
ALPHA = "values/alpha"  # the opacity of each pixel
NUMBER = "layer/number"  # what the argument `band` calls a layer; by default 1, 2, 3, ...
BOUNDS = "time/bounds"  # the start and the end of each time step, along BOUNDS_DIM
LON, LAT = "position/lon", "position/lat"  # the position of each pixel, in degrees
X, Y = "position/x", "position/y"  # its projected position, where no transform or axes give that
CLIMATOLOGY = "time/climatology"  # like BOUNDS, for steps such as "every January from 1991 to 2020"
SPACING = "spacing/"  # before a dimension's name, for a microscope; see `Coordinate.spaced`
BOUNDS_DIM = "axis/bounds"

DEFAULTS = {SCALE: 1.0, OFFSET: 0.0, UNITS: "", NAME: ""}  # what an absent coordinate stands for
# These keys of `encoding` say how to store any array. The others describe the present values.
STORAGE_KEYS = (
    "columns_first",
    "compressed",
    "fortran",
    "microscopy",
    "north_up",
    "orientation",
    "zarr_format",
)
_MOST_LAYERS = 50_000_000  # 150 years of hours on 37 levels are 49 million


def check_layers(count: int) -> None:
    """Call this before listing `count` layers, since a small file can declare any number."""
    if count > _MOST_LAYERS:
        raise ValueError(
            f"the job would list {count:,} layers, which is past the limit of {_MOST_LAYERS:,}; "
            "choose some with `band`"
        )


def is_internal(name: object) -> bool:
    """Return True for a coordinate or a dimension whose name is maxpool's own, not a file's."""
    return isinstance(name, str) and "/" in name


def unnamed_dims(ndim: int) -> tuple[str, ...]:
    return tuple(f"axis/{axis}" for axis in range(ndim))


class Description(NamedTuple):
    """Everything that is known about an array, except its cells."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    name: str = ""  # the name of the variable, in a format that has variables
    coords: Mapping[str, Coordinate] = {}
    attrs: Attributes = {}
    global_attrs: Attributes = {}  # the attributes of the whole file
    encoding: Mapping[str, Any] = {}  # what only a format's reader and writer understand

    map_dims: tuple[str, ...] = ()  # the rows and the columns, if they are known
    georeferencing: Georeferencing = Georeferencing()

    nodata: float | None = None  # the stored value that marks a missing cell
    # The cells may come as masked arrays, with one mask that all layers share or one for each.
    mask: Literal["", "shared", "each"] = ""
    spare_nodata: tuple[int, ...] = ()  # the values to try first if an output needs a new nodata
    # True if even an output that cannot record the packing or nodata gets the cells as they are.
    as_stored: bool = False
    doubts: Doubts = Doubts()  # what the file may declare about its values, and is not applied

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.dims, self.shape, strict=True))

    @property
    def has_names(self) -> bool:
        return not all(map(is_internal, self.dims))

    @property
    def plane_dims(self) -> tuple[str, ...]:
        """The rows and columns: the map's, else a photo's first two axes, else the last two."""
        is_photo = len(self.dims) == 3 and ends_in_colours(self.shape)
        return self.map_dims or (self.dims[:2] if is_photo else self.dims[-2:])

    @property
    def plane(self) -> tuple[int, ...]:
        """The numbers of the axes in `plane_dims`."""
        return tuple(map(self.dims.index, self.plane_dims))

    @property
    def plane_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.plane)

    @property
    def layer_sizes(self) -> dict[str, int]:
        """The lengths of the other dimensions. Layers count along them in row-major order."""
        plane = self.plane_dims
        return {dim: size for dim, size in self.sizes.items() if dim not in plane}

    @property
    def layer_count(self) -> int:
        return prod(self.layer_sizes.values())

    @property
    def layer_numbers(self) -> Sequence[int]:
        if NUMBER in self.coords:
            return self.per_layer(NUMBER).tolist()
        return range(1, self.layer_count + 1)

    @property
    def layer_coords(self) -> dict[str, Coordinate]:
        """The file's own coordinates that have one value for each layer, such as its time."""
        dims = self.layer_sizes.keys()
        return {
            name: coordinate
            for name, coordinate in self.coords.items()
            if not is_internal(name) and set(coordinate.dims) <= dims
        }

    @property
    def is_georeferenced(self) -> bool:
        return LON in self.coords or any(self.georeferencing._replace(crs=None))

    @property
    def is_scaled(self) -> bool:
        return any((self.coord(name).values != DEFAULTS[name]).any() for name in (SCALE, OFFSET))

    def scales_differ(self, dims: Sequence[str] | None = None) -> bool:
        """Return True if the scale or the offset changes along any of `dims`, by default all."""
        return any(self.coord(name).varies(dims or self.dims) for name in (SCALE, OFFSET))

    def coord(self, name: str) -> Coordinate:
        """Return a coordinate, or the default of one that `DEFAULTS` lists."""
        return self.coords[name] if name in self.coords else Coordinate.of((), DEFAULTS[name])

    def per_layer(
        self, coordinate: str | Coordinate, layers: np.ndarray | None = None
    ) -> np.ndarray:
        """Return a coordinate's value for each index in `layers`, or for all as a flat array."""
        coordinate = self.coord(coordinate) if isinstance(coordinate, str) else coordinate
        sizes = self.layer_sizes
        if layers is None:
            check_layers(self.layer_count)
            return coordinate.broadcast(sizes).values.ravel()
        indices = np.unravel_index(layers.ravel(), tuple(sizes.values())) if sizes else ()
        taken = coordinate.take(dict(zip(sizes, indices, strict=True)), ["axis/layer"])
        return np.broadcast_to(taken.values, layers.size).reshape(layers.shape)

    def with_coords(self, coords: Mapping[str, Coordinate]) -> Description:
        return self._replace(coords={**self.coords, **coords})

    def without_coords(self, *names: str) -> Description:
        return self._replace(coords={n: c for n, c in self.coords.items() if n not in names})

    def with_missing_cells(self) -> Description:
        """Return a description that can mark missing cells, even if this one has none."""
        if self.nodata is not None:
            return self
        if self.dtype.kind in "biu":
            return self._replace(mask=self.mask or "shared")
        return self._replace(nodata=np.nan)

    def with_other_values(
        self, name: str, dtype: Any, nodata: float | None, global_attrs: Attributes
    ) -> Description:
        """Describe other values on the same axes, such as the positions of the maxima."""
        return self._replace(
            dtype=np.dtype(dtype),
            name=name if self.name else "",
            coords={n: c for n, c in self.coords.items() if not n.startswith("values/")},
            attrs={key: value for key, value in self.attrs.items() if key == "grid_mapping"},
            global_attrs=global_attrs,
            encoding={key: value for key, value in self.encoding.items() if key in STORAGE_KEYS},
            nodata=nodata,
            mask="",
            spare_nodata=(),
            as_stored=True,
            doubts=Doubts(),
        )
