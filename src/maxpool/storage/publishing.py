"""Publish the outputs of a job together, so that each appears whole or not at all.

The steps are the same on a disk and in a bucket: lock the outputs' names, finish writing the new
outputs, remove the old ones, and put the new ones in their place. So no old output is ever seen
beside a new one.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..reporting import FileError, UsageError, failing_to
from ..signals import uninterrupted, unwinding_on_sigterm
from ..urls import Url, redacted
from . import scope
from .files import ChunkSink, File, Request, Staged
from .location import Location


class StoreDraft(NamedTuple):
    """A Zarr store that is being written in the temporary folder `path`.

    If the store is bound for a bucket, its chunks bypass that folder. `begin()` then returns the
    object that uploads them.
    """

    path: Path
    begin: Callable[[], ChunkSink] | None
    # This makes the workers stop uploading chunks. It does nothing for a store on a disk.
    stop: Callable[[], None]


class Outputs:
    """The outputs of one job. Leaving the `with` block normally publishes them all."""

    def __init__(self, inputs: Iterable[File], overwrite: bool) -> None:
        self._scope, self._overwrite = scope.current(), overwrite
        self._scope.add_inputs(inputs)
        self._staged: list[Staged] = []
        self._signals, self._cleanup = ExitStack(), ExitStack()

    def stage(self, name: str | Path, *, stale: Callable[[], Sequence[File]] = tuple) -> Path:
        """Return the temporary path at which to write the file that will be called `name`.

        Files that are left beside that path are published with it, as sidecars. Those that
        `stale` lists, which would describe the new output wrongly, are removed.
        """
        return self._stage(os.fspath(name), stale, is_store=False).path

    def stage_store(self, name: str) -> StoreDraft:
        """Prepare to write a Zarr store that gets the name `name` once the job has succeeded.

        Raise an error if `name` is a folder that holds files but is not a Zarr store.
        """
        staged = self._stage(name, tuple, is_store=True)
        begin = None if staged.file.path else partial(self._begin, staged)
        return StoreDraft(staged.path, begin, self._stop)

    def _stage(self, name: str, stale: Callable[[], Sequence[File]], is_store: bool) -> Staged:
        file, is_input = output_file(name), self._scope.input_at
        self._check_is_no_input(file, name)
        if any(_is_within(file, s.file) or _is_within(s.file, file) for s in self._staged):
            raise FileError(f"{name} is named for two outputs; give each its own name")
        request = Request(name, self._overwrite, self._cleanup, is_input, stale, is_store)
        with failing_to("write", name):
            self._staged.append(staged := file.stage(request))
        return staged

    def protect(self, inputs: Iterable[File]) -> None:
        """Add input files that no output may overwrite, and raise if an output has such a name.

        This is for inputs that are found after the outputs were set up, such as a VRT's sources.
        """
        self._scope.add_inputs(inputs)
        for staged in self._staged:
            self._check_is_no_input(staged.file, staged.request.name)

    def _check_is_no_input(self, file: File, name: str) -> None:
        with failing_to("write", name):
            if self._scope.input_at(file):
                raise FileError(
                    f"{name} is the input, or a part of it; give the output another name"
                )

    def _claim(self, outputs: Iterable[Staged]) -> None:
        """Lock the outputs' names, so that no other run writes to them.

        The locks are taken in sorted order. Otherwise two runs with the same outputs could each get
        some of the locks, and both would fail.
        """
        _each(sorted(outputs, key=lambda staged: staged.file.resolved), lambda s: s.claim())

    def _begin(self, store: Staged) -> ChunkSink:
        self._claim(staged for staged in self._staged if not staged.file.path)
        return store.begin(aside=any(staged.has_old for staged in self._staged))

    def _stop(self) -> None:
        for staged in self._staged:
            staged.stop()

    def __enter__(self) -> Outputs:
        self._signals.enter_context(unwinding_on_sigterm(then_exit=True))
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._signals, self._cleanup:
            if error_type is None and self._staged:
                self._publish()

    def _publish(self) -> None:
        self._claim(self._staged)
        values, *others = self._staged
        # `values` is the job's main output. If one atomic operation can replace its old version,
        # that version stays until then. Otherwise it is removed first and the new version is put in
        # place last, so that whenever the main output exists, all the other outputs exist too.
        stays = values.has_old and values.is_single
        leaving = [staged for staged in (others if stays else self._staged) if staged.has_old]
        is_swap = bool(leaving or (stays and others))
        _each(self._staged, lambda staged: staged.send(aside=is_swap))
        # Ignore Ctrl-C and SIGTERM until the old outputs have been deleted.
        self._signals.enter_context(uninterrupted())
        try:
            _each(leaving, lambda staged: staged.withdraw())
            _each(self._staged if stays else [*others, values], lambda staged: staged.place())
        except (OSError, KeyboardInterrupt) as error:
            if self._roll_back() or not is_swap:
                raise
            places = " and ".join(staged.keep() for staged in self._staged)
            cause = str(error) or "interrupted"
            raise FileError(f"{cause}; the complete new output lies at {places}") from None
        with ExitStack() as finishing:  # Finish every output, even if finishing another one fails.
            for staged in self._staged:
                finishing.callback(
                    _each, [staged], lambda s: s.finish(), "free the claim on the complete"
                )

    def _roll_back(self) -> bool:
        """Bring all the old outputs back if that is possible, and return whether it was."""
        with suppress(OSError):
            if all(staged.is_reversible for staged in self._staged):
                for staged in self._staged:
                    staged.unplace()
                for staged in self._staged[::-1]:
                    staged.restore()
                return True
        return False


def _each(outputs: Iterable[Staged], step: Callable[[Staged], None], verb: str = "write") -> None:
    """Apply `step` to each output, and report a failure as "cannot VERB NAME: cause"."""
    for staged in outputs:
        with failing_to(verb, staged.request.name):
            step(staged)


def output_file(name: str) -> File:
    """Return the file that an output's name means. Only disks and buckets can be written."""
    url = Url.parse(name)
    if not url.is_bucket if url else re.match(r"[\w+]+://|/vsi\w+/", name):
        raise UsageError(
            f"{redacted(name)} cannot be written; give a path, or an s3://, gs:// or az:// URL"
        )
    return Location.parse(name).file


def name_in(folder: str, file_name: str) -> str:
    """Join a folder's path or URL with a file name, without normalising the folder.

    Messages then show the folder as the user typed it.
    """
    url = Url.parse(folder)
    return url.joined(file_name).name if url else os.path.join(folder, file_name)


def check_room(path: Path, needed: int) -> None:
    """Raise OSError at once if the disk at `path` has less than `needed` bytes free."""
    if needed > (free := shutil.disk_usage(path.parent).free):
        raise OSError(f"it needs {needed:,} bytes, and the disk has space for {free:,}")


def _is_within(inner: File, outer: File) -> bool:
    """Return whether `inner` is `outer` or lies in it, judged by name as they may not exist yet."""
    return Path(inner.resolved).is_relative_to(outer.resolved)
