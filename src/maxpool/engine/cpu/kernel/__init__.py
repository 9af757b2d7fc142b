"""Building blocks for generating a pooling kernel, and the `Kernel` context that they all take."""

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
