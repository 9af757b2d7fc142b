"""Hold a public pooling function's raw arguments, validate them, and wrap its results."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from operator import itemgetter
from typing import Any, NamedTuple

from .. import dtypes
from ..arguments import (
    adaptive_plan,
    group_plan,
    last_axes,
    segment_plan,
    whole_number,
    window_plan,
)
from ..geometry import Plan
from ..maxima import Conversions, Maxima
from .call import Call, Extreme, Positions
from .passes import parts


class Request(NamedTuple):
    extreme: Extreme
    positions: Positions
    window: Any  # the window size, the output size if `adaptive`, or the edges if `segmented`
    stride: Any = None
    padding: Any = 0
    dilation: Any = 1
    ceil_mode: Any = False
    axes: Any = None
    nodata: Any = None
    threads: Any = None
    adaptive: bool = False
    segmented: bool = False

    @classmethod
    def adaptively(
        cls, extreme: Extreme, positions: Positions, size: Any, axes: Any, nodata: Any, threads: Any
    ) -> Request:
        return cls(extreme, positions, size, None, 0, 1, False, axes, nodata, threads, True)

    def with_defaults_of(self, x: Any) -> Request:
        """Return this request with the default nodata and axes for pandas or PyTorch input."""
        nodata, axes = dtypes.nodata_for(x, self.nodata), self.axes
        if axes is None and not self.segmented and dtypes.is_instance(x, "torch", "Tensor"):
            # Without explicit axes, a shape that looks like a channels-last image is refused as
            # ambiguous. Tensors are channels-first, so pass their last axes explicitly.
            axes = last_axes(x.ndim, self.window)
        is_unchanged = nodata is self.nodata and axes is self.axes
        return self if is_unchanged else self._replace(nodata=nodata, axes=axes)

    def plan_for(self, shape: tuple[int, ...]) -> Plan:
        if self.segmented:
            return segment_plan(shape, self.window, self.axes)
        if self.adaptive:
            return adaptive_plan(shape, self.window, self.axes)
        geometry = self.window, self.stride, self.padding, self.dilation, self.ceil_mode
        return window_plan(shape, *geometry, self.axes)

    def call_for(self, x: Any, shape: tuple[int, ...] | None = None) -> Call:
        """Check the arguments against `x`, which may be lazy, and return the `Call`."""
        plan = self.plan_for(x.shape if shape is None else shape)
        kinds: dict[str, Any] = {"extreme": self.extreme, "positions": self.positions}
        return Call.of(x, plan, nodata=self.nodata, threads=self.threads, **kinds)

    def wrapper(
        self,
        plan: Plan,
        converter: Conversions,
        labeller: Callable[[tuple[Any, ...]], dict[Hashable, Any]] | None = None,
    ) -> Callable[[tuple[Any, Any]], Any]:
        """Return a function that wraps (values, positions) as the public function's result."""
        shape, has_offsets = plan.pooled_shape, not self.adaptive
        is_compact, conversions = self.positions == "offsets", None if self.segmented else converter

        def maxima(pooled: tuple[Any, Any]) -> Maxima:
            values, positions = pooled
            offsets = positions if is_compact else None
            return Maxima(values, positions, shape, labeller, conversions, has_offsets, offsets)

        one = maxima if self.positions else itemgetter(0)
        return (
            (lambda pooled: tuple(map(one, parts(pooled, 2)))) if self.extreme == "minmax" else one
        )


class GroupRequest(NamedTuple):
    """The unchecked arguments of a function that pools by group."""

    size: Any
    extreme: Extreme
    positions: Positions
    axis: Any
    nodata: Any
    threads: Any

    def call_for(self, x: Any, groups: Any) -> Call:
        """Validate the arguments against `x` and `groups`, which may be lazy; return a `Call`."""
        plan = group_plan(x.shape, groups, self.axis)
        kinds: dict[str, Any] = {"extreme": self.extreme, "positions": self.positions}
        return Call.of(x, plan, nodata=self.nodata, threads=self.threads, **kinds)

    @property
    def checked_size(self) -> int | None:
        return None if self.size is None else whole_number("size", self.size, 0)
