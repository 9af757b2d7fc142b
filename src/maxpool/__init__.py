"""Exact, fast max pooling that says where every maximum is.

The names in `__all__`, and those of `maxpool.ndimage`, `maxpool.scenes` and `maxpool.torch`, are
the public API. Every other module is private and may change in any release.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

from . import forking as _forking
from .groups import group_argmax_pool, group_argmin_pool, group_max_pool, group_min_pool
from .maxima import Maxima
from .pooling import (
    adaptive_argmax_pool,
    adaptive_argmin_pool,
    adaptive_max_pool,
    adaptive_min_pool,
    argmax_pool,
    argmin_pool,
    max_pool,
    min_pool,
    minmax_pool,
    segment_argmax_pool,
    segment_argmin_pool,
    segment_max_pool,
    segment_min_pool,
)
from .tasks import max_pool_with_argmax, pooled_sum
from .unpooling import max_unpool

if TYPE_CHECKING:
    from .peaks import local_peaks

__version__ = "0.4.0"

__all__ = [
    "Maxima",
    "adaptive_argmax_pool",
    "adaptive_argmin_pool",
    "adaptive_max_pool",
    "adaptive_min_pool",
    "argmax_pool",
    "argmin_pool",
    "group_argmax_pool",
    "group_argmin_pool",
    "group_max_pool",
    "group_min_pool",
    "local_peaks",
    "max_pool",
    "max_pool_with_argmax",
    "max_unpool",
    "min_pool",
    "minmax_pool",
    "pooled_sum",
    "segment_argmax_pool",
    "segment_argmin_pool",
    "segment_max_pool",
    "segment_min_pool",
]


def __getattr__(name: str) -> Any:
    """Import `local_peaks`, `ndimage` and `scenes` on first use, to keep start-up fast."""
    if name not in ("local_peaks", "ndimage", "scenes"):
        raise AttributeError(f"module 'maxpool' has no attribute {name!r}")
    with _forking.exclusive():
        if name != "local_peaks":
            return _import_module(f".{name}", __name__)
        return globals().setdefault(name, _import_module(".peaks", __name__).local_peaks)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
