"""Write a microscope image as ImageJ or OME-TIFF, with its pixel size and one page per plane."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np

from ... import extras
from ...boxes import Box
from ...labels.description import Description
from ...sources.source import is_complex
from ...storage.publishing import check_room
from .. import ome
from ..interface import Write, storable
from ..npy import write_box
from ..ome import Microscopy
from .profile import Profile
from .tiff import GDAL_METADATA, GDAL_NODATA

_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")
# This many bytes of cells leave room for the pages' directories within a classic TIFF's 4 GiB.
_LARGEST_CLASSIC_BYTES = 2**32 - 2**28


def can_hold(array: Description, profile: Profile) -> bool:
    is_plain = not (profile.alpha or array.scales_differ() or is_complex(array.dtype))
    is_upright = array.map_dims == array.dims[-2:]
    return is_upright and is_plain and array.dtype.name not in ("int64", "uint64")


@contextmanager
def create(path: Path, array: Description, profile: Profile) -> Iterator[Write]:
    """Create an uncompressed ImageJ or OME-TIFF file, and yield a function that fills in boxes."""
    tifffile, image = extras.require("tifffile", "a microscope image"), ome.image_of(array)
    dtype, order = storable(array.dtype), list(range(len(array.shape)))
    letters = [_letter(image, dim, tifffile.TIFF.AXES_CODES) for dim in array.dims[:-2]]
    if image.is_imagej and array.dims[0] == "page":
        letters[0] = "Z"  # ImageJ opens a stack without named axes as Z.
    letters += "YX"
    if samples := image.samples if array.dims[-3:-2] == ("band",) else None:
        letters[-3] = "S"
        order.append(order.pop(-3))
    axes, shape = "".join(letters[at] for at in order), tuple(array.shape[at] for at in order)
    size = prod(shape) * dtype.itemsize
    is_imagej = (
        image.is_imagej
        and not path.stem.lower().endswith(".ome")
        and dtype.name in (["uint8"] if samples else _IMAGEJ_TYPES)
        and (not samples or (samples, shape[-1]) == ("rgb", 3))
        and axes == "".join(letter for letter in "TZCYXS" if letter in axes)
        and size < _LARGEST_CLASSIC_BYTES
    )
    roles = {"X": "x", "Y": "y", "Z": "z", "T": "time"}
    dims = {roles[key]: dim for key, dim in zip(letters, array.dims, strict=True) if key in roles}
    options = _as_imagej(image, dims) if is_imagej else _as_ome(image, dims)
    options["metadata"]["axes"] = axes
    if is_imagej and array.is_scaled:  # ImageJ's calibration function 0 is linear: c0 + c1 * x.
        options["metadata"] |= {
            "cf": 0,
            "c0": profile.bands[0].offset,
            "c1": profile.bands[0].scale,
        }
    if profile.palette and dtype == np.uint8:
        colours = [colour[:3] for colour in [*profile.palette, *[(0, 0, 0)] * 256][:256]]
        options["colormap"] = np.array(colours, np.uint16).T * 257
    if samples:
        extra = shape[-1] - (3 if samples == "rgb" else 1)
        options |= {"planarconfig": "contig", "extrasamples": ["unspecified"] * extra}
    check_room(path, size)
    start, _ = tifffile.imwrite(
        path,
        shape=shape,
        dtype=dtype,
        photometric=samples or (None if "colormap" in options else "minisblack"),
        bigtiff=size >= _LARGEST_CLASSIC_BYTES,
        extratags=_gdal_tags(profile),
        returnoffset=True,
        **options,
    )
    with open(path, "r+b") as file:

        def write(box: Box, values: np.ndarray) -> None:
            cells = np.asarray(values, dtype).transpose(order)
            write_box(file, start, shape, tuple(box[at] for at in order), cells)

        yield write


def _letter(image: Microscopy, dim: str, codes: dict[str, str]) -> str:
    """Return tifffile's one-letter code for an axis, or "Q" for a kind that OME lacks."""
    letter = {"time": "T", "channel": "C"}.get(image.scale(dim).type or "", codes.get(dim, "Q"))
    return "Z" if dim.lower() == "z" else letter if letter in "TCAPRHE" and dim != "band" else "Q"


def _as_imagej(image: Microscopy, dims: dict[str, str]) -> dict[str, Any]:
    resolution = tuple(1 / (image.scale(dims[way]).size or 1) for way in "xy")
    return {"imagej": True, "resolution": resolution, "metadata": ome.to_imagej(image, dims)}


def _as_ome(image: Microscopy, dims: dict[str, str]) -> dict[str, Any]:
    options: dict[str, Any] = {"ome": True, "metadata": ome.to_xml_attributes(image, dims)}
    if image.channels:
        options["metadata"]["Channel"] = {"Name": list(image.channels)}
    if resolution := ome.tiff_resolution(*(image.scale(dims[way]) for way in "xy")):
        options |= {"resolution": resolution, "resolutionunit": "CENTIMETER"}
    return options


def _gdal_tags(profile: Profile) -> list[tuple[Any, ...]]:
    """Store nodata, the scale, the unit and the file's tags in GDAL's own TIFF tags."""
    root, band = ElementTree.Element("GDALMetadata"), profile.bands[0]
    for name, text in profile.tags.get(None, {}).items():
        if not name.startswith("TIFFTAG_"):
            # GDAL escapes each value twice.
            ElementTree.SubElement(root, "Item", name=name).text = escape(text)
    roles = {"scale": band.scale, "offset": band.offset, "unittype": band.unit}
    for role, value in roles.items():
        if value != {"scale": 1, "offset": 0}.get(role) and value != "":
            item = ElementTree.SubElement(root, "Item", name=role.upper(), sample="0", role=role)
            item.text = str(value)
    texts = {GDAL_METADATA: ElementTree.tostring(root, "utf-8")} if len(root) else {}
    texts |= {} if profile.nodata is None else {GDAL_NODATA: str(profile.nodata).encode()}
    return [(code, "s", 0, text, code == GDAL_METADATA) for code, text in texts.items()]
