"""Outputs that appear whole or not at all.

Each is written in a hidden folder beside its place, and renamed when all of them are complete.
Those for a bucket are written in a temporary folder, and `remote.outputs` uploads them.
"""

from __future__ import annotations

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from .. import extras
from ..forking import library_call
from ..reporting import FileError, UsageError, exists_error, failing_to
from ..signals import uninterrupted, unwinding_on_sigterm
from ..urls import Url
from .location import Location

_FOLDER_PREFIX = ".maxpool-partial-"
_MOST_LINKS = 40  # in a chain, as on Linux


class _Staged(NamedTuple):
    name: str | Path
    draft: Path
    place: Path
    stale: list[Path]


class StoreDraft(NamedTuple):
    """Where a Zarr store is written. With an `upload`, the chunks of its results go to that."""

    path: Path
    upload: Any = None


class Outputs:
    """The outputs of one run. Leaving the `with` block normally publishes them all."""

    def __init__(self, inputs: Iterable[str | Path], overwrite: bool) -> None:
        self._inputs = list(inputs)
        self._uploads: list[Any] = []
        self._overwrite = overwrite
        self._staged: list[_Staged] = []
        self._cleanup = ExitStack()

    def stage(self, path: str | Path, *, folder: bool = False, stale: Iterable[Path] = ()) -> Path:
        """Where to write what will become `path`, a file or else a `folder`.

        Whatever is left beside the returned path is published with it, as sidecars. The `stale`
        sidecars, which would describe the new output wrongly, are removed.
        """
        if url := bucket_of(path):
            endings = [file.name.removeprefix(url.file_name) for file in stale]
            return self._stage_upload(url, "FileUpload", endings).path
        with failing_to("write", path):
            place = Path(os.path.realpath(path))  # write through a link, as `open` would
            self._check(path, place, folder)
            _remove_abandoned(place.parent)
            draft = self._folder_beside(place) / place.name
            self._staged.append(_Staged(path, draft, place, list(stale)))
            return draft

    def stage_store(self, path: str, roots: Sequence[str]) -> StoreDraft:
        """What is there already is replaced only if it has one of the metadata files `roots`."""
        if url := bucket_of(path):
            return self._stage_upload(url, "StoreUpload", roots)
        held = {entry.name for entry in Path(path).glob("*")}
        if held and held.isdisjoint(roots):
            raise FileError(
                f"{path} is a folder of other files, not a Zarr store; it is not replaced"
            )
        return StoreDraft(self.stage(path, folder=True))

    def _stage_upload(self, url: Url, kind: str, names: Sequence[str]) -> StoreDraft:
        with library_call():
            extras.require("obstore", f"writing {url.name}")
            from .remote import outputs
        if first_overlap([url.name], self._inputs):
            raise _is_input(url.name)
        if first_overlap([url.name], [other.url.name for other in self._uploads]):
            raise _named_twice(url.name)
        with failing_to("write", url.name):
            _remove_abandoned(temporary := Path(tempfile.gettempdir()))
            draft = self._folder_beside(temporary / "draft", private=True) / url.file_name
            self._uploads.append(
                upload := getattr(outputs, kind)(url, draft, self._overwrite, names)
            )
        self._cleanup.callback(upload.discard)
        return StoreDraft(draft, upload)

    def protect(self, inputs: Iterable[str | Path]) -> None:
        """More inputs, found after staging, such as the sources of a VRT."""
        paths = list(inputs)
        self._inputs += paths
        if found := first_overlap([upload.url.name for upload in self._uploads], paths):
            raise _is_input(found[0])
        for staged in self._staged:
            if first_overlap([staged.place], paths):
                raise _is_input(staged.name)

    def __enter__(self) -> Outputs:
        self._cleanup.enter_context(unwinding_on_sigterm(then_exit=True))
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._cleanup:
            if error_type is not None:
                return
            for staged in self._staged:
                with failing_to("write", staged.name):
                    _flush(staged.draft)
            # Stores first, for they can be taken back. Of each kind, the values come last.
            for upload in sorted(self._uploads, key=lambda upload: not upload.is_final)[::-1]:
                with failing_to("write", upload.url.name):
                    upload.publish()
            with uninterrupted(), ExitStack() as undo:
                # In one order, so that of two runs with the same outputs one gets them all.
                for staged in sorted(self._staged, key=lambda staged: staged.place):
                    with failing_to("write", staged.name):
                        self._publish(staged, undo)
                undo.pop_all()
            for upload in self._uploads:
                with failing_to("write", upload.url.name):
                    upload.finish()

    def _check(self, name: str | Path, place: Path, folder: bool) -> None:
        if first_overlap([place], self._inputs):
            raise _is_input(name)
        if any(
            s.place in (place, *place.parents) or place in s.place.parents for s in self._staged
        ):
            raise _named_twice(name)
        if place.exists():
            if not (place.is_dir() if folder else place.is_file()):
                raise FileError(
                    f"{name} exists and is not a {'folder' if folder else 'plain file'}"
                )
            if not self._overwrite:
                raise exists_error(name)

    def _folder_beside(self, place: Path, private: bool = False) -> Path:
        """An empty folder on the file system of `place`, which lasts until this run ends.

        It has the permissions of any new folder, for the sake of workers under other accounts,
        but stays shut to those whom the old output is shut to.
        """
        old_mode = 0 if private else place.stat().st_mode if place.exists() else 0o777
        mode = 0o700 | sum(others for others in (0o070, 0o007) if old_mode & others)
        home = place.with_name(_FOLDER_PREFIX + os.urandom(6).hex())
        home.mkdir(mode)
        self._cleanup.callback(shutil.rmtree, home, ignore_errors=True)
        self._cleanup.enter_context(_claimed(home))
        (home / "new").mkdir()
        return home / "new"

    def _publish(self, staged: _Staged, undo: ExitStack) -> None:
        name, draft, place, stale = staged
        if place.exists():
            if not self._overwrite:
                raise exists_error(name)
            shutil.copymode(place, draft)
        stale = [p for p in stale if os.path.lexists(p) and not first_overlap([p], self._inputs)]
        sidecars = self._sidecar_moves(staged)
        if self._overwrite and not (sidecars or stale or draft.is_dir()):
            os.replace(draft, place)
            return
        # One rename cannot do it. The old output leaves first and the new one comes last, so
        # neither is ever seen with the other's sidecars.
        for path in [place, *stale] if self._overwrite else stale:
            if os.path.lexists(path):
                _move(path, self._folder_beside(path) / path.name, os.replace, undo)
        try:
            for source, target in (*sidecars, (draft, place)):
                _move(source, target, os.replace if self._overwrite else _rename_new, undo)
        except OSError as error:
            if error.errno in (errno.EEXIST, errno.ENOTEMPTY) and not self._overwrite:
                raise exists_error(name) from None  # another run has just written it
            raise

    def _sidecar_moves(self, staged: _Staged) -> list[tuple[Path, Path]]:
        """Readers look for sidecars beside the name that they are given, so a link gets copies."""
        moves = []
        for sidecar in set(staged.draft.parent.iterdir()) - {staged.draft}:
            moves.append((sidecar, staged.place.with_name(sidecar.name)))
            for link in names_of(Path(staged.name))[:-1]:
                target = link.with_name(sidecar.name.replace(staged.place.name, link.name, 1))
                moves.append((Path(shutil.copy(sidecar, self._folder_beside(target))), target))
        return moves


