"""Read the features of a GeoPackage, a Shapefile, or another file that OGR knows."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Any

import numpy as np
import pyogrio.raw
import shapely

from .features import Layer, column_of


def read_layers(path: str, has_attributes: bool) -> Iterator[Layer]:
    options: dict[str, Any] = {
        "columns": None if has_attributes else [],
        "datetime_as_string": True,
    }
    try:
        for name, kind in pyogrio.list_layers(path):
            if kind is not None:
                about, _, wkb, fields = pyogrio.raw.read(path, name, force_2d=True, **options)
                columns = map(_column, fields, about["dtypes"])
                attributes = dict(zip(about["fields"].tolist(), columns, strict=True))
                yield Layer(about["crs"], shapely.from_wkb(wkb), attributes)
    except (RuntimeError, shapely.errors.ShapelyError) as error:
        raise OSError(str(error)) from None


def _column(values: np.ndarray, declared: str) -> np.ndarray:
    """Give a field its declared type. pyogrio turns whole numbers with nulls into floats."""
    if values.dtype == object and declared.startswith("datetime64"):
        values = np.array(list(map(_in_utc, values)), declared)
    if values.dtype == object:
        return column_of(values.tolist())
    is_null = values != values
    return np.ma.MaskedArray(
        np.where(is_null, np.zeros(1, values.dtype), values), is_null, declared
    )


def _in_utc(text: str | None) -> datetime | None:
    if not text:
        return None
    moment = datetime.fromisoformat(text.replace("/", "-").replace("Z", "+00:00"))
    return moment.astimezone(timezone.utc).replace(tzinfo=None) if moment.tzinfo else moment
