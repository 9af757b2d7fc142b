"""The steps with the highest scores, by the kernel and by NumPy, against a plain loop."""

import numpy as np
import pytest
from guards import guarded_copy

from maxpool.engine.ranking import Score, rank, unranked


@pytest.mark.parametrize("backend", ["native", "numpy"])
@pytest.mark.parametrize("bands", [(1,), (2, 0)])
@pytest.mark.parametrize("dtype", ["i1", "u2", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"])
def test_ranked(monkeypatch, rng, dtype, bands, backend):
    monkeypatch.setenv("MAXPOOL_BACKEND", backend)
    for plane, sign in (((1, 5), 1), ((1, 16), -1), ((3, 7), 1), ((41, 51), -1)):
        x = rng.integers(-3, 4, (4, 3, *plane)).astype(dtype)
        if x.dtype.kind in "fc":
            odd = rng.random(x.shape) < 0.2
            x[odd] = rng.choice([np.nan, np.inf, -np.inf], odd.sum())
        absent, steps = rng.random((4, *plane)) < 0.4, np.arange(254, 258, dtype="u2")
        packing = ((0.1, -0.2), (1.0, 0.0))[: len(bands)]
        guarded = (guarded_copy(own, at_end=sign > 0) for own in (x, absent))
        found = unranked(x[0, :2], steps[0])
        rank(found, *guarded, Score(bands, packing, sign), steps, False)

        real = np.abs(x) if x.dtype.kind == "c" else x
        with np.errstate(all="ignore"):
            a, b = real[:, bands[0]].astype(float) * 0.1 - 0.2, real[:, bands[-1]].astype(float)
            scores = sign * ((a - b) / (a + b) if bands[1:] else a)
        scores = np.where(absent | ~np.isfinite(scores), -np.inf, scores)
        first = scores.argmax(axis=0)
        np.testing.assert_array_equal(found.scores, scores.max(axis=0))
        np.testing.assert_array_equal(found.steps, steps[first], strict=True)
        values = np.take_along_axis(x[:, :2], first[None, None], axis=0)[0]
        np.testing.assert_array_equal(found.values, values, strict=True)
