"""Find the files that an HDF5 file refers to: by links, virtual datasets or external storage."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

import h5py

from ...forking import library_call
from ...reporting import ignore
from ...storage.disk import LocalFile
from ...storage.files import File
from ...storage.scope import note_inputs
from ..containers.variables import reading
from ..interface import Opening
from .chunks import open_for_reading


def with_linked_files(opening: Opening) -> Opening:
    """Register the files that an HDF5 file refers to as inputs of the job.

    HDF5 finds such files only on a disk, so a remote file is downloaded together with them.
    """
    location = opening.location
    origin = location.original or location.file
    with reading(location.name):
        if origin.path:
            note_inputs(_on_the_disk(location.file))
            return opening
        if not (names := _beside(origin, location.file)):
            return opening
        if origin.file_name != location.file.file_name:
            raise OSError(
                "it is compressed, and links to other files; download and unpack them all"
            )
    note_inputs(map(origin.sibling, names))
    note = ignore if location.original else opening.note
    copy = location._replace(file=origin).local_copy(opening.cleanup, note, names)
    return opening._replace(location=copy)


def search_paths(name: str, referrer: str) -> list[str]:
    """List the paths at which HDF5 looks for a file that the file `referrer` calls `name`.

    HDF5 looks beside the referring file, and then in the working folder.
    """
    folders, names = (os.path.dirname(referrer), os.curdir), (name, os.path.basename(name))
    return [os.path.join(folder, each) for folder in folders for each in names]


def _on_the_disk(first: File) -> list[File]:
    """Return the local files that `first` refers to, directly or not."""
    files, seen = [first], {first.identity()}
    for file in files:  # the list grows as it is walked
        # Skip a linked file that cannot be opened. If its data is needed, reading it fails later.
        with suppress(OSError):
            for name in set().union(*_named_by(file)):
                for other in map(LocalFile, search_paths(name, file.name)):
                    if other.exists() and other.identity() not in seen:
                        seen.add(other.identity())
                        files.append(other)
    return files[1:]


def _beside(origin: File, first: File) -> list[str]:
    """Return the names of all files that a remote HDF5 file links to, directly or indirectly.

    `origin` is the remote file. Its links are read from `first`, which is that file or a copy of
    it. Raises OSError unless all the linked files are in the same folder as `origin`.
    """
    files, names = [first], {origin.file_name}
    for file in files:
        linked, raw = _named_by(file)
        if raw:
            raise OSError(f"some of its cells are stored in {min(raw)}; download all its files")
        for name in sorted(linked - names):
            if os.path.dirname(name) or not origin.sibling(name).exists():
                raise OSError(f"it links to {name}, which is not beside it; download all its files")
            names.add(name)
            files.append(origin.sibling(name))
    return sorted(names - {origin.file_name})


def _named_by(file: File) -> tuple[set[str], set[str]]:
    """Return two sets of file names that `file` refers to: HDF5 files, and raw data files."""
    linked, raw, links = set[str](), set[str](), dict[str, Any]()
    with library_call(serial=True), open_for_reading(file) as opened:
        opened.visititems_links(links.__setitem__)
        for path, link in links.items():
            if isinstance(link, h5py.ExternalLink):
                linked.add(link.filename)
            elif isinstance(link, h5py.HardLink) and isinstance(item := opened[path], h5py.Dataset):
                mappings = item.virtual_sources() if item.is_virtual else ()
                linked.update(mapping.file_name for mapping in mappings)
                raw.update(name for name, *_ in item.external or ())
    return {name.removeprefix("./") for name in linked} - {"."}, raw
