"""Turn every exception into one message on standard error and an exit status."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from ..signals import unwinding_on_sigterm
from .notes import note, tell
from .streams import dependable_output

_DONE, _FAILED = 0, 1
_FOR_PROGRAMMERS = (DeprecationWarning, PendingDeprecationWarning, FutureWarning, ResourceWarning)


def exit_status(run: Callable[[], object]) -> int:
    """Call `run` and return the exit status, after printing a message for any exception."""
    try:
        with _warnings_as_notes(), unwinding_on_sigterm(), dependable_output():
            status = run()
        return status if isinstance(status, int) else _DONE
    except click.ClickException as error:
        error.show(said := io.StringIO())
        # Click's message may quote an argument, such as a URL with a password.
        tell(_without_secrets(said.getvalue()).rstrip("\n"))
        return error.exit_code
    except (KeyboardInterrupt, click.Abort):
        tell("Error: interrupted")
    except BrokenPipeError:
        pass  # The reader, such as `head`, has closed the pipe because it needs no more.
    except Exception as error:
        tell(f"Error: {_without_secrets(_describe(error))}")
    return _FAILED


def _without_secrets(message: str) -> str:
    from ..urls import scrubbed

    return scrubbed(message)


def _describe(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"not enough memory ({error})" if str(error) else "not enough memory"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, ValueError | TypeError | OSError | ImportError) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error}"


@contextmanager
def _warnings_as_notes() -> Iterator[None]:
    shown = set()

    def show(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        if not issubclass(category, _FOR_PROGRAMMERS) and str(message) not in shown:
            shown.add(str(message))
            note(str(message))

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield
