"""Write a structured array of points as CSV or GeoJSON."""

from __future__ import annotations

import csv
import json
import math
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..storage.location import STANDARD_STREAM, Location, printable

_KINDS = {"csv": (STANDARD_STREAM, ".csv", ".txt"), "geojson": (".geojson", ".json")}
_ROWS_AT_ONCE = 1 << 14
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def kind_of(location: Location) -> str:
    """Return "csv" or "geojson", according to the extension."""
    return list(_KINDS)[location.choose("OUTPUT", list(_KINDS.values()))]


def is_csv(location: Location) -> bool:
    return location.suffix in (STANDARD_STREAM, ".csv")


def encoded(points: np.ndarray, kind: str) -> Iterator[bytes]:
    """Yield the file's bytes in pieces."""
    names = points.dtype.names or ()
    parts = (points[at : at + _ROWS_AT_ONCE] for at in range(0, len(points), _ROWS_AT_ONCE))
    texts = (_geojson if kind == "geojson" else _csv)(names, parts)
    return (printable(text).encode() for text in texts)


def _csv(names: tuple[str, ...], parts: Iterator[np.ndarray]) -> Iterator[str]:
    # `writerow` returns what `write` does. The writer ends lines with CR LF, because otherwise it
    # would leave a lone CR in a cell unquoted, and `write` turns that ending into LF.
    line_of = csv.writer(SimpleNamespace(write=lambda line: line[:-2] + "\n")).writerow
    yield line_of(names)
    for part in parts:
        yield "".join(map(line_of, zip(*(_csv_cells(part[name]) for name in names), strict=True)))


def _csv_cells(column: np.ndarray) -> list[str]:
    """Format a column. NaN is left empty, and an apostrophe keeps text from being a formula."""
    if column.dtype.kind == "U":
        return ["'" * text.startswith(_FORMULA_STARTS) + text for text in column.tolist()]
    return ["" if text == "nan" else text for text in map(str, column)]


def _geojson(names: tuple[str, ...], parts: Iterator[np.ndarray]) -> Iterator[str]:
    yield '{"type": "FeatureCollection", "features": [\n'
    for number, part in enumerate(parts):
        rows = zip(*(_json_cells(part[name]) for name in names), strict=True)
        features = (_feature(dict(zip(names, row, strict=True))) for row in rows)
        yield ",\n" * (number > 0) + ",\n".join(features)
    yield "\n]}\n"


def _feature(properties: dict[str, Any]) -> str:
    position = [properties["lon"], properties["lat"]]
    point = None if None in position else {"type": "Point", "coordinates": position}
    return json.dumps({"type": "Feature", "geometry": point, "properties": properties})


def _json_cells(column: np.ndarray) -> list[Any]:
    """Convert a column, with the same digits as in CSV. Infinity and NaN become null."""
    if column.dtype.kind == "U":
        return [printable(text) or None for text in column.tolist()]
    numbers = (int(cell) if isinstance(cell, np.integer) else float(str(cell)) for cell in column)
    return [number if math.isfinite(number) else None for number in numbers]
