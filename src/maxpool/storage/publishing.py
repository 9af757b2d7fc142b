"""Publish the outputs of a job together, so that each appears whole or not at all."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from ..reporting import FileError, UsageError, failing_to
from ..signals import uninterrupted, unwinding_on_sigterm
from ..urls import Url, redacted
from .files import File, Request, Staged
from .location import Location


class StoreDraft(NamedTuple):
    """Where a Zarr store is written. In a bucket, the chunks of results go to `upload` instead."""

    path: Path
    upload: Any = None


class Outputs:
    """The outputs of one job. Leaving the `with` block normally publishes them all."""

    def __init__(self, inputs: Iterable[File], overwrite: bool) -> None:
        self._inputs, self._overwrite = list(inputs), overwrite
        self._staged: list[Staged] = []
        self._cleanup = ExitStack()

    def stage(self, name: str | Path, *, stale: Sequence[File] = ()) -> Path:
        """Return the temporary path at which to write the file that will be called `name`.

        Files that are left beside that path are published with it, as sidecars. The `stale`
        sidecars, which would describe the new output wrongly, are removed.
        """
        return self._stage(Request(os.fspath(name), self._overwrite, self._cleanup, stale)).path

    def stage_store(self, name: str, metadata: Sequence[str]) -> StoreDraft:
        """Stage a Zarr store. A folder is replaced only if it holds one of the `metadata` files."""
        staged = self._stage(Request(name, self._overwrite, self._cleanup, (), metadata))
        return StoreDraft(staged.path, None if staged.file.path else staged)

    def _stage(self, request: Request) -> Staged:
        name, file = request.name, output_file(request.name)
        if first_overlap([file], self._inputs):
            raise _is_input(name)
        if any(_is_within(file, s.file) or _is_within(s.file, file) for s in self._staged):
            raise FileError(f"{name} is named for two outputs; give each its own name")
        with failing_to("write", name):
            self._staged.append(staged := file.stage(request))
        return staged

    def protect(self, inputs: Iterable[File]) -> None:
        """Add inputs that were found after staging, such as the sources of a VRT."""
        self._inputs += (added := list(inputs))
        for staged in self._staged:
            if first_overlap([staged.file], added):
                raise _is_input(staged.request.name)

    def __enter__(self) -> Outputs:
        self._cleanup.enter_context(unwinding_on_sigterm(then_exit=True))
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._cleanup:
            if error_type is not None:
                return
            # The values were staged first, and within each turn they are sent last.
            for staged in sorted(self._staged, key=lambda staged: -staged.turn)[::-1]:
                with failing_to("write", staged.request.name):
                    staged.send()
            with uninterrupted(), ExitStack() as undo:
                # The order is fixed, so that of two runs with the same outputs one gets them all.
                for staged in sorted(self._staged, key=lambda staged: staged.file.resolved):
                    with failing_to("write", staged.request.name):
                        staged.commit(undo, lambda file: first_overlap([file], self._inputs))
                undo.pop_all()
            for staged in self._staged:
                with failing_to("write", staged.request.name):
                    staged.finish()


def output_file(name: str) -> File:
    """Return the file that an output's name means. Only disks and buckets can be written."""
    url = Url.parse(name)
    if not url.is_bucket if url else re.match(r"[\w+]+://|/vsi\w+/", name):
        raise UsageError(
            f"{redacted(name)} cannot be written; give a path, or an s3://, gs:// or az:// URL"
        )
    return Location.parse(name).file


def name_in(folder: str, file_name: str) -> str:
    """Return the name of a file in a folder, which stays as the user has spelled it."""
    url = Url.parse(folder)
    return url.joined(file_name).name if url else os.path.join(folder, file_name)


def check_room(path: Path, needed: int) -> None:
    """Refuse at once a file that would only fill the disk."""
    if needed > (free := shutil.disk_usage(path.parent).free):
        raise OSError(f"it needs {needed:,} bytes, and the disk has space for {free:,}")


def first_overlap(outputs: Iterable[File], inputs: Iterable[File]) -> tuple[File, File] | None:
    """Find an output and an input of which one is the other, under any name, or lies inside it."""
    outputs, inputs = list(outputs), list(inputs)
    for inner, outer, order in ((outputs, inputs, 1), (inputs, outputs, -1)):
        known = {identity: file for file in outer if (identity := next(file.identities()))}
        for file in inner if known else ():
            for identity in file.identities():
                if identity in known:
                    return (file, known[identity]) if order == 1 else (known[identity], file)
    return None


def _is_within(inner: File, outer: File) -> bool:
    """Compare names, because outputs that do not exist yet have no identity."""
    return Path(inner.resolved).is_relative_to(outer.resolved)


def _is_input(name: str) -> FileError:
    return FileError(f"{name} is the input, or a part of it; give the output another name")
