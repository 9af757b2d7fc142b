"""Read and write the axes and pixel sizes of microscope images, in OME's and ImageJ's metadata."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..labels import units
from ..labels.attributes import Attributes, NotUnderstood, number, numbers, text
from ..labels.coordinates import Coordinate
from ..labels.description import NAME, SPACING, Description

_TYPES = {"t": "time", "time": "time", "c": "channel", "channel": "channel", "band": "channel"}
_TYPES |= dict.fromkeys("zyx", "space")
# These attributes of an OME-Zarr 0.4 group describe the input store's images. They would be wrong
# for a pooled result, so they are not copied to it.
GROUP_ATTRIBUTES = ("omero", "plate", "well", "bioformats2raw.layout", "image-label")
# OME-Zarr sorts axes by these ranks. A channel or any other axis has rank 1.
_ZARR_RANKS = {"time": 0, "space": 2}
_DEFAULT_AXES = "tczyx"  # OME-Zarr before 0.3 always has these axes.
# Maps OME-Zarr's names for units to OME-XML's symbols.
_SYMBOLS = {
    "angstrom": "Å",
    "picometer": "pm",
    "nanometer": "nm",
    "micrometer": "µm",
    "millimeter": "mm",
    "centimeter": "cm",
    "meter": "m",
    "inch": "in",
    "nanosecond": "ns",
    "microsecond": "µs",
    "millisecond": "ms",
    "second": "s",
    "minute": "min",
    "hour": "h",
    "day": "d",
}
_NAMES = {symbol: name for name, symbol in _SYMBOLS.items()}
_NAMES |= dict.fromkeys(["um", "μm", "\\u00B5m", "micron", "microns"], "micrometer")
_NAMES |= {"sec": "second", "msec": "millisecond", "hr": "hour"}
_XML_SIZES = {
    "x": ("PhysicalSizeX", "µm"),
    "y": ("PhysicalSizeY", "µm"),
    "z": ("PhysicalSizeZ", "µm"),
    "time": ("TimeIncrement", "s"),
}


class Scale(NamedTuple):
    """One axis of a microscope image."""

    type: str | None = None  # "space", "time" or "channel"
    size: float | None = None  # the size of a pixel or a time step, if it is known
    unit: str | None = None  # the unit as OME-Zarr names it, such as "micrometer"
    origin: float = 0.0  # the centre of the first pixel

    @property
    def metres(self) -> float | None:
        unit = units.parse(self.unit or "")
        return self.size * unit.size if self.size and unit else None


class Microscopy(NamedTuple):
    """What OME or ImageJ says about an image."""

    scales: Mapping[str, Scale]  # keyed by the name of the axis
    channels: tuple[str, ...] = ()  # the names of the channels
    is_imagej: bool = False
    # The TIFF's photometric interpretation, "rgb" or "minisblack", if the axis named `band` holds
    # the TIFF's samples of each pixel. Otherwise it is None.
    samples: str | None = None
    omero: Attributes | None = None  # OME-Zarr's colours and contrast for each channel

    def scale(self, dim: str) -> Scale:
        return self.scales.get(dim, Scale(_TYPES.get(dim.lower())))

    def at_level(self, full: Sequence[int], level: Sequence[int]) -> Microscopy:
        """Describe a level of a pyramid, given its rows and columns and those of the full image."""
        scales = dict(self.scales)
        for dim, whole, size in zip("yx", full, level, strict=True):
            # Find the pyramid level's downsampling factor. Prefer a whole number, since the level's
            # size was rounded: halving 101 pixels gives 50 or 51, but the factor is 2.
            factor: float = round(whole / size)
            factor = factor if factor and abs(whole / factor - size) < 1 else whole / size
            if step := self.scale(dim).size:
                origin = self.scale(dim).origin + step * (factor - 1) / 2
                scales[dim] = self.scale(dim)._replace(size=step * factor, origin=origin)
        return self._replace(scales=scales)


def with_image(array: Description, image: Microscopy) -> Description:
    """Add the pixel size and the channels' names of a microscope image to its description."""
    coords = {}
    for dim, size in array.sizes.items():
        kind, step, unit, origin = image.scale(dim)
        attrs = {"type": kind, "step": step, "units": unit}
        coords[SPACING + dim] = Coordinate.spaced(dim, size, origin, attrs)
        if kind == "channel" and size == len(image.channels) and NAME not in coords:
            coords[NAME] = Coordinate.of((dim,), np.array(image.channels, object))
    about = {key: getattr(image, key) for key in ("is_imagej", "samples", "omero")}
    return array.with_coords(coords)._replace(encoding={**array.encoding, "microscopy": about})


