"""Declare the Zarr conventions `multiscales`, `spatial` and `proj` in the nodes that use them."""

from __future__ import annotations

from typing import Any

from ...labels.attributes import Attributes

_VERSION = "v0.1"
# Maps each convention's name to its UUID and the description that its schema prescribes.
_CONVENTIONS = {
    "multiscales": ("d35379db-88df-4056-af3a-620245f8e347", "Multiscale layout of zarr datasets"),
    "spatial": ("689b58e2-cf7b-45e0-9fff-9cfc0883d6b4", "Spatial coordinate information"),
    "proj": (
        "f17cb550-5864-4468-aeb7-f3180cfb622f",
        "Coordinate reference system information for geospatial data",
    ),
}


def declared(attrs: Attributes) -> dict[str, Any]:
    """Return `attrs` with `zarr_conventions` listing the conventions that its keys use.

    Entries for conventions that maxpool does not know are kept.
    """
    attrs = dict(attrs)
    given = attrs.pop("zarr_conventions", None)
    ours = [uuid for uuid, _ in _CONVENTIONS.values()]
    entries = given if isinstance(given, list) else []
    used = [entry for entry in entries if isinstance(entry, dict) and entry.get("uuid") not in ours]
    for name, (uuid, description) in _CONVENTIONS.items():
        if any(key.partition(":")[0] == name for key in attrs):
            home = f"zarr-conventions/{name}"
            schema = f"https://raw.githubusercontent.com/{home}/refs/tags/{_VERSION}/schema.json"
            entry = {"uuid": uuid, "schema_url": schema}
            entry["spec_url"] = f"https://github.com/{home}/blob/{_VERSION}/README.md"
            used.append(entry | {"name": name, "description": description})
    return attrs | ({"zarr_conventions": used} if used else {})
