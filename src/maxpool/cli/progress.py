"""A progress bar on standard error, for work that turns out to be long."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import click

from . import notes

_DELAY_SECONDS = 0.5  # Work that ends sooner than this shows no bar.
_STEPS = 1000


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a progress bar by a fraction of the whole job."""
    due, done, bar = time.monotonic() + _DELAY_SECONDS, 0.0, None

    def advance(share: float) -> None:
        nonlocal done, bar
        done += share
        steps = round(done * _STEPS)
        if bar is None and steps < _STEPS and time.monotonic() >= due and notes.shows_progress():
            bar = stack.enter_context(
                click.progressbar(length=_STEPS, label=label, file=sys.stderr)
            )
            notes.bar_is_drawn = True
            stack.callback(setattr, notes, "bar_is_drawn", False)
        if bar is not None:
            bar.update(steps - bar.pos)
            if steps >= _STEPS:
                stack.close()  # End the bar's line before a result is printed.

    with ExitStack() as stack:
        yield advance
