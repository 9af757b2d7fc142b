"""Decide when a pooling call is worth compiling a kernel, and when NumPy or PyTorch runs it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable
from functools import cache
from math import prod
from typing import Any, NamedTuple

from .. import forking, settings
from ..geometry import Axis
from .caches import BoundedCache
from .call import Call

# The unit of work below is one cell gathered by the NumPy back end, which takes about 10 ns. The
# constants come from two benchmarks in benchmarks/suites/targets.py: start-up, and 1,000 small
# calls.
# A call with this many input cells compiles at once, as it is likely to be repeated.
_LARGE_CALL = 1 << 18
# The fixed cost of any pooling call with NumPy, as the number of cells that it reads in that time.
_CALL_WORK = 10_000
_COMPILE_WORK = 1 << 22
# Loading LLVM and compiling the first kernel takes as long as NumPy takes to read this many cells.
_START_UP_WORK = 1 << 23

_work_done = BoundedCache(512)


class Cost(NamedTuple):
    """The estimated cost of one call without a kernel, which decides whether to compile one."""

    # A key for similar calls. They are likely to share a kernel, so their costs are added up.
    kind: Hashable
    cells: int
    work: int
    one_off: bool = False

    @classmethod
    def of(cls, call: Call) -> Cost:
        windows, cells = call.plan.windows, prod(call.plan.shape)
        reads = max(min(a.window, a.size) * a.length // a.size + 1 for a in windows)
        shapeless = tuple(axis[2:] if isinstance(axis, Axis) else None for axis in windows)
        kind = (
            shapeless,
            call.dtype,
            call.extreme,
            call.positions,
            not call.mask_strides,
            not call.nodata_bits,
        )
        return cls(kind, cells, cells * reads, call.one_off)

    @property
    def is_large(self) -> bool:
        return self.cells >= _LARGE_CALL


class Route:
    """Calls `fallback` until that has cost as much as a compile, then switches to a kernel.

    `compile` returns the kernel. It does its own imports, so that a small call never loads LLVM. It
    returns None if no kernel suits the call, and raises OSError if the operating system forbids JIT
    code. If `cost` is None, the first call compiles.
    """

    def __init__(
        self,
        cost: Cost | None,
        compile: Callable[[], Callable[..., Any] | None],
        fallback: Callable[..., Any],
    ) -> None:
        self._cost, self._compile, self._fallback = cost, compile, fallback
        self._backend, self._calls = settings.backend(), 0
        self._compiled: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        if self._compiled is None and not self._compiles_now():
            return self._fallback(*arguments)
        try:
            if self._compiled is None:
                with forking.exclusive():
                    self._compiled = self._compile() or self._fallback
            return self._compiled(*arguments)
        except (ImportError, OSError) as error:
            if self._backend == "native":
                raise
            _warn_once(str(error))
            self._backend, self._compiled = "numpy", None
            return self._fallback(*arguments)

    def _compiles_now(self) -> bool:
        if self._backend != "auto" or self._cost is None:
            return self._backend != "numpy"
        kind, _, work, one_off = self._cost
        if one_off:
            return work + _CALL_WORK >= _START_UP_WORK
        # A call that is repeated is probably in a loop, which would repay a compile. So each repeat
        # adds four times as much to the total as the one before, to reach the threshold sooner.
        total = _work_done.get(kind, 0) + (work + _CALL_WORK) * 4**self._calls
        self._calls += 1
        _work_done.keep(kind, total)
        return self._cost.is_large or total >= _COMPILE_WORK


@cache
def _warn_once(reason: str) -> None:
    message = f"maxpool cannot compile a kernel, and uses NumPy, which is slower: {reason}"
    warnings.warn(message, RuntimeWarning, stacklevel=2)


# For fewer input values than this, NumPy runs `max_unpool` in less time than it takes just to
# launch the two compiled kernels that would do it.
_FEWEST_SCATTERED = 4096


def too_few_to_scatter(values: int) -> bool:
    """Return whether `max_unpool` should use NumPy for this many values, even when repeated."""
    return values < _FEWEST_SCATTERED and settings.backend() != "native"


def takes_cuda_tensors() -> bool:
    """Return whether `maxpool.torch` runs its own GPU kernels on CUDA tensors.

    The GPU back end has not run on a GPU, so it replaces PyTorch's kernels only if the user sets
    MAXPOOL_BACKEND=native.
    """
    return settings.backend() == "native"


# If a call reads fewer cells than this, PyTorch finishes before Python could start a kernel. The
# second number applies to PyTorch's slowest cases. Both come from benchmarks/suites/enabled.py.
_LEAST_READS = 1 << 16, 1 << 12


def beats_pytorch(reads: int, device: str, at_its_slowest: bool) -> bool:
    """Return whether maxpool should take over a PyTorch pooling call with `reads` cell reads."""
    if (backend := settings.backend()) == "auto":
        return device == "CPU" and reads >= _LEAST_READS[at_its_slowest]
    return backend == "native" and reads > 0


def takes_over_gradients() -> bool:
    """Return whether maxpool's kernels should replace PyTorch's in calls that need gradients.

    By default they do not. On a CPU, PyTorch's own backward pass is quick, and maxpool's would make
    all but the largest calls slower.
    """
    return settings.backend() == "native"
