"""Settle what the stored values of an opened file mean, from the file and from the options."""

from __future__ import annotations

import numpy as np

from .. import dtypes
from ..labels.coordinates import Coordinate
from ..labels.description import DEFAULTS, OFFSET, SCALE, Description
from ..sources.source import Source, is_complex
from .options import ReadOptions


def settled(source: Source, options: ReadOptions) -> Source:
    array = source.description._replace(as_stored=options.stored)
    real = np.dtype(float) if is_complex(source.dtype) else source.dtype
    if dtypes.checked_nodata(real, options.nodata) is not None:
        array = array._replace(nodata=options.nodata)
    if options.scale is not None or options.offset is not None:
        array = _repacked(array, options, source.name)
    return source._replace(description=array)


def _repacked(array: Description, options: ReadOptions, file: str) -> Description:
    """Use the given packing. Half of it is refused if the file declares the other half."""
    coords = {}
    for word, name, given in (("scale", SCALE, options.scale), ("offset", OFFSET, options.offset)):
        declared = [n for n in array.coord(name).values.flat if n != DEFAULTS[name]]
        if given is None and declared:
            raise ValueError(
                f"{file} declares the {word} {declared[0]:.10g}; give `{word}` as well, since "
                "`scale` and `offset` replace the packing together"
            )
        coords[name] = Coordinate.of((), DEFAULTS[name] if given is None else given)
    return array.with_coords(coords)
