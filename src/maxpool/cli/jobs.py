"""Call a command's function in `maxpool.scenes`, and show its progress and warnings."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import click

from .progress import progress_bar


def run_job(name: str, label: str, *paths: Any, **flags: Any) -> Any:
    """Call `maxpool.scenes.<name>` with a progress bar, and show its warnings as notes."""
    import logging

    from .. import scenes
    from ..reporting import UsageError
    from ..scenes.arguments import NoteWarning

    job: Callable[..., Any] = getattr(scenes, name)
    warnings.simplefilter("always", NoteWarning)  # Show notes whatever PYTHONWARNINGS says.
    level = logging.root.manager.disable
    # Silence logging, since Dask logs tracebacks of failures that the command reports itself.
    logging.disable()
    try:
        with progress_bar(label) as progress:
            return job(*paths, **flags, progress=progress)
    except UsageError as error:
        raise click.UsageError(str(error)) from None
    finally:
        logging.disable(level)


def input_and_output(paths: tuple[str, ...], flag: str) -> tuple[str, str | None]:
    """Split `paths` into INPUT and an optional OUTPUT.

    If there are more than two paths, the error suggests `flag`, the option that allows several
    inputs.
    """
    if len(paths) > 2:
        raise click.UsageError(f"give one INPUT and one OUTPUT, or several inputs with {flag}")
    return paths[0], paths[1] if len(paths) > 1 else None
