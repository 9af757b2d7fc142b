"""How a job responds to Ctrl-C and to `kill`. Only the main thread can handle signals."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

_suspended: dict[int, Any] = {}  # the handlers that `uninterrupted` has set aside


@contextmanager
def unwinding_on_sigterm(*, then_exit: bool = False) -> Iterator[None]:
    """Let SIGTERM unwind the stack as Ctrl-C does, so that unfinished outputs are removed.

    With `then_exit` the signal still ends the process afterwards, as a program that calls the
    library expects. A handler that the program has set itself is left alone.
    """
    if not _in_main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    received, owner = [], os.getpid()

    def unwind(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        received.append(number)
        if os.getpid() != owner:  # a forked child has inherited this handler
            signal.raise_signal(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if received and then_exit:
            signal.raise_signal(signal.SIGTERM)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ignore Ctrl-C and SIGTERM during steps that must not be split."""
    with _handling(dict.fromkeys((signal.SIGINT, signal.SIGTERM), signal.SIG_IGN)) as before:
        _suspended.update(before)
        try:
            yield
        finally:
            for number in before:
                _suspended.pop(number, None)


def interruptible() -> AbstractContextManager[object]:
    """Re-enable Ctrl-C and SIGTERM inside an `uninterrupted` block.

    Use this around a long step that is safe to abandon.
    """
    return _handling(_suspended)


@contextmanager
def _handling(handlers: dict[int, Any]) -> Iterator[dict[int, Any]]:
    """Install these signal handlers for a `with` block, and yield the earlier ones."""
    numbers = list(handlers) if _in_main_thread() else []
    before = {number: signal.signal(number, handlers[number]) for number in numbers}
    try:
        yield before
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
