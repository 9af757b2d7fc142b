"""An operator's arguments: PyTorch's verdict on them, and their plan."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ..arguments import adaptive_plan, window_plan
from ..geometry import Plan


class Windows(NamedTuple):
    """One entry for each pooled axis. Adaptive windows have `size` alone: the output's."""

    size: tuple[int, ...]
    stride: tuple[int, ...] = ()
    padding: tuple[int, ...] = ()
    dilation: tuple[int, ...] = ()
    ceil_mode: bool = False

    @classmethod
    def of(cls, *fields: Any) -> Windows:
        """From an operator's arguments, which arrive as lists."""
        frozen: list[Any] = [tuple(f) if isinstance(f, list) else f for f in fields]
        return cls(*frozen)

    @property
    def adaptive(self) -> bool:
        return len(self.stride) == 0

    def pytorch_pool(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Values and indices from PyTorch's own operator."""
        name = f"max_pool{len(self.size)}d_with_indices"
        if self.adaptive:
            return getattr(functional, f"adaptive_{name}")(x, self.size)
        return getattr(functional, name)(x, *self)

    def plan(self, shape: Sequence[int]) -> Plan:
        """The plan for an input of this shape, or the error that PyTorch raises for it."""
        shape, rank = tuple(shape), len(self.size)
        if not 1 <= rank <= 3 or len(shape) - rank not in (1, 2):
            raise RuntimeError(f"cannot pool {rank} axes of a tensor of shape {shape}")
        # An empty batch costs nothing, and meets every one of PyTorch's checks.
        self.pytorch_pool(torch.empty((0, *shape[-rank - 1 :]), dtype=torch.float32, device="cpu"))
        axes = range(-rank, 0)
        if self.adaptive:
            return adaptive_plan(shape, self.size, axes)
        return window_plan(shape, *self, axes=axes)
