"""An operator's arguments: PyTorch's verdict on them, and their plan."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ..arguments import adaptive_plan, window_plan
from ..geometry import Plan


class Windows(NamedTuple):
    """One entry for each pooled axis. Adaptive windows have `size` alone: the output's."""

    size: Sequence[int]
    stride: Sequence[int] = ()
    padding: Sequence[int] = ()
    dilation: Sequence[int] = ()
    ceil_mode: bool = False

    @property
    def adaptive(self) -> bool:
        return not self.stride

    def pytorch_pool(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Values and indices from PyTorch's own operator."""
        name = f"max_pool{len(self.size)}d_with_indices"
        if self.adaptive:
            return getattr(functional, f"adaptive_{name}")(x, self.size)
        return getattr(functional, name)(x, *self)

    def plan(self, shape: Sequence[int]) -> Plan:
        """The plan for an input of this shape, or the error that PyTorch raises for it."""
        return _plan(tuple(shape), *map(tuple, self[:4]), self.ceil_mode)


@lru_cache(maxsize=1024)
def _plan(shape: tuple[int, ...], *arguments: Any) -> Plan:
    windows = Windows(*arguments)
    rank = len(windows.size)
    if not 1 <= rank <= 3 or len(shape) - rank not in (1, 2):
        raise RuntimeError(f"cannot pool {rank} axes of a tensor of shape {shape}")
    # An empty batch costs nothing, and meets every one of PyTorch's checks.
    windows.pytorch_pool(torch.empty((0, *shape[-rank - 1 :]), dtype=torch.float32, device="cpu"))
    axes = range(-rank, 0)
    if windows.adaptive:
        return adaptive_plan(shape, windows.size, axes)
    return window_plan(shape, *windows, axes=axes)
