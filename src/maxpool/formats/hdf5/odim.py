"""Read ODIM, the weather radars' HDF5 layout, in which groups named `what` describe the arrays."""

from __future__ import annotations

import math
import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...labels import projections
from ...labels.attributes import Attributes, NotUnderstood, number, text
from ...labels.georeferencing import Georeferencing
from ...reporting import ChoiceError
from ..containers.variables import Container, groups_above

_ARRAY = re.compile(r"dataset\d+/((data|quality)\d+/){0,2}data")
_KEYS = ("quantity", "gain", "offset", "nodata", "undetect")


def is_array(path: str) -> bool:
    """Recognise an ODIM data array by its path, since many files do not name the convention."""
    return _ARRAY.fullmatch(path) is not None


def path_of(quantity: str | None, container: Container, file: str) -> str | None:
    """Return the HDF5 path of the radar array that holds `quantity`, such as DBZH, or None.

    Raise an error that lists the paths if there are several, as in a volume scan, which has one
    array for each elevation of the antenna.
    """
    paths = [
        path
        for path, variable in container.variables.items()
        if is_array(path) and text(variable.attrs, "quantity").lower() == (quantity or "/").lower()
    ]
    if paths[1:]:
        raise ChoiceError(f"{file} holds {quantity} in {len(paths)} sweeps", paths)
    return paths[0] if paths else None


def attributes(path: str, groups: Mapping[str, Attributes]) -> dict[str, Any]:
    """Return the measured quantity, scale, offset and missing values of the radar array at `path`.

    ODIM, the HDF5 layout of weather radars, keeps these as attributes of groups named `what`,
    beside the array or higher up. The group nearest to the array takes precedence.
    """
    found: dict[str, Any] = {}
    for group in groups_above(path):
        what = groups.get(posixpath.join(group, "what"), {})
        found = {key: what[key] for key in _KEYS if key in what} | found
        # A quality-indicator array is stored under the measurement that it rates, but must not
        # inherit that measurement's scale, offset or nodata. So look no higher.
        if "quality" in group:
            break
    return found


def time_text(path: str, groups: Mapping[str, Attributes]) -> str:
    """Return the nominal time of the file, or else the start of this dataset, as ISO 8601."""
    for group, prefix in (("what", ""), (f"{path.partition('/')[0]}/what", "start")):
        if day := text(groups.get(group, {}), f"{prefix}date"):
            return f"{day}T{text(groups[group], f'{prefix}time')}"
    return ""


def georeferencing(
    path: str, groups: Mapping[str, Attributes], shape: Sequence[int]
) -> Georeferencing:
    """Georeference an ODIM image or composite by the projection and corners in its `where`."""
    where = {**groups.get("where", {}), **groups.get(f"{path.partition('/')[0]}/where", {})}
    lons, lats = ([number(where, f"{at}_{way}") for at in ("LL", "UR")] for way in ("lon", "lat"))
    if None in (*lons, *lats) or not text(where, "projdef") or "nbins" in where:
        raise NotUnderstood("a polar scan, or no projection and corners")
    crs = projections.parsed(text(where, "projdef"))
    (left, right), (bottom, top) = projections.projected(crs, lons, lats)
    width, height = (right - left) / shape[1], (top - bottom) / shape[0]
    if not (0 < width < math.inf and 0 < height < math.inf):
        raise NotUnderstood("corners that do not fit its projection")
    return Georeferencing(crs.to_wkt(), (width, 0.0, left, 0.0, -height, top))
