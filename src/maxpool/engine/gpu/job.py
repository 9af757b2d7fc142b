"""Prepare and launch pooling on a GPU. The caller allocates all arrays and passes addresses."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Sequence
from itertools import accumulate

from ..call import Call
from . import driver, passes, ptx
from .dims import VECTOR_BYTES, Pass, whole_pass
from .kernels import gradient, groups, patches
from .spec import BLOCK, Kernel, Pointers

_POINTERS = len(Pointers._fields)


def offer(step: Pass, alignments: Sequence[int]) -> Kernel:
    return patches.offer(step, alignments) or groups.offer(step, alignments)


class Forward:
    """The kernel launches for one forward pooling call, which must have a non-empty result.

    `strides` are the strides in cells of both the output values and their positions.
    """

    def __init__(self, call: Call, strides: Sequence[int], device_number: int) -> None:
        device = driver.device(device_number)
        first, *later = passes.split(whole_pass(call, strides, strides))
        # Pooling may be split into several passes. For "minmax", the first pass finds minima and
        # maxima in one launch, and each later pass has one launch for the minima and one for the
        # maxima.
        self._first = _Launch(device, first, offer)
        self._later = [
            [_Launch(device, step._replace(minima=(low,)), offer) for low in first.minima]
            for step in later
        ]
        sizes = [
            size
            for step in (first, *later)[:-1]
            for size in passes.result_bytes(step) * len(first.minima)
        ]
        *self._starts, self.scratch_bytes = accumulate(sizes, initial=0)

    def __call__(self, stream: int, x: int, results: Sequence[int], scratch: int = 0) -> None:
        """Pool the array at address `x` into the arrays at the addresses in `results`.

        `results` holds the address of the values, then that of the positions or 0. For "minmax" it
        holds that pair for the minima and then for the maxima.
        """
        if not self._later:
            self._first(stream, x, 0, *(*results, 0, 0)[:4])
            return
        count = len(results)
        arrays = [*(scratch + start for start in self._starts), *results]
        self._first(stream, x, 0, *(*arrays[:count], 0, 0)[:4])
        launches = (launch for each in self._later for launch in each)
        for at, launch in zip(range(0, len(arrays), 2), launches, strict=False):
            launch(stream, *arrays[at : at + 2], *arrays[at + count : at + count + 2], 0, 0)


class Backward:
    """The kernel launch that computes the gradient of pooling with respect to its input.

    The shape and strides in `call` are those of the array that receives this gradient. `strides`
    are the strides of the output's gradient, and `position_strides` those of the argmax positions.
    Both count array elements.
    """

    def __init__(
        self, call: Call, strides: Sequence[int], position_strides: Sequence[int], device: int
    ) -> None:
        step = whole_pass(call, strides, position_strides)
        self._launch = _Launch(driver.device(device), step, gradient.offer)

    def __call__(self, stream: int, gradients: int, positions: int, result: int) -> None:
        self._launch(stream, result, 0, gradients, positions, 0, 0)


class _Launch:
    """Launches one pooling pass on the GPU.

    The kernel depends on the memory alignment of the arrays' addresses, so one kernel is compiled
    and cached for each combination of alignments that occurs.
    """

    def __init__(
        self, device: driver.Device, step: Pass, offer: Callable[[Pass, Sequence[int]], Kernel]
    ) -> None:
        self._device, self._step, self._offer = device, step, offer
        self._loaded: dict[tuple[int, ...], _Loaded] = {}

    def __call__(self, stream: int, *addresses: int) -> None:
        """Launch the pass on `stream`, given one address for each field of `Pointers`."""
        x, _, values, positions, more_values, more_positions = addresses
        low = VECTOR_BYTES - 1
        key = x & low, (values | more_values) & low, (positions | more_positions) & low
        loaded = self._loaded.get(key) or self._loaded.setdefault(key, self._prepare(key))
        with loaded.lock:
            loaded.numbers[:_POINTERS] = list(addresses)
            self._device.launch(loaded.handle, loaded.blocks, BLOCK, stream, loaded.parameters)

    def _prepare(self, low_bits: Sequence[int]) -> _Loaded:
        alignments = [bits & -bits or VECTOR_BYTES for bits in low_bits]
        if any(n < self._step.cell_bytes(array) for array, n in enumerate(alignments)):
            raise ValueError("a GPU cannot read cells whose address is no multiple of their size")
        kernel = self._offer(self._step, alignments)
        return _Loaded(ptx.load(kernel.spec, self._device), kernel)


class _Loaded:
    """A loaded kernel and its parameter buffer, which `lock` guards."""

    def __init__(self, handle: int, kernel: Kernel) -> None:
        self.handle, self.blocks, self.lock = handle, kernel.blocks, threading.Lock()
        count = _POINTERS + len(kernel.numbers)
        self.numbers = (ctypes.c_uint64 * count)(*[0] * _POINTERS, *kernel.numbers)
        first = ctypes.addressof(self.numbers)
        self._pointers = (ctypes.c_void_p * count)(*range(first, first + 8 * count, 8))
        self.parameters = ctypes.addressof(self._pointers)
