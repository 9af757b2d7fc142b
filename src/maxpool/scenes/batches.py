"""One job on many inputs: one bad file does not cost the others their results."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from ..files import registry as formats
from ..files.reporting import FileError, Note, Progress, failing_to
from .arguments import StrPath, UsageError, output_path

Failures = dict[str, Exception]  # by input


class BatchError(OSError, ValueError):
    """Some inputs failed, and the rest are done. `failures` holds the error of each."""

    failures: Failures


def write_each(
    paths: Sequence[str],
    output: StrPath | None,
    into: StrPath | None,
    writable: Sequence[str],
    job: Callable[[str, str, Note, Progress], None],
    note: Note,
    progress: Progress,
) -> None:
    """Call `job(path, output, note, progress)` for one input, or for each one `into` a folder."""
    if into is not None and output is None:
        outputs = _outputs_in(into, paths, writable)
        failures = attempt_each(
            paths, lambda path, *rest: job(path, outputs[path], *rest), note, progress
        )
        report(failures, len(paths))
    elif into is None and output is not None and len(paths) == 1:
        job(paths[0], output_path("OUTPUT", output, writable), note, progress)
    else:
        raise UsageError("give one INPUT and one OUTPUT, or any number of inputs with --into")


def attempt_each(
    paths: Sequence[str],
    job: Callable[[str, Note, Progress], object],
    note: Note,
    progress: Progress,
) -> Failures:
    """Call `job(path, note, progress)` for each path, with its share of the progress."""
    failures: Failures = {}
    for path in paths:
        left = 1.0

        def advance(share: float) -> None:
            nonlocal left
            left -= share
            progress(share / len(paths))

        def named_note(message: str, path: str = path) -> None:
            note(_naming(path, message))

        try:
            job(path, named_note, advance)
        except Exception as error:  # libraries report a damaged file with errors of any type
            if len(paths) == 1 or isinstance(error, Warning):
                raise
            failures[path] = error
        advance(left)
    return failures


def report(failures: Failures, count: int) -> None:
    """Raise one error that names every failure among `count` inputs, if there was any."""
    if not failures:
        return
    causes = [_naming(path, str(e) or type(e).__name__) for path, e in failures.items()]
    rest = ", and the rest are done" if len(failures) < count else ""
    separator = "\n  " if len(causes) > 1 else " "
    error = BatchError(separator.join([f"{len(causes)} of {count} inputs failed{rest}:", *causes]))
    error.failures = failures
    raise error


def _naming(path: str, message: str) -> str:
    return message if path in message else f"{path}: {message}"


def _outputs_in(folder: StrPath, paths: Sequence[str], writable: Sequence[str]) -> dict[str, str]:
    """Make `folder`, and name each input's output in it: its stem, and a `writable` extension."""
    outputs: dict[str, str] = {}
    taken: dict[str, str] = {}
    inputs = {_identity(path): path for path in paths}
    for path in paths:
        if path == formats.STANDARD_STREAM:
            raise UsageError("--into names each output after its input, so it cannot read -")
        name = Path(path) if formats.suffix(path) in writable else Path(f"{Path(path).stem}.tif")
        outputs[path] = output = os.path.join(folder, name.name)
        identity = _identity(output)
        if identity in taken:
            raise UsageError(f"{taken[identity]} and {path} would share the output {output}")
        if identity in inputs:
            raise FileError(f"{output} is the input {inputs[identity]}; give another folder")
        taken[identity] = path
    with failing_to("make the folder", folder):
        os.makedirs(folder, exist_ok=True)
    return outputs


def _identity(path: str) -> str:
    return os.path.normcase(os.path.realpath(path))