def image_of(array: Description) -> Microscopy:
    """Rebuild the `Microscopy` metadata that `with_image` stored in the description `array`.

    The channels' colours and contrast are kept only if the array still has its original channels.
    """
    image = Microscopy({dim: scale_of(array, dim) for dim in array.dims})
    about, names = array.encoding["microscopy"], array.coord(NAME)
    channels = [dim for dim in array.dims if image.scale(dim).type == "channel"]
    omero = about.get("omero")
    count = len((omero or {}).get("channels") or ())
    is_unchanged = any(SPACING + d in array.coords and array.sizes[d] == count for d in channels)
    return image._replace(
        channels=tuple(names.values) if channels and names.dims == (channels[0],) else (),
        is_imagej=bool(about.get("is_imagej")),
        samples=about.get("samples") if SPACING + "band" in array.coords else None,
        omero=omero if is_unchanged else None,
    )


def scale_of(array: Description, dim: str) -> Scale:
    if (spacing := array.coords.get(SPACING + dim)) is None:
        return Scale(_TYPES.get(dim.lower()))
    attrs = spacing.attrs
    return Scale(attrs["type"], attrs["step"], attrs["units"], float(spacing.values[0]))


def zarr_order(array: Description) -> tuple[str, ...] | None:
    """Return the axes in OME-Zarr's order, or None if OME-Zarr does not allow these axes."""
    ranks = {dim: _ZARR_RANKS.get(scale_of(array, dim).type or "", 1) for dim in array.dims}
    counts = [list(ranks.values()).count(rank) for rank in range(3)]
    if max(counts[:2]) > 1 or counts[2] not in (2, 3):
        return None
    return tuple(sorted(array.dims, key=lambda dim: (ranks[dim], dim in array.plane_dims)))


def with_spacing_as_coordinates(array: Description) -> Description:
    """Give the pixel sizes as plain coordinates, for an output that cannot be OME-Zarr."""
    spacings = {dim: array.coords.get(SPACING + dim) for dim in array.dims}
    known = {dim: c for dim, c in spacings.items() if c and c.attrs["step"] and c.attrs["units"]}
    return array.with_coords(
        {d: c._replace(attrs={"units": c.attrs["units"]}) for d, c in known.items()}
    )


def _scale(dim: str, size: float | None, unit: str) -> Scale:
    is_known = size is not None and size > 0
    name = _NAMES.get(unit, unit) if is_known and unit not in ("", "pixel", "pixels") else None
    return Scale(_TYPES[dim], size if is_known else None, name)


def from_xml(xml: str) -> list[tuple[str, Microscopy]]:
    """Return the name and the axes of each image in OME-XML."""
    from xml.etree import ElementTree  # Import late, since every command loads this module.

    images = []
    for image in ElementTree.fromstring(xml).iterfind("{*}Image"):
        for pixels in image.iterfind("{*}Pixels"):
            scales = {
                dim: _scale(dim, number(pixels.attrib, key), pixels.get(f"{key}Unit", unit))
                for dim, (key, unit) in _XML_SIZES.items()
            }
            names = tuple(channel.get("Name", "") for channel in pixels.iterfind("{*}Channel"))
            images.append((image.get("Name", ""), Microscopy(scales, names if all(names) else ())))
    return images


def to_xml_attributes(image: Microscopy, dims: Mapping[str, str]) -> dict[str, Any]:
    """Return the pixel sizes and their units, as attributes of OME-XML's `Pixels` element.

    `dims` gives the name of the image's axis for each of "x", "y", "z" and "time".
    """
    attrs: dict[str, Any] = {}
    for role, (key, _) in _XML_SIZES.items():
        scale = image.scale(dims.get(role, ""))
        if scale.size and scale.unit:
            attrs |= {key: scale.size, f"{key}Unit": _SYMBOLS.get(scale.unit, scale.unit)}
    return attrs


def tiff_resolution(x: Scale, y: Scale) -> list[float]:
    """Return the pixels per centimetre, if they are known and TIFF's fractions can hold them."""
    sizes = [scale.metres or 0 for scale in (x, y)]
    return [0.01 / size for size in sizes] if all(1e-11 < size < 1e7 for size in sizes) else []


def from_imagej(described: Attributes, resolution: Sequence[float] | None) -> Microscopy:
    """Read ImageJ's description, and the TIFF's pixels per unit along x and y."""
    unit = text(described, "unit")
    x, y = (1 / count if count else None for count in resolution or (0, 0))
    is_calibrated = bool(unit) or (x, y) != (1, 1)
    scales = {
        "x": _scale("x", x if is_calibrated else None, unit),
        "y": _scale("y", y if is_calibrated else None, text(described, "yunit") or unit),
        # ImageJ omits the spacing if it is 1.
        "z": _scale(
            "z", number(described, "spacing", 1 if unit else None), text(described, "zunit") or unit
        ),
        "time": _scale("time", number(described, "finterval"), text(described, "tunit") or "s"),
    }
    return Microscopy(scales, is_imagej=True)


