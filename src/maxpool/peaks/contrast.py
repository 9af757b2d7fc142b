"""Compute each peak's contrast: its height above the ring of cells around it, over the noise.

The noise blends the ring's own standard deviation with the typical noise of its image (`usual` in
the code). An image, or layer, is one item of a batch. Its typical noise is known only when all of
it has been searched, so until then its peaks are kept without a contrast.

Two things bound the memory that this takes. The typical noise is estimated from a sample of the
peaks. And a peak is dropped as soon as no value of that noise could bring it into the result.
"""

from __future__ import annotations

import numpy as np

from .. import dtypes
from .query import Query, least_passing
from .ranking import Peaks, lowest_first

_SAMPLE = 2048  # The image's typical noise is estimated from this many of its peaks.
# A multiplicative hash (2**64 over the golden ratio), which spreads sampled indices evenly.
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)
# The next three constants were tuned on the training sets of benchmarks/suites/detection.py.
_USUAL = 0.75  # An image's typical noise is this quantile of its peaks' background deviations.
# A peak's contrast uses its image's typical noise, but at most this many times the standard
# deviation of the peak's own background. So a peak in a quiet area of a noisy image stands out.
_MOST_RAISE = 2
# The noise assumed for a peak is capped at a multiple of its background's standard deviation. For
# that cap, the deviation is taken as at least this many quantization steps (1 for integer data).
_LEAST_STEPS = 2
# Dropping peaks that cannot be among the `top` best is worth its cost only once an image has this
# many more candidates than it must keep.
_SPARE = 1024
# A peak is pruned only if others beat it by this relative margin. A smaller lead might be lost to
# rounding.
_ROUNDING = 1e-9


def sampled(peaks: Peaks, query: Query) -> Peaks:
    """Draw a sample of each image's peaks, from which the image's typical noise is estimated.

    A peak is left out if the cells in the ring around it are all equal, since they show no noise.
    The draw depends only on a hash of each peak's position, so the sample is the same however the
    image is tiled.
    """
    peaks = Peaks(peaks.values, peaks.indices, deviation=peaks.deviation)
    peaks = peaks.take((peaks.deviation > 0) & (peaks.deviation < np.inf))
    if peaks.size <= _SAMPLE:
        return peaks
    lots = query.number_along(query.axes, peaks.indices).view(np.uint64) * _SCRAMBLE
    layers = query.number_along(query.batch, peaks.indices)
    return peaks.take(lowest_first(lots, peaks.deviation, _SAMPLE, layers))


def scored(peaks: Peaks, sample: Peaks, query: Query) -> Peaks:
    """Compute each peak's contrast, and return the peaks that reach `query.min_contrast`.

    Contrast is a peak's height above its background, divided by the noise. Each image's typical
    noise is estimated from the peaks in `sample`, which must be drawn from that entire image and
    not from only some of its tiles.
    """
    layers, layer_of_peak = np.unique(
        query.number_along(query.batch, np.concatenate([peaks.indices, sample.indices])),
        return_inverse=True,
    )
    layer_of_peak, layer_of_sample = np.split(layer_of_peak, [peaks.size])
    usual = _usual(sample.deviation, layer_of_sample, len(layers))[layer_of_peak]
    if dtypes.is_float(peaks.values.dtype):
        step = _least_gaps(sample.values.astype(float), layer_of_sample, len(layers))
        # In float data, if all the cells around a peak are equal, the area was filled or clipped
        # and is not really free of noise. An infinite `step` lifts the cap on that peak's noise
        # below.
        step = np.where(peaks.deviation == 0, np.inf, step[layer_of_peak])
    else:
        usual, step = np.maximum(usual, 0.5), np.ones(1)
    usual = np.minimum(usual, _MOST_RAISE * np.maximum(peaks.deviation, _LEAST_STEPS * step))
    contrast = _contrast(peaks, usual)
    peaks = peaks._replace(excess=None, deviation=None, contrast=contrast)
    if query.min_contrast is None:
        return peaks
    return peaks.take(contrast >= least_passing(contrast.dtype, query.min_contrast))


def _contrast(peaks: Peaks, usual: np.ndarray | int) -> np.ndarray:
    noise = np.hypot(peaks.deviation, usual) * np.sqrt(0.5)
    return np.where(peaks.excess == 0, 0, peaks.excess / noise)


def _usual(deviations: np.ndarray, layers: np.ndarray, count: int) -> np.ndarray:
    """Return the typical noise of each of `count` images: a quantile of its `deviations`.

    `layers[i]` is the index of the image that `deviations[i]` belongs to. An image without any
    deviation gets 0.
    """
    in_order = np.append(deviations[np.lexsort((deviations, layers))], 0)
    sizes = np.bincount(layers, minlength=count)
    ranks = (_USUAL * (sizes - 1)).astype(np.int64)
    return np.where(sizes > 0, in_order[sizes.cumsum() - sizes + ranks], 0)


