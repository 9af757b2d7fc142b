"""Filter the input without copying it, then redo the edges from small padded copies."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..boxes import whole_box
from ..engine import dispatch, footprints
from ..engine.call import Call, Extreme
from ..engine.memory import memory_order
from ..geometry import Axis, Plan
from . import borders
from .borders import Reach

# For fewer cells, padding a copy of the whole input costs less than redoing each edge.
_FEWEST_IN_PLACE = 1 << 15

# A prepared filter. It takes the input and an optional output array. The output must be contiguous,
# have the result's dtype, and not overlap the input.
Job = Callable[[np.ndarray, np.ndarray | None], np.ndarray]


class Filter(NamedTuple):
    extreme: Extreme
    reaches: list[Reach]  # one for every axis of the input, filtered or not
    footprint: np.ndarray | None  # None if the window is a full box
    cval: Any  # the constant beyond the edges, in the result's dtype


def prepare(x: np.ndarray, filter: Filter) -> Job:
    """Prepare a filter for any non-empty array with the dtype, shape and strides of `x`."""
    order = memory_order(x.shape, x.strides)
    if list(order) == sorted(order):
        return (_solid if filter.footprint is None else _with_gaps)(x, filter)
    footprint = None if filter.footprint is None else filter.footprint.transpose(order)
    turned = filter._replace(reaches=[filter.reaches[i] for i in order], footprint=footprint)
    job, back = prepare(x.transpose(order), turned), np.argsort(order)
    return lambda x, _: job(x.transpose(order), None).transpose(back)


def _solid(x: np.ndarray, filter: Filter) -> Job:
    """Prepare a filter with a solid rectangular window.

    It pools with windows that are clipped at the edges. Then it recomputes the edge cells for which
    the boundary mode gives a different result.
    """
    extreme, given, _, cval = filter
    reaches = list(map(Reach.shortened, given, x.shape))
    axes = tuple(i for i, reach in enumerate(given) if reach.halo)

    def call_on(shape: tuple[int, ...], padded: bool) -> Call:
        """Build the pooling call for an input of `shape`.

        If `padded`, the input already includes its border. Otherwise windows are clipped at the
        edges.
        """
        windows = tuple(
            Axis(
                size,
                size - padded * reach.halo,
                reach.halo + 1,
                before=0 if padded else reach.before,
            )
            for size, reach in ((shape[i], reaches[i]) for i in axes)
        )
        return Call(Plan(shape, axes, windows), x.dtype, x.strides, extreme=extreme)

    call, merge = call_on(x.shape, False), footprints.MERGES[extreme]
    pool = dispatch.prepare(x, call)
    wrong = borders.edges(x.shape, [Reach() if r.can_be_clipped else r for r in reaches])
    patches = [(one, call_on(one.shape, True)) for one in borders.patches(x, wrong, reaches)]
    constant = [r if r.mode == "constant" and cval != call.worst else Reach() for r in reaches]
    seeing_cval = borders.edges(x.shape, constant)

    def job(x: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        result = pool(x, out)[0]
        for patch, call in patches:
            result[patch.region] = dispatch.run(patch.extended(x, cval), call)[0]
        for region in seeing_cval:
            with np.errstate(invalid="ignore"):
                merge(result[region], cval, out=result[region])
        return result

    return job


def _with_gaps(x: np.ndarray, filter: Filter) -> Job:
    extreme, reaches, footprint, cval = filter
    assert footprint is not None
    regions, inside = borders.edges(x.shape, reaches), None
    copied = sum(prod(borders.extended_shape(region, reaches)) for region in regions)
    if x.flags.c_contiguous and x.dtype.isnative and x.size > max(2 * copied, _FEWEST_IN_PLACE):
        centre = tuple(reach.before for reach in reaches)
        inside = footprints.prepare(x.shape, cval.dtype, footprint, extreme, centre)
    else:
        regions = [whole_box(x.shape)]
    patches, corner = list(borders.patches(x, regions, reaches)), (0,) * x.ndim
    for_shape = {
        shape: footprints.prepare(shape, cval.dtype, footprint, extreme, corner)
        for shape in {patch.shape for patch in patches}
    }
    without_halo = tuple(slice(-reach.halo or None) for reach in reaches)

    def job(x: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        result = np.empty(x.shape, cval.dtype) if out is None else out
        if inside:
            inside(x, result)
        for patch in patches:
            winners = np.empty(patch.shape, cval.dtype)
            for_shape[patch.shape](patch.extended(x, cval), winners)
            result[patch.region] = winners[without_halo]
        return result

    return job
