"""Read the names of an HDF-EOS 5 file's dimensions from the text of its `StructMetadata`."""

from __future__ import annotations

import re

_STATEMENT = re.compile(r'(Grid|Swath|DataField|GeoField)Name="(.*?)"|\bDimList=\((.*?)\)')
_GROUPS = {
    "Grid": "HDFEOS/GRIDS",
    "Swath": "HDFEOS/SWATHS",
    "DataField": "Data Fields",
    "GeoField": "Geolocation Fields",
}


def dimensions(structure: str) -> dict[str, tuple[str, ...]]:
    """Parse `StructMetadata`, and return the dimension names of each field by its path."""
    found, owner, field = {}, "", ""
    for kind, name, listed in _STATEMENT.findall(structure):
        if kind in ("Grid", "Swath"):
            owner = f"{_GROUPS[kind]}/{name}"
        elif kind:
            field = f"{_GROUPS[kind]}/{name}"
        elif field:
            found[f"{owner}/{field}"], field = tuple(re.findall('"(.*?)"', listed)), ""
    return found


def is_grid(path: str) -> bool:
    return path.startswith(f"{_GROUPS['Grid']}/")