def _least_gaps(values: np.ndarray, layers: np.ndarray, count: int) -> np.ndarray:
    """Estimate each image's quantization step, as the smallest non-zero gap between its `values`.

    There are `count` images, and `layers[i]` is the index of the image that `values[i]` belongs to.
    """
    order = np.lexsort((values, layers))
    layers, gaps, least = layers[order], np.diff(values[order]), np.full(count, np.inf)
    counts = (gaps > 0) & (layers[1:] == layers[:-1])
    np.minimum.at(least, layers[1:][counts], gaps[counts])
    return least


def passing(peaks: Peaks, query: Query) -> Peaks:
    """Drop the peaks below the threshold, and those that cannot reach `min_contrast`.

    The contrast is not known yet, so the test uses an upper bound on it.
    """
    if query.threshold is not None:
        least = least_passing(peaks.heights.dtype, query.threshold)
        peaks = peaks.take(slice(0) if least is None else peaks.heights >= least)
    if query.min_contrast is not None and query.min_contrast > 0:
        least = least_passing(peaks.excess.dtype, query.min_contrast)
        peaks = peaks.take(_contrast(peaks, 0) >= least)
    return peaks


def contenders(peaks: Peaks, query: Query) -> Peaks:
    """Drop the peaks that cannot be among the `query.top` highest in contrast, to save memory.

    Contrast depends on the noise level of the whole image, which is not known until every tile is
    searched. So a peak is dropped only if enough others beat it at every possible noise level.
    """
    if query.top is None:
        return peaks
    count = max(query.top, 1) * query.most_repeats
    if peaks.size <= count + _SPARE:
        return peaks
    layers = query.number_along(query.batch, peaks.indices)
    order = np.argsort(layers, kind="stable")
    by_layer = np.split(order, np.flatnonzero(np.diff(layers[order])) + 1)
    kept = [
        members[_undefeated(peaks.take(members), count)]
        if len(members) > count + _SPARE
        else members
        for members in by_layer
    ]
    return peaks.take(np.concatenate(kept))


def _undefeated(peaks: Peaks, count: int) -> np.ndarray:
    """Return the indices into `peaks` of those that may be among the `count` highest in contrast.

    All of `peaks` lie in one image. Contrast is a peak's excess over its background, divided by the
    noise. The noise rises with the background's deviation, but less than in proportion. So a peak
    always beats another if it has both the larger excess and the larger ratio of excess to
    deviation.
    """
    excess, deviation, is_kept = peaks.excess, peaks.deviation, np.ones(peaks.size, bool)
    is_finite = np.isfinite(excess) & np.isfinite(deviation)
    varied = np.flatnonzero(is_finite & (deviation > 0))
    is_kept[varied] = ~_are_beaten(excess[varied], excess[varied] / deviation[varied], count)
    # A peak on a constant background has no ratio of height to background deviation, so such peaks
    # are ranked only against each other, by height above the background. If all of an image's peaks
    # are like that, their contrasts tie and the lowest indices win, so keep the first `count` too.
    constant = np.flatnonzero(is_finite & (deviation == 0) & (excess > 0))
    is_kept[constant] = ~_are_beaten(excess[constant], excess[constant], count)
    is_kept[constant[np.argsort(peaks.indices[constant])[:count]]] = True
    # Peaks with the same height above their background and the same background deviation have equal
    # contrast. Ties go to the lowest index, so keep only the first `count` of each such set.
    kept = np.flatnonzero(is_kept)
    figures = np.stack([excess[kept], deviation[kept]]).view(np.int64)
    order = np.lexsort((peaks.indices[kept], *figures))
    figures, is_early = figures[:, order], np.ones(len(order), bool)
    is_early[count:] = (figures[:, count:] != figures[:, :-count]).any(0)
    return kept[order[is_early]]


def _are_beaten(one: np.ndarray, other: np.ndarray, count: int) -> np.ndarray:
    """Mark entries for which at least `count` others score higher in both `one` and `other`.

    The test is fast but incomplete: it may leave some such entries unmarked.
    """
    order, is_beaten = np.argsort(-one), np.zeros(len(one), bool)
    one, other, start = one[order], other[order], count
    while start < len(order):
        bars = one[start - 1], np.partition(other[:start], -count)[-count]
        below = [
            scores[start : 2 * start] < bar - _ROUNDING * abs(bar)
            for scores, bar in zip((one, other), bars, strict=True)
        ]
        is_beaten[order[start : 2 * start]] = below[0] & below[1]
        start *= 2
    return is_beaten
