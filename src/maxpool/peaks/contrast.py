"""Contrast: a peak's excess over its ring's mean, in units of the noise there.

The noise is the ring's deviation, blended with the usual deviation of the layer's rings. The usual
one is known only when the whole layer has been searched, so until then its peaks wait unscored.
Two things keep that wait in bounded memory: the usual deviation comes from a sample of the peaks,
and a peak is dropped once no usual deviation could bring it into the result.
"""

from __future__ import annotations

import numpy as np

from .. import dtypes
from .query import Query, least_passing
from .ranking import Peaks, lowest_first

_SAMPLE = 2048  # This many peaks are sampled from each layer.
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio; it spreads a sample evenly
# The next three constants were tuned on the training sets of benchmarks/suites/detection.py.
_USUAL = 0.75  # The usual deviation is this quantile of the rings' deviations.
_MOST_RAISE = 2  # The usual deviation is capped at this many times a ring's own.
_LEAST_STEPS = 2  # For that cap, a ring's own deviation is at least this many grey levels.
_SPARE = 1024  # A layer's list of peaks is thinned only when it has this many more than it needs.
_ROUNDING = 1e-9  # A relative lead smaller than this might be lost to rounding.


def sampled(peaks: Peaks, query: Query) -> Peaks:
    """Sample the peaks whose rings are not constant.

    Only a peak's position in its layer decides whether it is drawn.
    """
    peaks = Peaks(peaks.values, peaks.indices, deviation=peaks.deviation)
    peaks = peaks.take((peaks.deviation > 0) & (peaks.deviation < np.inf))
    if peaks.size <= _SAMPLE:
        return peaks
    lots = query.number_along(query.axes, peaks.indices).view(np.uint64) * _SCRAMBLE
    layers = query.number_along(query.batch, peaks.indices)
    return peaks.take(lowest_first(lots, peaks.deviation, _SAMPLE, layers))


def scored(peaks: Peaks, sample: Peaks, query: Query) -> Peaks:
    """Return the peaks that reach `min_contrast`, with their contrast.

    `sample` must cover their whole layers.
    """
    layers, layer_of_peak = np.unique(
        query.number_along(query.batch, np.concatenate([peaks.indices, sample.indices])),
        return_inverse=True,
    )
    layer_of_peak, layer_of_sample = np.split(layer_of_peak, [peaks.size])
    usual = _usual(sample.deviation, layer_of_sample, len(layers))[layer_of_peak]
    if dtypes.is_float(peaks.values.dtype):
        step = _least_gaps(sample.values.astype(float), layer_of_sample, len(layers))
        # A constant ring of floats has been filled or clipped, and says nothing about the noise.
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
    """Return the usual deviation of each of `count` layers, or 0 if it has no deviations."""
    in_order = np.append(deviations[np.lexsort((deviations, layers))], 0)
    sizes = np.bincount(layers, minlength=count)
    ranks = (_USUAL * (sizes - 1)).astype(np.int64)
    return np.where(sizes > 0, in_order[sizes.cumsum() - sizes + ranks], 0)


def _least_gaps(values: np.ndarray, layers: np.ndarray, count: int) -> np.ndarray:
    """Return each layer's grey-level step: the smallest difference between its unequal values."""
    order = np.lexsort((values, layers))
    layers, gaps, least = layers[order], np.diff(values[order]), np.full(count, np.inf)
    counts = (gaps > 0) & (layers[1:] == layers[:-1])
    np.minimum.at(least, layers[1:][counts], gaps[counts])
    return least


def passing(peaks: Peaks, query: Query) -> Peaks:
    """Drop the unscored peaks that fail the threshold, or are sure to fail `min_contrast`."""
    if query.threshold is not None:
        least = least_passing(peaks.heights.dtype, query.threshold)
        peaks = peaks.take(slice(0) if least is None else peaks.heights >= least)
    if query.min_contrast is not None and query.min_contrast > 0:
        least = least_passing(peaks.excess.dtype, query.min_contrast)
        peaks = peaks.take(_contrast(peaks, 0) >= least)
    return peaks


def contenders(peaks: Peaks, query: Query) -> Peaks:
    """Drop unscored peaks that cannot be among the `top`, whatever the usual deviation is."""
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
    """Return the positions of one layer's peaks, leaving out some that `count` others always beat.

    The noise rises with a ring's deviation, while the ratio of noise to deviation falls. So a peak
    always beats another if it has both the larger excess and the larger ratio of excess to
    deviation.
    """
    excess, deviation, is_kept = peaks.excess, peaks.deviation, np.ones(peaks.size, bool)
    is_finite = np.isfinite(excess) & np.isfinite(deviation)
    varied = np.flatnonzero(is_finite & (deviation > 0))
    is_kept[varied] = ~_are_beaten(excess[varied], excess[varied] / deviation[varied], count)
    # Peaks with constant rings are compared apart. If every ring is constant they all tie, so the
    # first `count` are kept.
    constant = np.flatnonzero(is_finite & (deviation == 0) & (excess > 0))
    is_kept[constant] = ~_are_beaten(excess[constant], excess[constant], count)
    is_kept[constant[np.argsort(peaks.indices[constant])[:count]]] = True
    # Peaks with the same excess and deviation tie, so only the first `count` of them can win.
    kept = np.flatnonzero(is_kept)
    figures = np.stack([excess[kept], deviation[kept]]).view(np.int64)
    order = np.lexsort((peaks.indices[kept], *figures))
    figures, is_early = figures[:, order], np.ones(len(order), bool)
    is_early[count:] = (figures[:, count:] != figures[:, :-count]).any(0)
    return kept[order[is_early]]


def _are_beaten(one: np.ndarray, other: np.ndarray, count: int) -> np.ndarray:
    """Mark many of the entries that `count` others clearly exceed in both of two scores."""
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
