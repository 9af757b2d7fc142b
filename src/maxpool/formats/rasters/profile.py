"""Convert an array's metadata into what GDAL writes: bands, tags and georeferencing."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.enums import ColorInterp
from rasterio.rpc import RPC

from ... import dtypes
from ...arguments import is_sequence
from ...labels import dates
from ...labels.attributes import Attributes
from ...labels.coordinates import Coordinate
from ...labels.description import ALPHA, BOUNDS, NUMBER, OFFSET, SCALE, TAGS, UNITS, Description
from ...labels.georeferencing import Georeferencing
from ...labels.layers import check_band_count, layer_names
from .. import cf, ome
from ..interface import storable
from . import gdal
from .metadata import BOUNDS_TAGS, COORDINATE_TAG, Tags

RGB = ("red", "green", "blue")

# These tags hold a copy of the nodata value, from NetCDF attributes. Some readers trust them over
# the raster's own nodata value, so they are dropped when that value changes.
_NODATA_TAGS = re.compile(r"(.*#)?(_FillValue|missing_value)")


class Band(NamedTuple):
    description: str = ""
    unit: str = ""
    scale: float = 1.0
    offset: float = 0.0
    colour: str = "undefined"  # rasterio's name for the band's colour interpretation
    tags: Tags = {}


class Profile(NamedTuple):
    """Everything about an output raster but its pixels."""

    shape: tuple[int, ...]  # rows and columns
    stored_type: str  # rasterio's name for the cells' type
    bands: tuple[Band, ...]  # the data bands, without alpha
    georeferencing: Georeferencing = Georeferencing()
    tags: Tags = {}
    palette: Sequence[tuple[int, ...]] = ()
    nodata: float | None = None
    alpha: int | None = None  # where the alpha band stands among all bands, counted from 1
    has_mask: bool = False
    compressed: bool = False
    orientation: int | None = None  # EXIF's code for how a viewer turns the picture

    @property
    def dtype(self) -> np.dtype:
        return gdal.numpy_type(self.stored_type)

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.bands) + bool(self.alpha)

    @property
    def is_rgb(self) -> bool:
        return tuple(band.colour for band in self.bands[:3]) == RGB


def profile_of(array: Description) -> Profile:
    if not array.map_dims:
        raise ValueError(
            "a raster has two pooled axes and at most one of bands, but the result has shape "
            f"{array.shape}; write a .npy file"
        )
    check_band_count(array.layer_count + (ALPHA in array.coords))
    encoding, nodata, (tags, band_tags) = array.encoding, array.nodata, _tags(array)
    colours = _colours(array)
    columns = (array.per_layer(name).tolist() for name in (UNITS, SCALE, OFFSET))
    if nodata is not None and dtypes.is_float(array.dtype):
        nodata = float(dtypes.scalar_of(array.dtype, "nodata", nodata))
    is_complex_integer = encoding.get("is_complex_integer") and array.dtype == np.complex64
    alpha = array.coords[ALPHA].attrs["band"] if ALPHA in array.coords else None
    if alpha and len(colours) != len(encoding.get("colours", ())):
        alpha = len(colours) + 1
    return Profile(
        array.plane_shape,
        "complex_int16" if is_complex_integer and nodata == nodata else storable(array.dtype).name,
        tuple(map(Band, layer_names(array), *columns, colours, band_tags)),
        array.georeferencing,
        tags,
        encoding.get("palette", ()) if colours[0] == "palette" else (),
        nodata,
        alpha,
        bool(array.mask) and not alpha,
        bool(encoding.get("compressed")),
        encoding.get("orientation"),
    )


def is_photo(array: Description) -> bool:
    """Return True for an array with unnamed axes in the order rows, columns, colours."""
    return len(array.dims) == 3 and array.plane == (0, 1) and not array.has_names


def _colours(array: Description) -> list[str]:
    """Return each band's colour interpretation.

    The input's colours are kept only if its bands are unchanged, or still begin with red, green and
    blue. Otherwise every colour is "undefined".
    """
    count, known = array.layer_count, dict(array.encoding.get("colours", ()))
    if is_photo(array) and count == len(RGB):
        return list(RGB)
    numbers = array.layer_numbers if NUMBER in array.coords else ()
    colours = [known.get(number, "undefined") for number in numbers]
    is_rgb = tuple(colours[:3]) == RGB and len(set(numbers)) == count
    is_whole = bool(known) and list(known) == numbers
    if "palette" in colours and not ("palette" in array.encoding and array.dtype.kind == "u"):
        return ["undefined"] * count
    return colours if is_whole or is_rgb or colours == ["palette"] else ["undefined"] * count


def _tags(array: Description) -> tuple[Tags, list[Tags]]:
    """Return the GDAL metadata tags of the output file, and those of each band.

    A NetCDF variable's attributes get the names that GDAL gives them, such as "time#units".
    """
    tags, shared = _spelled(array.global_attrs), {}
    labels = {name: c for name, c in array.layer_coords.items() if c.dims or dates.is_time(c)}
    if array.encoding.get("from_variable") and array.has_names:
        attrs = cf.variable_attributes(array)
        tags = _spelled(array.global_attrs, "NC_GLOBAL#") | _spelled(attrs, f"{array.name}#")
        shared = _spelled(attrs) | ({"NETCDF_VARNAME": array.name} if array.name else {})
        for dim, size in array.layer_sizes.items():
            labels.setdefault(dim, Coordinate.of((dim,), np.arange(size)))
    columns = _bounds_columns(array)
    for name, coordinate in labels.items():
        if name in array.dims or coordinate.is_numeric:
            coordinate = dates.as_numbers(coordinate)
            tags |= _spelled(coordinate.attrs, f"{name}#")
            columns[COORDINATE_TAG + name] = array.per_layer(coordinate)
    tags |= _resolution(array)
    kept: Any = array.per_layer(TAGS) if TAGS in array.coords else [{}] * array.layer_count
    band_tags = [
        {**own, None: shared | own.get(None, {}) | {k: str(v[at]) for k, v in columns.items()}}
        for at, own in enumerate(kept)
    ]
    is_redeclared = array.encoding.get("nodata", repr(array.nodata)) != repr(array.nodata)

    def current(domains: Tags) -> Tags:
        return {
            domain: kept
            for domain, items in domains.items()
            if (kept := {k: v for k, v in items.items() if not (is_redeclared and is_nodata(k))})
        }

    is_nodata = _NODATA_TAGS.fullmatch
    return current({**array.encoding.get("domains", {}), None: tags}), list(map(current, band_tags))


def _bounds_columns(array: Description) -> dict[str, np.ndarray]:
    """Return the start times and the end times of the bands, as two arrays with one item per band.

    The keys are the names of the band tags that store them. An array without time bounds gives {}.
    """
    if BOUNDS not in array.coords or dates.time_name(array, "the output") is None:
        return {}
    bounds = array.coords[BOUNDS]
    ends = [array.per_layer(bounds.take({bounds.dims[-1]: np.array(at)}, ())) for at in (0, 1)]
    return dict(zip(BOUNDS_TAGS, ends, strict=True))


def _resolution(array: Description) -> dict[str, str]:
    """Return the pixel size of a microscope image, in TIFF's own tags."""
    y, x = (ome.scale_of(array, dim) for dim in array.map_dims)
    if not (counts := ome.tiff_resolution(x, y)):
        return {}
    tags = {f"TIFFTAG_{way}RESOLUTION": repr(n) for way, n in zip("XY", counts, strict=True)}
    return tags | {"TIFFTAG_RESOLUTIONUNIT": "3 (pixels/cm)"}


