"""What a file says about its array beyond the numbers, carried from the input to the output."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..conventions.attributes import Attributes

Tags = Mapping[str | None, Mapping[str, str]]  # by GDAL's metadata domain
Palette = Mapping[int, tuple[int, ...]]

RGB = ("red", "green", "blue")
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
        return [number for number in range(1, len(self.bands) + 1) if number != alpha]

    @property
    def layers(self) -> list[Band]:
        return [self.bands[number - 1] for number in self.data_bands]

    @property
    def is_rgb(self) -> bool:
        return tuple(band.colour for band in self.bands[:3]) == RGB

    @property
    def is_plain(self) -> bool:
        """Whether it says nothing but the bands' colours."""
        return not self.tags and all(band == Band(colour=band.colour) for band in self.bands)

    def with_alpha(self) -> Metadata:
        return self._replace(bands=(*self.bands, Band(colour="alpha")))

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
