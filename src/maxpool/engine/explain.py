"""Print which kernels a call would use, and why. This is a private tool for tuning."""

from __future__ import annotations

import sys
from typing import Any

from .. import settings
from .cpu import job
from .cpu.strategy import Strategy
from .policy import Cost
from .request import Request


def explain(x: Any, window: Any, extreme: Any = "max", positions: Any = "", **options: Any) -> None:
    """Print the back end and strategies chosen for pooling `x` with `max_pool`'s `options`."""
    call = Request(extreme, positions, window, **options).call_for(x)
    cost, backend = Cost.of(call), settings.backend()
    when = "at once" if cost.is_large else "once repeats have cost as much as a compile"
    print(f"{cost.cells:,} cells:", f"compiled {when}" if backend == "auto" else f"on {backend}")

    def trace(strategy: type[Strategy], verdict: str) -> None:
        purpose = (sys.modules[strategy.__module__].__doc__ or "").partition("\n")[0]
        print(f"  {strategy.__name__ + ':':<14}{verdict:<15}{purpose}")

    call = call._replace(threads=call.threads or settings.default_threads())
    for kernel in job.kernels_of(job.prepare(call, trace)):
        print(f"a kernel on {kernel.launch.threads} threads, with")
        for name, value in kernel.spec._asdict().items():
            print(f"  {name + ':':<14}{value}")
