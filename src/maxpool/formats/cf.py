"""Turn a description into the variables and attributes of the CF conventions, for NetCDF and Zarr.

The package `containers` does the reverse, for reading.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from ..labels import dates, grid_mapping, grids, packing
from ..labels.attributes import Attributes, numbers, text
from ..labels.axes import claimed_direction, geographic_direction, has_map_units
from ..labels.coordinates import Coordinate
from ..labels.description import (
    BOUNDS,
    CLIMATOLOGY,
    NAME,
    NUMBER,
    OFFSET,
    SCALE,
    UNITS,
    Description,
    is_internal,
)

USUAL_VARIABLE = "band_data"  # rioxarray gives this name to the variable that holds a raster.
# These attributes name other variables. Each maps to the attributes that must be dropped with it.
_REFERENCES: dict[str, tuple[str, ...]] = {
    "formula_terms": ("computed_standard_name",),
    "mesh": ("location",),
    **dict.fromkeys(["ancillary_variables", "bounds", "cell_measures", "climatology", "edges"], ()),
    **dict.fromkeys(["coordinates", "geometry", "grid_mapping", "nodes", "quantization"], ()),
    **dict.fromkeys(["coordinate_interpolation", "location_index_set", "_CoordinateAxes"], ()),
}
# These cell methods are valid only if the time axis has climatology bounds.
_CLIMATOLOGICAL = re.compile(r"\b(within|over) (years|days)\b")


def encoded(array: Description, *, states_map: bool = True) -> Description:
    """Return the array's metadata as CF coordinates and attributes only, ready to be written.

    If `states_map` is true, axis attributes and a grid mapping are written out even where the input
    left its georeferencing implicit, since GDAL cannot locate the array without them.
    """
    if array.map_dims and array.has_names:
        array = _with_map(array, states_map)
    coords = {name: c for name, c in array.coords.items() if not is_internal(name)}
    coords = _with_bounds(array, _band_coordinates(array) | coords)
    dims = tuple(f"dim_{at}" if is_internal(d) else d for at, d in enumerate(array.dims))
    attrs, global_attrs = variable_attributes(array), dict(array.global_attrs)
    # If the input was a raster and not a NetCDF-like variable, its metadata tags become global
    # attributes. Drop those whose names are not valid attribute names.
    if not array.encoding.get("from_variable"):
        global_attrs = {key: tag for key, tag in global_attrs.items() if key.isidentifier()}
    if numbers(attrs, "actual_range"):
        del attrs["actual_range"]
    bounds = [name for name, c in coords.items() if not set(c.dims) <= set(dims)]
    if auxiliary := [name for name in coords if name not in (*dims, *bounds)]:
        attrs["coordinates"] = " ".join(auxiliary)
    # Name the bounds variables in the global `coordinates` attribute. Otherwise xarray takes them
    # for data variables, and `open_dataarray` refuses a file that has more than one.
    if bounds:
        global_attrs["coordinates"] = " ".join(bounds)
    name = array.name or array.encoding.get("variable", "")
    is_free = array.name or (name.isidentifier() and name not in (*dims, *coords))
    name = name if is_free else USUAL_VARIABLE
    present = [name, *coords, *text(global_attrs, "external_variables").split()]
    is_climatology = any("climatology" in c.attrs for c in coords.values())
    if _CLIMATOLOGICAL.search(text(attrs, "cell_methods")) and not is_climatology:
        del attrs["cell_methods"]
    return array._replace(
        name=name,
        dims=dims,
        coords={n: c._replace(attrs=_without_absent(c.attrs, present)) for n, c in coords.items()},
        attrs=_without_absent(attrs, present),
        global_attrs=global_attrs,
    )


def variable_attributes(array: Description) -> dict[Any, Any]:
    """Return the array's attributes, with its scale, offset, units and band names added."""
    attrs = dict(array.attrs)
    if not array.scales_differ():
        scale, offset = (array.coord(name).values.flat[0].item() for name in (SCALE, OFFSET))
        # Reuse the input's own scale and offset attributes if they still hold. CF readers unpack to
        # the dtype of those attributes, so rewriting them as float64 would change the data's type.
        stored = array.encoding.get("packing", {})
        if packing.scale_and_offset(stored) == (scale, offset):
            attrs |= stored
        elif array.is_scaled:
            attrs |= {"scale_factor": scale, "add_offset": offset}
    elif array.as_stored:  # CF has no scale for each band, so use rioxarray's attributes.
        attrs |= {"scales": array.per_layer(SCALE), "offsets": array.per_layer(OFFSET)}
    for key, coordinate in (("units", array.coord(UNITS)), ("long_name", array.coord(NAME))):
        texts = coordinate.values.ravel().tolist()
        if any(texts) and (key == "units" or coordinate.dims in ((), ("band",))):
            # If the bands differ, write a list as rioxarray does.
            attrs[key] = texts[0] if len(set(texts)) == 1 else texts
    return attrs


