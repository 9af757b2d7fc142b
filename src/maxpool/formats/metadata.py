"""What a file says about its array beyond the numbers, carried from the input to the output."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..geometry import AnyAxis
from ..labels.attributes import Attributes, number
from ..labels.coordinates import footprint
from ..labels.grid_attributes import describes_the_map

Tags = Mapping[str | None, Mapping[str, str]]  # by GDAL's metadata domain
Palette = Mapping[int, tuple[int, ...]]

RGB = ("red", "green", "blue")
_ENVI_GRID = ("samples", "lines", "map_info", "geo_points", "x_start", "y_start")
_NO_TAGS: Tags = {}
_NODATA_TAGS = re.compile(r"(.*#)?(_FillValue|missing_value)")


class Band(NamedTuple):
    description: str | None = None
    unit: str | None = None
    scale: float = 1.0
    offset: float = 0.0
    colour: str = "undefined"  # rasterio's name for it
    tags: Tags = _NO_TAGS


class Metadata(NamedTuple):
    """As a raster has it."""

    bands: tuple[Band, ...]  # the alpha band too
    tags: Tags = _NO_TAGS
    palette: Palette | None = None

    @property
    def alpha(self) -> int | None:
        """The number of the band that says which pixels are valid, counted from 1."""
        numbers = [n for n, band in enumerate(self.bands, 1) if band.colour == "alpha"]
        return numbers[-1] if numbers and len(self.bands) > 1 else None

    @property
    def data_bands(self) -> list[int]:
        alpha = self.alpha
        return [n for n in range(1, len(self.bands) + 1) if n != alpha]

    @property
    def layers(self) -> list[Band]:
        return [self.bands[n - 1] for n in self.data_bands]

    @property
    def is_rgb(self) -> bool:
        return tuple(band.colour for band in self.bands[:3]) == RGB

    @property
    def is_plain(self) -> bool:
        """Whether it says nothing but the bands' colours."""
        return not self.tags and all(band == Band(colour=band.colour) for band in self.bands)

    def with_alpha(self) -> Metadata:
        return self._replace(bands=(*self.bands, Band(colour="alpha")))

    def with_alpha_as_data(self) -> Metadata:
        bands = (b._replace(colour="undefined") if b.colour == "alpha" else b for b in self.bands)
        return self._replace(bands=tuple(bands))

    def without_grid(self) -> Metadata:
        """Without the tags that describe rows and columns."""
        bands = (band._replace(tags=_without_grid(band.tags)) for band in self.bands)
        return self._replace(bands=tuple(bands), tags=_without_grid(self.tags))

    def pooled(self, rows: AnyAxis, cols: AnyAxis) -> Metadata:
        """TIFF's resolution is updated, and other tags that describe the grid are dropped."""
        if rows.is_identity and cols.is_identity:
            return self
        own, kept = self.tags.get(None, {}), self.without_grid()
        updated = {
            key: repr(count / footprint(axis)[1])
            for key, axis in (("TIFFTAG_XRESOLUTION", cols), ("TIFFTAG_YRESOLUTION", rows))
            if (count := number(own, key))
        }
        if not updated:
            return kept
        updated |= {key: own[key] for key in ["TIFFTAG_RESOLUTIONUNIT"] if key in own}
        return kept._replace(tags={**kept.tags, None: {**kept.tags.get(None, {}), **updated}})

    def without_nodata_tags(self) -> Metadata:
        """NetCDF attributes repeat the declared nodata value, and some readers prefer them."""
        bands = tuple(band._replace(tags=without(_NODATA_TAGS, band.tags)) for band in self.bands)
        return self._replace(bands=bands, tags=without(_NODATA_TAGS, self.tags))


def without(names: re.Pattern[str], tags: Tags) -> Tags:
    return {
        domain: kept
        for domain, items in tags.items()
        if (kept := {name: text for name, text in items.items() if not names.fullmatch(name)})
    }


def _without_grid(tags: Tags) -> Tags:
    """GDAL puts the name of a NetCDF variable and a # before each of its attributes."""

    def is_stale(domain: str | None, name: str, text: str) -> bool:
        key = name.rpartition("#")[2]
        is_of_envi = domain == "ENVI" and key in _ENVI_GRID
        return is_of_envi or key == "actual_range" or describes_the_map(key, text)

    return {
        domain: kept
        for domain, items in tags.items()
        if (kept := {k: v for k, v in items.items() if not is_stale(domain, k, v)})
    }


class Coordinate(NamedTuple):
    dims: tuple[str, ...]
    attrs: Attributes
    load: Callable[[], np.ndarray]  # unpacked, with NaN for what is missing

    @classmethod
    def of(cls, dims: tuple[str, ...], values: Any, attrs: Attributes) -> Coordinate:
        return cls(dims, attrs, partial(np.asarray, values))

    def then(self, change: Callable[[np.ndarray], np.ndarray]) -> Coordinate:
        """The same, with `change` made to its values when they are loaded."""
        return self._replace(load=partial(_changed, self.load, change))


def _changed(load: Callable[[], np.ndarray], change: Callable[..., np.ndarray]) -> np.ndarray:
    return change(load())


class CFMetadata(NamedTuple):
    """As CF has it. The source, not the attributes, says what value marks missing cells."""

    variable: str
    dims: tuple[str, ...]  # in the file's own order
    attrs: Attributes
    coordinates: Mapping[str, Coordinate]  # grid mappings too
    group_attrs: Attributes

    def regridded(self, change: Callable[[Attributes], Attributes]) -> CFMetadata:
        """With a `change` from `grid_attributes` made wherever attributes may describe the grid.

        A view that crops or flips the rows or columns has to call it.
        """
        coordinates = {
            name: own if own.dims else own._replace(attrs=change(own.attrs))  # a grid mapping
            for name, own in self.coordinates.items()
        }
        return self._replace(
            attrs=change(self.attrs), coordinates=coordinates, group_attrs=change(self.group_attrs)
        )
