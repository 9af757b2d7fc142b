"""Read the shapes of a GeoPackage, a Shapefile, or another file that OGR knows."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyogrio.raw
import shapely


def read_layers(path: str) -> Iterator[tuple[str, np.ndarray]]:
    try:
        for name, kind in pyogrio.list_layers(path):
            if kind is not None:
                about, _, wkb, _ = pyogrio.raw.read(path, layer=name, columns=[], force_2d=True)
                yield about["crs"], shapely.from_wkb(wkb)
    except (RuntimeError, shapely.errors.ShapelyError) as error:
        raise OSError(str(error)) from None