def names_of(path: Path) -> list[Path]:
    """`path`, and each name that its symbolic links lead to. The last is the file's own."""
    names = [path]
    while os.path.islink(names[-1]) and len(names) <= _MOST_LINKS:
        names.append(names[-1].parent / os.readlink(names[-1]))
    return names


def check_room(path: Path, needed: int) -> None:
    """Refuse at once a file that would only fill the disk."""
    if needed > (free := shutil.disk_usage(path.parent).free):
        raise OSError(f"it needs {needed:,} bytes, and the disk has space for {free:,}")


def bucket_of(name: str | Path) -> Url | None:
    """The URL of an output, if it has one. Only buckets can be written."""
    location = Location.parse(os.fspath(name))
    if location.kind != "remote":
        return None
    if not (location.url and location.url.is_bucket):
        raise UsageError(
            f"{location.name} cannot be written; give a path, or an s3://, gs:// or az:// URL"
        )
    return location.url


def _named_twice(name: str | Path) -> FileError:
    return FileError(f"{name} is named for two outputs; give each its own name")


def _is_input(name: str | Path) -> FileError:
    return FileError(f"{name} is the input, or a part of it; give the output another name")


def first_overlap(outputs: Iterable[Any], inputs: Iterable[Any]) -> tuple[Any, Any] | None:
    """An output and an input of which one is the other, under any name, or lies inside it."""
    outputs, inputs = list(outputs), list(inputs)
    for inner, outer, order in ((outputs, inputs, 1), (inputs, outputs, -1)):
        known = {identity: path for path in outer if (identity := _identity(path))}
        for path in inner if known else ():
            for identity in map(_identity, _and_its_folders(path)):
                if identity in known:
                    return (path, known[identity]) if order == 1 else (known[identity], path)
    return None


def _and_its_folders(path: str | Path) -> list[Any]:
    if url := Url.parse(os.fspath(path)):
        parts = url.path.split("/")
        return [url._replace(path="/".join(parts[:n])).name for n in range(len(parts), 0, -1)]
    real = Path(os.path.realpath(path))
    return [real, *real.parents]


def _identity(path: str | Path) -> tuple[Any, ...] | None:
    if url := Url.parse(os.fspath(path)):
        return url.scheme, url.host, url.path
    with suppress(OSError):
        found = os.stat(path)
        return found.st_dev, found.st_ino
    return None


def _flush(draft: Path) -> None:
    """Some file systems report a full disk only now."""
    if draft.is_file():
        with open(draft, "r+b") as file:
            os.fsync(file.fileno())


def _move(
    source: Path, target: Path, rename: Callable[[Path, Path], None], undo: ExitStack
) -> None:
    moved = os.lstat(source)
    rename(source, target)

    @undo.callback
    def move_back() -> None:
        """Unless another run has put something in either place since."""
        with suppress(OSError):
            if os.path.samestat(moved, os.lstat(target)) and not os.path.lexists(source):
                os.replace(target, source)


def _rename_new(source: Path, target: Path) -> None:
    """Rename, or fail if `target` is taken, in one step that no other process can split."""
    if source.is_dir():
        os.rename(source, target)  # which replaces no folder that has anything in it
        return
    try:
        os.link(source, target)
    except FileExistsError:
        raise
    except OSError:  # FAT and some network drives have no hard links
        target.touch(exist_ok=False)
        os.replace(source, target)
    else:
        source.unlink()


@contextmanager
def _claimed(home: Path) -> Iterator[bool]:
    """Lock a staging folder, and say whether that worked. The lock ends with the process."""
    with ExitStack() as release:
        locked = False
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                descriptor = os.open(home, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                release.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                locked = True
        yield locked


def _remove_abandoned(parent: Path) -> None:
    """Clear away what killed runs left. A live run locks its folder before it makes `new`."""
    for home in parent.glob(f"{_FOLDER_PREFIX}*"):
        if os.path.isdir(home / "new"):
            with _claimed(home) as abandoned:
                if abandoned:
                    shutil.rmtree(home, ignore_errors=True)
