"""Apply the scale, offset and missing values that a raster declares only in metadata tags.

GDAL copies a file's attributes into its metadata tags, but does not always interpret them. A tag
may also be out of date, for example if scaled integers were since converted to floats. So the
nodata value and scale that GDAL itself reports take precedence, and a scale, an offset or a valid
range in a tag is applied only to integer rasters.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import numpy as np

from ... import dtypes
from ...boxes import Box, Read
from ...labels import missing
from ...labels.attributes import agreed, number, without
from ...labels.coordinates import Coordinate
from ...labels.description import DEFAULTS, OFFSET, SCALE, TAGS, Description
from ...labels.doubts import Doubts, doubts_about
from ...labels.missing import Missing
from ...sources import samples
from ...sources.source import Source, is_complex
from ..interface import Opening

# These metadata tags give the scale or the offset that converts stored integers to physical values.
# RADIO_ADD_OFFSET and BOA_ADD_OFFSET come from Sentinel-2 products.
_PACKING_TAGS = {
    SCALE: ("scale_factor",),
    OFFSET: ("add_offset", "RADIO_ADD_OFFSET", "BOA_ADD_OFFSET"),
}
_MOST_SEARCHED_BANDS = 64
# A Sentinel-2 product has one tag that declares 0 as nodata for all its bands. The tag must not be
# applied to the cloud and snow probabilities, CLD and SNW, in which 0 is valid and means clear.
_SENTINEL_2_NODATA, _PROBABILITY_BANDS = "SPECIAL_VALUE_NODATA", ("CLD", "SNW")


def with_tags_applied(source: Source, opening: Opening) -> Source:
    array, options = source.description, opening.options
    if is_complex(array.dtype):
        return source
    of_file = _attributes(
        {**array.encoding.get("domains", {}).get("ENVI", {}), **array.global_attrs}
    )
    kept: Any = array.per_layer(TAGS) if TAGS in array.coords else [{None: {}}]
    of_bands = [_attributes(domains[None]) for domains in kept]
    if array.dtype.kind not in "iu":
        stale = [name for names in _PACKING_TAGS.values() for name in names] + [*missing.LIMITS]
        of_file, *of_bands = (without(tags, stale) for tags in (of_file, *of_bands))
    elif not array.is_scaled:
        array = _with_packing(array, [of_file | tags for tags in of_bands])

    declared = of_file | agreed(of_bands)
    flag_names = missing.flag_names(declared)
    rule = Missing.of(declared, array.dtype)
    # Drop the metadata tags that declare missing values, so that they are not copied to an output,
    # which declares its own nodata value.
    if array.nodata is None:
        array = _without_tags(array, flag_names)
    if options.nothing_is_missing:
        array, rule = _without_tags(array, missing.LIMITS), Missing()
    if options.nodata is not None or array.nodata is not None or array.mask == "each":
        rule = rule._replace(flags=())
    is_probability = np.array([tags.get("BANDNAME") in _PROBABILITY_BANDS for tags in of_bands])
    numbers = np.flatnonzero(is_probability) + 1
    is_probability_read = np.isin(numbers, opening.bands or numbers).any()
    if rule.flags and _SENTINEL_2_NODATA in flag_names and is_probability_read:
        flag, rule = rule.flags[0].item(), rule._replace(flags=rule.flags[1:])
        if not is_probability.all():
            source = source._replace(read=partial(_read_masked, source.read, flag, ~is_probability))
            array = array._replace(mask="each")
    if rule != Missing():
        nodata = array.nodata if options.nodata is None else options.nodata
        nodata = rule.nodata(array.dtype).item() if nodata is None else nodata
        source = source._replace(read=partial(_read_unified, source.read, rule, nodata))
        array = array._replace(nodata=nodata)

    if not array.doubts.needs:
        array = array._replace(doubts=_doubts(source.name, array, of_file, of_bands))
    return source._replace(description=_without_tags(array, array.doubts.packing))


def _attributes(tags: Mapping[str, str]) -> dict[str, Any]:
    """Turn GDAL's metadata tags into attributes, parsing lists such as "{0,100}".

    GDAL names the attributes of other NetCDF variables like "lat#units", and those are dropped. The
    file's global attributes are kept, without their prefix "NC_GLOBAL#".
    """
    named = {key.removeprefix("NC_GLOBAL#"): text for key, text in tags.items()}
    return {key: _split(text) for key, text in named.items() if "#" not in key}


def _split(text: Any) -> Any:
    if not isinstance(text, str) or "," not in text:
        return text
    try:
        return [float(part) for part in text.strip("{}[]()").split(",")]
    except ValueError:
        return text


def _with_packing(array: Description, of_bands: list[dict[str, Any]]) -> Description:
    """Return `array` with the scale and offset that each band's metadata tags declare.

    If any scale exceeds 1, `array` is returned unchanged. A scale such as 10000 usually means
    "divide by 10000", so multiplying by it would give wrong values.
    """
    columns = {
        name: [next(filter(None, (number(tags, key) for key in keys)), None) for tags in of_bands]
        for name, keys in _PACKING_TAGS.items()
    }
    if any(scale and abs(scale) > 1 for scale in columns[SCALE]):
        return array
    sizes = array.layer_sizes if of_bands[1:] else {}
    for name, values in columns.items():
        if any(values):
            factors = np.array([value or DEFAULTS[name] for value in values])
            coordinate = Coordinate.of(tuple(sizes), factors.reshape(tuple(sizes.values())))
            array = _without_tags(array, _PACKING_TAGS[name]).with_coords({name: coordinate})
    return array


def _doubts(
    file: str, array: Description, of_file: dict[str, Any], of_bands: list[dict[str, Any]]
) -> Doubts:
    scales, offsets = (array.per_layer(name).tolist() for name in (SCALE, OFFSET))
    has_nodata = array.nodata is not None or bool(array.mask)
    each = [
        doubts_about(file, array.dtype, tags, of_file, (scale, offset), has_nodata)
        for tags, scale, offset in zip(
            of_bands[:_MOST_SEARCHED_BANDS], scales, offsets, strict=False
        )
    ]
    first = next((doubts for doubts in each if doubts.needs), each[0])
    are_alike = all(doubts.packing == first.packing for doubts in each)
    return first._replace(can_be_carried=first.can_be_carried and are_alike)


def _without_tags(array: Description, names: Collection[str]) -> Description:
    if not names:
        return array
    if TAGS in array.coords:
        tags = array.coords[TAGS]
        kept: Any = [
            {**domains, None: without(domains[None], names)} for domains in tags.values.flat
        ]
        array = array.with_coords({TAGS: Coordinate.of(tags.dims, np.reshape(kept, tags.shape))})
    of_file = [*names, *(f"NC_GLOBAL#{name}" for name in names)]
    return array._replace(global_attrs=without(array.global_attrs, of_file))


def _read_masked(read: Read, nodata: float, has_nodata: np.ndarray, box: Box) -> np.ndarray:
    """Read a box of bands, and mask `nodata` only in the bands for which `has_nodata` is True."""
    x = read(box)
    return np.ma.MaskedArray(x, samples.missing(x, nodata) & has_nodata[box[0], None, None])


def _read_unified(read: Read, rule: Missing, nodata: float, box: Box) -> np.ndarray:
    """Read a box, and set every cell that is missing by `rule` to the one value `nodata`."""
    x = read(box)
    cells = rule.unified(np.asarray(x), dtypes.scalar_of(x.dtype, "nodata", nodata))
    return np.ma.MaskedArray(cells, np.ma.getmask(x)) if dtypes.is_masked(x) else cells