def _band_coordinates(array: Description) -> dict[str, Coordinate]:
    """Label a raster's bands by their numbers, and a microscope's channels by their names."""
    coords, names = {}, array.coord(NAME)
    if "band" in array.dims and not array.encoding.get("from_variable"):
        counted = Coordinate.of(("band",), np.arange(1, array.sizes["band"] + 1))
        known = array.coords.get(NUMBER, counted)
        coords["band"] = known if known.dims == ("band",) else counted
    if len(names.dims) == 1 and names.dims != ("band",) and not is_internal(names.dims[0]):
        coords[names.dims[0]] = names
    return coords


def _with_bounds(array: Description, coords: dict[str, Coordinate]) -> dict[str, Coordinate]:
    """Add the time bounds to `coords`, and name that variable in an attribute of the time axis."""
    key, label = ("bounds", BOUNDS) if BOUNDS in array.coords else ("climatology", CLIMATOLOGY)
    if label not in array.coords or (time := dates.time_name(array, "the output")) is None:
        return coords
    bounds, name = array.coords[label], f"{time}_bnds"
    return coords | {
        time: coords[time]._replace(attrs={**coords[time].attrs, key: name}),
        name: bounds._replace(dims=(*bounds.dims[:-1], "bnds"), attrs={}),
    }


def _without_absent(attrs: Attributes, present: Collection[str]) -> dict[Any, Any]:
    """Drop each attribute that names a variable which is not `present`, and its dependents."""
    dropped = set()
    for key, dependents in _REFERENCES.items():
        words = text(attrs, key).replace(":", ": ").split()
        # A word before a colon is a role, as in "area: cell_area", except in a grid mapping.
        names = [w.rstrip(":") for w in words if key == "grid_mapping" or not w.endswith(":")]
        if not all(name in present for name in names):
            dropped |= {key, *dependents}
    return {key: value for key, value in attrs.items() if key not in dropped}


def _with_map(array: Description, states_map: bool) -> Description:
    """Add coordinate axes and a CF grid mapping that express the array's georeferencing."""
    place, coords = array.georeferencing, dict(array.coords)
    has_axes = any(
        not is_internal(name) and set(c.dims) & set(array.map_dims) for name, c in coords.items()
    )
    if not (has_axes or array.is_georeferenced):
        return _without_crs(array)
    if place.is_empty or (has_axes and not states_map):
        return array
    if not has_axes:
        for dim, axis in zip(
            array.map_dims, grids.axes_of(place, *array.plane_shape), strict=False
        ):
            coords[dim] = Coordinate.of((dim,), axis.centres, axis.attrs)
    for dim, way in zip(array.map_dims, "yx", strict=True):
        if (place.transform or place.centres) and _is_map_axis(dim, coords):
            attrs, factor = grids.stated_axis(dim, coords[dim].attrs, way, place.crs)
            if factor != 1:
                coords[dim] = coords[dim].mapped(partial(np.multiply, np.float64(factor)))
            coords[dim] = coords[dim]._replace(attrs=attrs)
    named = grid_mapping.names(array.attrs) or grid_mapping.USUAL_NAMES
    names = [name for name in named if name in coords]
    if len(names) > 1 or (has_axes and not (place.crs or place.transform)):
        return array._replace(coords=coords)
    name = names[0] if names else grid_mapping.USUAL_NAME
    given = coords[name].attrs if name in coords else {}
    coords[name] = Coordinate.of((), 0, {**given, **grids.mapping_attributes(place)})
    return array._replace(coords=coords, attrs={**array.attrs, "grid_mapping": name})


def _without_crs(array: Description) -> Description:
    """Drop the CRS of an array without a position. Readers would put it at the CRS's origin."""
    attrs, global_attrs = (
        {key: value for key, value in given.items() if not str(key).startswith("proj:")}
        for given in (array.attrs, array.global_attrs)
    )
    array = array.without_coords(*grid_mapping.names(attrs), *grid_mapping.USUAL_NAMES)
    return array._replace(attrs=attrs, global_attrs=global_attrs)


def _is_map_axis(dim: str, coords: dict[str, Coordinate]) -> bool:
    """Return True if the coordinate named `dim` gives positions, and not just cell numbers."""
    if dim not in coords or not has_map_units(coords[dim].attrs):
        return False
    return bool(claimed_direction(dim, coords[dim].attrs)) or not any(
        c.dims == (dim,) and geographic_direction(name, c.attrs) for name, c in coords.items()
    )
