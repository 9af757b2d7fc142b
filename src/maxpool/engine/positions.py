"""Convert argmax positions between flat indices, window offsets and coordinates, on demand."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import dtypes, settings
from ..geometry import Plan
from ..maxima import unravel
from .bounds import indices_of, offsets_of
from .caches import PREPARED
from .call import Call
from .memory import memory_order
from .policy import Cost, Route


class Converter(NamedTuple):
    """Converts NumPy argmax positions between flat indices, window offsets and coordinates.

    A `Maxima` result holds one of these, so it is pickled with the result.
    """

    plan: Plan
    nodata: Any = None
    threads: int | None = None

    @classmethod
    def of(cls, call: Call) -> Converter:
        return cls(call.plan, call.nodata, call.threads)

    def coords(self, indices: np.ndarray) -> tuple[np.ndarray, ...]:
        return self._converted("coords", indices)

    def offsets(self, indices: np.ndarray) -> np.ndarray:
        return self._converted("offsets", indices)[0]

    def indices(self, values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        (indices,) = self._converted("indices", offsets)
        if dtypes.is_masked(values):
            np.copyto(indices, -1, where=np.ma.getmask(values))
        elif self.nodata is not None:
            np.copyto(indices, -1, where=~dtypes.has_data(values, self.nodata))
        return indices

    def _converted(self, wanted: str, given: np.ndarray) -> tuple[np.ndarray, ...]:
        like = type(given), given.shape, given.strides, given.dtype
        key = wanted, self.plan, self.threads, like, settings.fingerprint()
        if (route := PREPARED.get(key)) is None:
            axes = len(self.plan.axes)
            cost = Cost((wanted, axes), given.size, given.size * axes // 2)
            compile = partial(self._compiled, wanted, *like)
            route = PREPARED.keep(key, Route(cost, compile, partial(self._with_numpy, wanted)))
        return route(given)

    def _with_numpy(self, wanted: str, given: np.ndarray) -> tuple[np.ndarray, ...]:
        if wanted == "coords":
            return unravel(given, self.plan.pooled_shape)
        return ((offsets_of if wanted == "offsets" else indices_of)(given, self.plan),)

    def _compiled(
        self, wanted: str, kind: type, shape: Any, strides: Any, dtype: np.dtype
    ) -> Callable[..., Any] | None:
        from .cpu import conversion

        written = dtypes.offset_dtype(self.plan.taps) if wanted == "indices" else np.int64
        if (kind, shape, dtype) != (np.ndarray, self.plan.out_shape, written):
            # The kernel reads only plain arrays of the shape and dtype that pooling produced. The
            # user has substituted another array, so leave the conversion to NumPy.
            return None
        threads = self.threads or settings.default_threads()
        return conversion.prepare(wanted, self.plan, memory_order(shape, strides), threads)