def _spelled(attrs: Attributes, prefix: str = "") -> dict[str, str]:
    def spelled(value: Any) -> str:
        return f"{{{','.join(map(str, value))}}}" if is_sequence(value) else str(value)

    # GDAL ends a tag's name at a colon. Zarr's georeferencing attributes are dropped, since the
    # raster has its own CRS and transform.
    names = {key: str(key) for key in attrs if not str(key).startswith(("proj:", "spatial:"))}
    return {prefix + name.replace(":", "_"): spelled(attrs[key]) for key, name in names.items()}


def write_metadata(dataset: Any, profile: Profile) -> None:
    bands = list(profile.bands)
    if profile.alpha:
        bands.insert(profile.alpha - 1, Band(colour="alpha"))
    descriptions, units, scales, offsets, colours, band_tags = zip(*bands, strict=True)
    if set(colours) - {"undefined", "gray"}:
        dataset.colorinterp = [ColorInterp[colour] for colour in colours]
    if profile.palette:
        dataset.write_colormap(1, dict(enumerate(profile.palette)))
    dataset.descriptions, dataset.units = descriptions, units
    dataset.scales, dataset.offsets = scales, offsets
    domains: Mapping[str | None, Mapping[str, str]]
    for number, domains in enumerate((profile.tags, *band_tags)):
        for domain, tags in domains.items():
            # "ns" and "bidx" are rasterio's own arguments, so pass them in capitals. GDAL ignores a
            # tag's case.
            named = {k.upper() if k in ("ns", "bidx") else k: v for k, v in tags.items()}
            dataset.update_tags(number, domain, **named)
    _write_georeferencing(dataset, profile.georeferencing)


def _write_georeferencing(dataset: Any, place: Georeferencing) -> None:
    crs = CRS.from_user_input(place.crs) if place.crs else CRS()
    if place.gcps:
        dataset.gcps = ([GroundControlPoint(*point) for point in place.gcps], crs)
        if dataset.tags().get("AREA_OR_POINT") == "Point":
            # With AREA_OR_POINT=Point, GDAL 3.10 reads ground control points back shifted by a
            # whole pixel, so write "Area" instead.
            dataset.update_tags(AREA_OR_POINT="Area")
    elif crs and (place.transform or place.rpcs):
        # The CRS is written only with a transform or RPCs. Without either, GIS programs would draw
        # the raster at the origin of the CRS.
        dataset.crs = crs
    if place.transform is not None:
        dataset.transform = Affine(*place.transform)
    if place.rpcs is not None:
        dataset.rpcs = RPC(**place.rpcs)
