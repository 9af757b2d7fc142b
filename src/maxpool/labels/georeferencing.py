"""Where cells lie on the ground, and where they lie after pooling."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..geometry import AnyAxis
from .centring import footprint

WGS84 = "EPSG:4326"
WKT_ATTRIBUTES = ("crs_wkt", "spatial_ref")  # CF and GDAL keep a CRS under these names.

# x = a·col + b·row + c and y = d·col + e·row + f, counted from the first cell's corner.
Transform = tuple[float, ...]


class ControlPoint(NamedTuple):
    row: float
    col: float
    x: float
    y: float
    z: float | None = None
    id: str | None = None
    info: str | None = None


class Georeferencing(NamedTuple):
    """Where a raster lies on the Earth.

    `crs` is a WKT or a code such as "EPSG:4326". It applies to the transform or the centres if
    there are any, and otherwise to the GCPs.
    """

    crs: str | None = None
    transform: Transform | None = None
    gcps: tuple[ControlPoint, ...] = ()
    rpcs: Mapping[str, Any] | None = None  # rational polynomial coefficients, named as in rasterio
    # the y of each row and the x of each column, if they are unevenly spaced
    centres: tuple[np.ndarray, np.ndarray] | None = None
    # A function that reads the longitude and latitude of every pixel, if the file has such arrays.
    # It is set only within a `Grid`, which serves to compare the grids of files.
    lon_lat: Callable[[], tuple[np.ndarray, ...]] | None = None
    # A function that reads the projected x and y of every pixel, if the file has such arrays. It is
    # set only within a `Grid`, which serves to compare the grids of files.
    xy_arrays: Callable[[], tuple[np.ndarray, ...]] | None = None

    @property
    def is_empty(self) -> bool:
        return not any(self)

    @property
    def runs_north(self) -> bool | None:
        """True if y rises from one row to the next, and None if the rows do not follow y."""
        if self.transform:
            return None if self.transform[1] or self.transform[3] else self.transform[4] > 0
        return self.centres and bool(self.centres[0][-1] > self.centres[0][0])

    def pooled(self, rows: AnyAxis, cols: AnyAxis) -> Georeferencing:
        """Return the georeferencing after pooling, with each output cell centred on its window."""
        (top, height), (left, width) = footprint(rows), footprint(cols)
        transform, rpcs = self.transform, self.rpcs
        if transform is not None:
            to_input = np.array([[width, 0, left], [0, height, top], [0, 0, 1]], float)
            transform = tuple((np.reshape(transform, (2, 3)) @ to_input).ravel().tolist())
        gcps = tuple(
            point._replace(row=(point.row - top) / height, col=(point.col - left) / width)
            for point in self.gcps
        )
        if rpcs is not None:
            # RPCs count from the first cell's centre, whereas transforms and GCPs count from its
            # corner.
            rpcs = {
                **rpcs,
                "line_off": (rpcs["line_off"] + 0.5 - top) / height - 0.5,
                "samp_off": (rpcs["samp_off"] + 0.5 - left) / width - 0.5,
                "line_scale": rpcs["line_scale"] / height,
                "samp_scale": rpcs["samp_scale"] / width,
            }
        return Georeferencing(self.crs, transform, gcps, rpcs)

    def xy(self, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the map x and y of these cells' centres, or None without a transform or axes."""
        if self.centres is not None:
            return self.centres[1][cols], self.centres[0][rows]
        if self.transform is None:
            return None
        x, y = np.reshape(self.transform, (2, 3)) @ [cols + 0.5, rows + 0.5, np.ones(len(rows))]
        return x, y


class Grid(NamedTuple):
    """A file's name, its raster size in rows and columns, and its georeferencing."""

    name: str
    shape: tuple[int, ...]
    georeferencing: Georeferencing
