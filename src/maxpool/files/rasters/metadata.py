"""What a raster says about its values, carried from the input to the output."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from rasterio.enums import ColorInterp

Tags = Mapping[str | None, Mapping[str, str]]  # by GDAL's metadata domain
Palette = Mapping[int, tuple[int, ...]]

RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
_NO_TAGS: Tags = {}
# These describe the input's storage or its pixels, so they would be false of the output.
_STALE_DOMAINS = re.compile(r"IMAGE_STRUCTURE|(DERIVED_)?SUBDATASETS|RPC|GEOLOCATION|rio_.*|\w+:.*")
_STALE_TAGS = re.compile(r"STATISTICS_.*|OVR_RESAMPLING_ALG|NODATA_VALUES|TIFFTAG_M..SAMPLEVALUE")
_NODATA_TAGS = re.compile(r"(.*#)?(_FillValue|missing_value)")


class Band(NamedTuple):
    description: str | None = None
    unit: str | None = None
    scale: float = 1.0
    offset: float = 0.0
    colour: ColorInterp = ColorInterp.undefined
    tags: Tags = _NO_TAGS


class Metadata(NamedTuple):
    bands: tuple[Band, ...]  # the alpha band too
    tags: Tags = _NO_TAGS
    palette: Palette | None = None

    @classmethod
    def of(cls, dataset: Any) -> Metadata:
        fields = (dataset.descriptions, dataset.units, dataset.scales, dataset.offsets)
        band_tags = [_tags(dataset, band) for band in dataset.indexes]
        bands = tuple(map(Band, *fields, dataset.colorinterp, band_tags))
        try:
            palette = dataset.colormap(1) if bands[0].colour == ColorInterp.palette else None
        except ValueError:
            palette = None
        return cls(bands, _tags(dataset, 0), palette)

    @property
    def alpha(self) -> int | None:
        """The number of the band that says which pixels are valid, counted from 1."""
        numbers = [n for n, band in enumerate(self.bands, 1) if band.colour == ColorInterp.alpha]
        return numbers[-1] if numbers and len(self.bands) > 1 else None

    @property
    def data_bands(self) -> list[int]:
        alpha = self.alpha
        return [number for number in range(1, len(self.bands) + 1) if number != alpha]

    @property
    def is_rgb(self) -> bool:
        return tuple(band.colour for band in self.bands[:3]) == RGB

    @property
    def is_plain(self) -> bool:
        """Whether it says nothing but the bands' colours."""
        return not self.tags and all(band == Band(colour=band.colour) for band in self.bands)

    def with_alpha(self) -> Metadata:
        return self._replace(bands=(*self.bands, Band(colour=ColorInterp.alpha)))

    def without_nodata_tags(self) -> Metadata:
        """NetCDF attributes repeat the declared nodata value, and some readers prefer them."""
        bands = tuple(band._replace(tags=_without(_NODATA_TAGS, band.tags)) for band in self.bands)
        return self._replace(bands=bands, tags=_without(_NODATA_TAGS, self.tags))

    def apply(self, dataset: Any) -> None:
        descriptions, units, scales, offsets, colours, band_tags = zip(*self.bands, strict=True)
        if any(colour not in (ColorInterp.undefined, ColorInterp.gray) for colour in colours):
            dataset.colorinterp = colours
        if self.palette:
            dataset.write_colormap(1, self.palette)
        dataset.descriptions = [text or "" for text in descriptions]
        dataset.units = [text or "" for text in units]
        dataset.scales, dataset.offsets = scales, offsets
        for number, domains in enumerate((self.tags, *band_tags)):
            for domain, tags in domains.items():
                # GDAL ignores the case of a name, and these two are rasterio's own arguments.
                named = {k.upper() if k in ("ns", "bidx") else k: v for k, v in tags.items()}
                dataset.update_tags(number, domain, **named)


def _tags(dataset: Any, band: int) -> Tags:
    domains = [name for name in dataset.tag_namespaces(band) if not _STALE_DOMAINS.fullmatch(name)]
    return _without(_STALE_TAGS, {name: dataset.tags(band, name) for name in (None, *domains)})


def _without(names: re.Pattern[str], tags: Tags) -> Tags:
    return {
        domain: kept
        for domain, items in tags.items()
        if (kept := {name: text for name, text in items.items() if not names.fullmatch(name)})
    }
