"""Parse the window arguments of PyTorch's pooling functions, and turn them into a `Plan`."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from numbers import Integral
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ..arguments import adaptive_plan, window_plan
from ..engine.call import Positions
from ..geometry import Plan

_OFFSET_TYPES = ((1 << 8, torch.uint8), (1 << 16, torch.uint16), (1 << 32, torch.uint32))


class WindowOptions(NamedTuple):
    """PyTorch's window arguments, with one entry for each pooled axis.

    For adaptive pooling only `size` is set, and it is the output's size.
    """

    size: tuple[int, ...]
    stride: tuple[int, ...] = ()
    padding: tuple[int, ...] = ()
    dilation: tuple[int, ...] = ()
    ceil_mode: bool = False

    @classmethod
    def of(cls, *fields: Any) -> WindowOptions:
        """Build the options from an operator's arguments, turning lists into tuples."""
        frozen: list[Any] = [tuple(f) if isinstance(f, list) else f for f in fields]
        return cls(*frozen)

    @classmethod
    def read(
        cls,
        rank: int,
        size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: Any = False,
    ) -> WindowOptions | None:
        """Parse window arguments like those of `max_pool2d`.

        Return None if they are malformed, so that the caller passes them on to PyTorch's function.
        """
        size = ints(size, rank)
        unset = stride is None or (isinstance(stride, (tuple, list)) and len(stride) == 0)
        stride = size if unset else ints(stride, rank)
        fields = size, stride, ints(padding, rank), ints(dilation, rank)
        return cls(*fields, ceil_mode) if all(fields) and isinstance(ceil_mode, bool) else None

    # These are methods because `torch.compile` in PyTorch 2.9 cannot read a named tuple's
    # properties.
    def is_adaptive(self) -> bool:
        return len(self.stride) == 0

    def narrowest_positions(self) -> Positions:
        return "indices" if self.is_adaptive() else "offsets"

    def position_dtype(self, kind: Positions) -> torch.dtype:
        if kind == "indices":
            return torch.int64
        if self.is_adaptive():
            raise RuntimeError("adaptive windows have no offsets")
        taps = prod(self.size)
        return next((dtype for most, dtype in _OFFSET_TYPES if taps <= most), torch.uint64)

    def pytorch_pool(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Pool `x` with PyTorch's own operator, and return the values and indices."""
        name = f"max_pool{len(self.size)}d_with_indices"
        if self.is_adaptive():
            return getattr(functional, f"adaptive_{name}")(x, self.size)
        return getattr(functional, name)(x, *self)

    def plan(self, shape: Sequence[int]) -> Plan:
        """Return the plan for an input of `shape`, or raise the error that PyTorch would."""
        shape, rank = tuple(shape), len(self.size)
        if not 1 <= rank <= 3 or len(shape) - rank not in (1, 2):
            raise RuntimeError(f"cannot pool {rank} axes of a tensor of shape {shape}")
        # Validate the arguments by pooling an empty batch, which is free and runs all of PyTorch's
        # checks.
        self.pytorch_pool(torch.empty((0, *shape[-rank - 1 :]), dtype=torch.float32, device="cpu"))
        axes = range(-rank, 0)
        if self.is_adaptive():
            return adaptive_plan(shape, self.size, axes)
        return window_plan(shape, *self, axes=axes)


def ints(given: Any, rank: int) -> tuple[Any, ...]:
    """Expand an int or a sequence of ints to a tuple of `rank` ints. Return () if it is invalid."""
    if type(given) is int:
        return (given,) * rank
    found: tuple[Any, ...] = ()
    for item in given if isinstance(given, (tuple, list)) else (given,):
        if type(item) is int or type(item) is torch.SymInt:
            found += (item,)
        elif isinstance(item, Integral) and not isinstance(item, bool):
            found += (int(item),)
        else:
            return ()
    return found * rank if len(found) == 1 else found if len(found) == rank else ()
