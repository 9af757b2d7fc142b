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
from .attributes import Attributes, without
from .coordinates import Coordinate
from .doubts import Doubts
from .georeferencing import Georeferencing

# These are the names of maxpool's own coordinates. No variable in a file has a slash in its name,
# so they cannot clash.
SCALE, OFFSET = "values/scale", "values/offset"  # physical value = stored value * scale + offset
UNITS = "values/units"
NAME = "values/name"  # the name of a band or a channel, such as "red"
TAGS = "values/tags"  # each layer's format-specific metadata, as a mapping
ALPHA = "values/alpha"  # the opacity of each pixel
# the number by which the `band` option selects a band or time step; by default 1, 2, 3, ...
NUMBER = "layer/number"
BOUNDS = "time/bounds"  # the start and the end of each time step, along BOUNDS_DIM
LON, LAT = "position/lon", "position/lat"  # the position of each pixel, in degrees
# each pixel's projected position, if no transform or axes give it
X, Y = "position/x", "position/y"
CLIMATOLOGY = "time/climatology"  # like BOUNDS, for steps such as "every January from 1991 to 2020"
# A coordinate such as "spacing/x" holds a microscope image's pixel positions along that dimension,
# with the pixel size as its attribute "step".
SPACING = "spacing/"
BOUNDS_DIM = "axis/bounds"

# These are the values to assume where an array lacks one of these coordinates.
DEFAULTS = {SCALE: 1.0, OFFSET: 0.0, UNITS: "", NAME: ""}
# These keys of `Description.encoding` say how a file is laid out, so they are kept for a derived
# array such as argmax positions. The other keys apply only to the original values.
STORAGE_KEYS = (
    "columns_first",
    "compressed",
    "fortran",
    "microscopy",
    "north_up",
    "orientation",
    "zarr_format",
)
# This allows 150 years of hourly data on 37 levels, which is 49 million layers.
_MOST_LAYERS = 50_000_000


def check_layers(count: int) -> None:
    """Raise ValueError if there are too many layers to list. A small file can claim any number."""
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
    # format-specific details, passed from a reader to the same format's writer
    encoding: Mapping[str, Any] = {}

    # the dimensions of the map's rows and columns, or empty if unknown
    map_dims: tuple[str, ...] = ()
    georeferencing: Georeferencing = Georeferencing()

    nodata: float | None = None  # the stored value that marks a missing cell
    # Whether reads may return masked arrays: "shared" means one mask for all layers, "each" one for
    # every layer, and "" none.
    mask: Literal["", "shared", "each"] = ""
    spare_nodata: tuple[int, ...] = ()  # the values to try first if an output needs a new nodata
    # If True, cells are written as stored even to a format that cannot record their scale or
    # nodata.
    as_stored: bool = False
    # The file's attributes that seem to give a scale or a nodata value, but are too ambiguous to
    # apply.
    doubts: Doubts = Doubts()

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.dims, self.shape, strict=True))

    @property
    def has_names(self) -> bool:
        return not all(map(is_internal, self.dims))

    @property
    def plane_dims(self) -> tuple[str, ...]:
        """Return the dimensions of rows and columns: the map's if known, else guessed by shape."""
        is_photo = len(self.dims) == 3 and ends_in_colours(self.shape)
        return self.map_dims or (self.dims[:2] if is_photo else self.dims[-2:])

    @property
    def plane(self) -> tuple[int, ...]:
        """Return the axis numbers of the rows and columns."""
        return tuple(map(self.dims.index, self.plane_dims))

    @property
    def plane_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.plane)

    @property
    def layer_sizes(self) -> dict[str, int]:
        """Return the sizes of all dimensions but the rows and columns, in order."""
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
        """The file's coordinates that do not vary along the rows or columns, such as time."""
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
        """Return the coordinate `name`, or its scalar default from `DEFAULTS` if it is absent."""
        return self.coords[name] if name in self.coords else Coordinate.of((), DEFAULTS[name])

    def layer_indices(self, layers: Any) -> dict[str, np.ndarray]:
        """Convert flat layer indices to an index along each dimension but the rows and columns."""
        sizes = self.layer_sizes
        indices = np.unravel_index(layers, tuple(sizes.values())) if sizes else ()
        return dict(zip(sizes, map(np.asarray, indices), strict=True))

    def per_layer(
        self, coordinate: str | Coordinate, layers: np.ndarray | None = None
    ) -> np.ndarray:
        """Return a coordinate's value for each index in `layers`, or for all as a flat array."""
        coordinate = self.coord(coordinate) if isinstance(coordinate, str) else coordinate
        if layers is None:
            check_layers(self.layer_count)
            return coordinate.broadcast(self.layer_sizes).values.ravel()
        taken = coordinate.take(self.layer_indices(layers.ravel()), ["axis/layer"])
        return np.broadcast_to(taken.values, layers.size).reshape(layers.shape)

    def with_coords(self, coords: Mapping[str, Coordinate]) -> Description:
        return self._replace(coords={**self.coords, **coords})

    def without_coords(self, *names: str) -> Description:
        return self._replace(coords=without(self.coords, names))

    def with_missing_cells(self) -> Description:
        """Return this description with a way to mark missing cells: nodata, NaN or a mask."""
        if self.nodata is not None:
            return self
        if self.dtype.kind in "biu":
            return self._replace(mask=self.mask or "shared")
        return self._replace(nodata=np.nan)

    def with_other_values(
        self, name: str, dtype: Any, nodata: float | None, global_attrs: Attributes
    ) -> Description:
        """Describe an array on the same grid that holds another quantity, such as argmax positions.

        The scale, units and other metadata that apply only to this array's values are dropped.
        """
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
