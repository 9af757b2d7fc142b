"""Dask and xarray arrays. Neither library is imported unless the caller already has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def adapter_for(x: object) -> Callable[..., Any] | None:
    """The pooling function for `x`'s library, or None for anything that NumPy should read.

    It takes `x`, `window` and `stride`, the other arguments of `max_pool` by name, and
    `positions`. It returns the pooled array, or `Maxima` if `positions` is true.
    """
    return None
