"""Decide an opened file's scale, offset and nodata, from its metadata and the user's options."""

from __future__ import annotations

from functools import partial

import numpy as np

from .. import dtypes
from ..boxes import Box, Read
from ..labels.attributes import without
from ..labels.coordinates import Coordinate
from ..labels.description import DEFAULTS, OFFSET, SCALE, Description
from ..labels.doubts import Doubts
from ..sources.source import Source, is_complex
from .options import ReadOptions


def settled(source: Source, options: ReadOptions) -> Source:
    """Return `source` with the user's `nodata`, `scale` and `offset` in place of the file's.

    If the file's attributes leave the scale or offset in doubt, they are copied to the outputs or
    the file is refused. If they leave a nodata value in doubt, reading that value raises an error.
    """
    array = source.description._replace(as_stored=options.stored)
    real = np.dtype(float) if is_complex(source.dtype) else source.dtype
    if dtypes.checked_nodata(real, options.nodata) is not None:
        array = array._replace(nodata=options.nodata)
    if options.replaces_nodata:
        array = _without_declarations(array, array.doubts._replace(flags={}))
    if options.scale is not None or options.offset is not None:
        array = _repacked(array, options, source.name)
    elif array.doubts.needs:
        array = _carrying_its_packing(array)
    if array.doubts.flags:
        source = source._replace(read=partial(_read_unflagged, source.read, array.doubts))
    return source._replace(description=array)


def _repacked(array: Description, options: ReadOptions, file: str) -> Description:
    """Replace the file's scale and offset by the user's.

    Giving only one of the two is refused if the file declares the other.
    """
    coords = {}
    for word, name, given in (("scale", SCALE, options.scale), ("offset", OFFSET, options.offset)):
        declared = [n for n in array.coord(name).values.flat if n != DEFAULTS[name]]
        if given is None and word in array.doubts.needs:
            raise array.doubts.refusal()
        if given is None and declared:
            raise ValueError(
                f"{file} declares the {word} {declared[0]:.10g}; give `{word}` as well, since "
                "`scale` and `offset` replace the packing together"
            )
        coords[name] = Coordinate.of((), DEFAULTS[name] if given is None else given)
    return _without_declarations(array, array.doubts.without_packing()).with_coords(coords)


def _without_declarations(array: Description, remaining: Doubts) -> Description:
    """Drop the attributes that the user has replaced, so that no output repeats them."""
    old = array.doubts
    keys = {*old.packing, *old.flags} - {*remaining.packing, *remaining.flags}
    attrs, global_attrs = without(array.attrs, keys), without(array.global_attrs, keys)
    return array._replace(attrs=attrs, global_attrs=global_attrs, doubts=remaining)


def _carrying_its_packing(array: Description) -> Description:
    """Copy attributes that may declare a scale or offset, so that outputs get them unchanged.

    They go to the global attributes, and are not applied to the values. Raise ValueError if the
    scale may reverse the order of the values, or if the attributes would be wrong for an output.
    """
    doubts = array.doubts
    if doubts.may_reverse or not (doubts.can_be_carried or array.as_stored):
        raise doubts.refusal()
    global_attrs = {**array.global_attrs, **doubts.packing}
    return array.without_coords(SCALE, OFFSET)._replace(global_attrs=global_attrs)


def _read_unflagged(read: Read, doubts: Doubts, box: Box) -> np.ndarray:
    """Read a box, and raise ValueError if a cell holds a value that may mean "missing"."""
    x = read(box)
    if any((x == flag).any() for flag in doubts.flags.values()):
        raise doubts.refusal()
    return x