def to_imagej(image: Microscopy, dims: Mapping[str, str]) -> dict[str, Any]:
    """Return the image's units and spacings as entries for ImageJ's TIFF description.

    `dims` gives the name of the image's axis for each of "x", "y", "z" and "time".
    """
    x, y, z, time = (image.scale(dims.get(role, "")) for role in ("x", "y", "z", "time"))
    named = {"unit": x.unit, "tunit": time.unit}
    named |= {
        key: scale.unit for key, scale in (("yunit", y), ("zunit", z)) if scale.unit != x.unit
    }
    spelled = _SYMBOLS | {
        "micrometer": "um",
        "second": "sec",
        "inch": "inch",
        "microsecond": "us",
        "angstrom": "angstrom",
    }
    described = {key: spelled.get(unit, unit) for key, unit in named.items() if unit}
    sizes = {"spacing": z.size, "finterval": time.size}
    return described | {key: size for key, size in sizes.items() if size}


def levels(group: Attributes) -> list[str]:
    """List the arrays of an OME-Zarr image, the finest first. For other groups, list nothing."""
    return [level["path"] for image in _multiscales(group) for level in image["datasets"]]


def from_multiscales(group: Attributes, path: str, ndim: int) -> tuple[tuple[str, ...], Microscopy]:
    """Return the axis names and the pixel sizes of the OME-Zarr level at `path`."""
    image, level = next(
        (image, level)
        for image in _multiscales(group)
        for level in image["datasets"]
        if level["path"] == path
    )
    try:
        axes = [{"name": a} if isinstance(a, str) else a for a in image.get("axes", _DEFAULT_AXES)]
        scales = [Scale(a.get("type", _TYPES.get(a["name"])), None, a.get("unit")) for a in axes]
        for owner in (level, image):
            for step in owner.get("coordinateTransformations", ()):
                scales = _transformed(scales, step)
        dims = tuple(str(axis["name"]) for axis in axes)
        if len(set(dims)) != ndim or len(dims) != ndim:
            raise ValueError(f"they name {len(dims)} axes for an array of {ndim}")
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise NotUnderstood(f"multiscales that are not understood ({error})") from None
    omero = given if isinstance(given := _ome(group).get("omero"), dict) else None
    channels = (omero or {}).get("channels") or ()
    names = tuple(text(channel, "label") for channel in channels if isinstance(channel, dict))
    by_name = dict(zip(dims, scales, strict=True))
    return dims, Microscopy(by_name, names if all(names) else (), omero=omero)


def to_multiscales(
    dims: Sequence[str], levels: Mapping[str, Microscopy], zarr_format: int
) -> dict[str, Any]:
    """Return the group attributes that describe an image pyramid in OME-Zarr 0.4 or 0.5.

    `levels` maps the path of each resolution's array to its pixel sizes.
    """
    first = next(iter(levels.values()))
    axes = [{"name": d, "type": first.scale(d).type, "unit": first.scale(d).unit} for d in dims]
    datasets = []
    for path, level in levels.items():
        scales = [level.scale(dim) for dim in dims]
        steps = [{"type": "scale", "scale": [scale.size or 1.0 for scale in scales]}]
        if any(scale.origin for scale in scales):
            steps.append({"type": "translation", "translation": [s.origin for s in scales]})
        datasets.append({"path": path, "coordinateTransformations": steps})
    image = {"axes": [{k: v for k, v in a.items() if v} for a in axes], "datasets": datasets}
    omero = {"omero": first.omero} if first.omero else {}
    if zarr_format == 2:
        return {"multiscales": [{"version": "0.4", **image}], **omero}
    return {"ome": {"version": "0.5", "multiscales": [image], **omero}}


def _ome(group: Attributes) -> Attributes:
    return group["ome"] if isinstance(group.get("ome"), dict) else group


def _multiscales(group: Attributes) -> list[dict[str, Any]]:
    images = _ome(group).get("multiscales")
    return [
        image
        for image in (images if isinstance(images, list) else ())
        if isinstance(image, dict)
        and isinstance(image.get("datasets"), list)
        and all(isinstance(level, dict) and text(level, "path") for level in image["datasets"])
    ]


def _transformed(scales: list[Scale], step: Attributes) -> list[Scale]:
    kind = step["type"]
    if kind == "identity":
        return scales
    if kind not in ("scale", "translation"):
        raise ValueError(f"a transformation of the type {kind!r}")
    pairs = zip(scales, numbers(step, kind), strict=True)
    if kind == "translation":
        return [scale._replace(origin=scale.origin + by) for scale, by in pairs]
    return [s._replace(size=(s.size or 1) * by, origin=s.origin * by) for s, by in pairs]
