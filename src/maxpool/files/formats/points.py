"""Write a structured array of points as CSV or GeoJSON."""

from __future__ import annotations

import csv
import io
import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import registry as formats

GEOJSONS = (".geojson", ".json")
CSVS = (formats.STANDARD_STREAM, ".csv", ".txt")

_ROWS_AT_ONCE = 1 << 14
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def encoded(points: np.ndarray, path: str) -> Iterator[bytes]:
    """The file's bytes, in pieces. Its extension picks the format."""
    names = points.dtype.names or ()
    parts = (points[at : at + _ROWS_AT_ONCE] for at in range(0, len(points), _ROWS_AT_ONCE))
    texts = (_geojson if formats.suffix(path) in GEOJSONS else _csv)(names, parts)
    return (text.encode(errors="backslashreplace") for text in texts)


def _csv(names: tuple[str, ...], parts: Iterator[np.ndarray]) -> Iterator[str]:
    yield ",".join(names) + "\n"
    for part in parts:
        text = io.StringIO()
        rows = zip(*(_csv_cells(part[name]) for name in names), strict=True)
        csv.writer(text, lineterminator="\n").writerows(rows)
        yield text.getvalue()


def _csv_cells(column: np.ndarray) -> list[str]:
    """A cell is empty where a number is unknown. An apostrophe keeps text from being a formula."""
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
    """With the digits that the CSV has. JSON has no infinity or NaN."""
    if column.dtype.kind in "iuU":
        return column.tolist()
    return [number if math.isfinite(number) else None for number in map(float, map(str, column))]
