"""The parts that strategies build a pooling kernel from, and the context that they share."""

from __future__ import annotations

from typing import NamedTuple

from ...llvm.vector import Builder
from ...order import Order
from ..runtime.signature import Pointers
from ..spec import Sizes, Spec


class Kernel(NamedTuple):
    k: Builder
    spec: Spec
    sizes: Sizes
    order: Order
    pointers: Pointers
