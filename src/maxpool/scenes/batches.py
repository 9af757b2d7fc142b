"""Run one job on many inputs, so that one bad file does not stop the others."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path

from ..execute import Run
from ..formats.registry import Format, format_named
from ..paths import StrPath, path_list
from ..reporting import FileError, Note, SharedNotes, UsageError, failing_to, ignore
from ..selection.options import OutsideError, Seen, Selection
from ..sources.source import Source
from ..storage import scope
from ..storage.files import File
from ..storage.location import Location, unpacked_name
from ..storage.publishing import name_in, output_file
from .arguments import Output, checked_output

Failures = dict[str, Exception]  # maps each failed input to its error
# opens an input by its path, with the job's options for reading
Opener = Callable[[str, Note], AbstractContextManager[Source]]


class BatchError(OSError, ValueError):
    """Some inputs failed, and the rest are done. `failures` holds the error of each."""

    failures: Failures


def write_each(
    paths: Sequence[str],
    output: StrPath | None,
    into: StrPath | None,
    serves: Callable[[Format], object],
    opener: Opener,
    selection: Selection,
    job: Callable[[Seen, Output, Run], None],
    run: Run,
) -> None:
    """Call `job` for each input, after cropping and masking it as `selection` says.

    A single input may be written to `output`. Otherwise each result goes in the folder `into`.
    """

    @contextmanager
    def opened(path: str, note: Note) -> Iterator[Seen]:
        with opener(path, note) as whole, selection.applied(whole, path, note) as seen:
            yield seen

    def write(path: str, name: StrPath, run: Run) -> None:
        target = checked_output("output", name, serves)
        with opened(path, run.note) as seen:
            job(seen, target, run)

    def files_of(path: str) -> tuple[File, ...]:
        with opened(path, ignore) as seen:
            return seen.source.files

    if into is not None and output is None:
        into = path_list(into)[0]
        names = _outputs_in(into, paths, serves)
        _check_no_input_is_replaced(names, files_of if run.overwrite else None)
        with failing_to("make the folder", into):
            output_file(into).make_folder()
        report(
            attempt_each(paths, lambda path, run: write(path, names[path], run), run), len(paths)
        )
    elif into is None and output is not None and len(paths) == 1:
        write(paths[0], output, run)
    else:
        raise UsageError("give one input and one `output`, or any number of inputs with `into`")


def attempt_each(paths: Sequence[str], job: Callable[[str, Run], object], run: Run) -> Failures:
    """Call `job(path, run)` for each path, and return the errors of those that fail."""
    failures: Failures = {}
    with SharedNotes(run.note, len(paths)) as notes:
        for path in paths:
            left, note = 1.0, partial(_note_naming, path, notes.about(path))

            def advance(share: float) -> None:
                nonlocal left
                left -= share
                run.progress(share / len(paths))

            try:
                job(path, run._replace(note=note, progress=advance))
            except OutsideError as error:
                if len(paths) == 1:
                    raise
                note(f"{error}, which is left out")
            except Exception as error:  # libraries report a damaged file with errors of any type
                if len(paths) == 1 or isinstance(error, Warning):
                    raise
                failures[path] = error
            advance(left)
    return failures


def _note_naming(path: str, note: Note, message: str) -> None:
    note(_naming(path, message))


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


def _outputs_in(
    folder: str, paths: Sequence[str], serves: Callable[[Format], object]
) -> dict[str, str]:
    """Map each input to its output in `folder`.

    The output keeps the input's file name if `serves` accepts that format, and otherwise gets the
    extension .tif.
    """
    outputs: dict[str, str] = {}
    taken: dict[str, str] = {}
    target = output_file(folder)
    for path in paths:
        location = Location.parse(path)
        if location.kind == "stream":
            raise UsageError("`into` names each output after its input, so it cannot read -")
        name = unpacked_name(location.file_name)
        if not format_named(location._replace(file=target.child(name)), serves):
            name = f"{Path(name).stem}.tif"
        outputs[path] = output = name_in(folder, name)
        identity = target.child(name).resolved
        if identity in taken:
            raise UsageError(f"{taken[identity]} and {path} would share the output {output}")
        taken[identity] = path
    return outputs


def _check_no_input_is_replaced(
    outputs: Mapping[str, str], files_of: Callable[[str], Sequence[File]] | None
) -> None:
    """Raise FileError if an output would replace an input, before anything is written.

    `files_of` opens an input to learn all its files, such as a VRT's sources.
    """
    names, job = {output_file(name): name for name in outputs.values()}, scope.current()
    readers = {file: path for path in outputs for file in Location.parse(path).files}
    if files_of and any(file.identity() for file in names):
        for path in outputs:
            # Ignore a bad input here, since its own job will report it.
            with suppress(Exception):
                readers |= {file: path for file in files_of(path) if file not in readers}
    for output, name in names.items():
        if output.identity() and (file := job.input_at(output)):
            raise FileError(
                f"{name} is the input {readers.get(file, file.name)}, or a part of it; "
                "give another folder"
            )
