"""Sync a new file to the disk while it is written, so that the last sync is short."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_SECONDS_BETWEEN_SYNCS = 0.2


@contextmanager
def created(path: Path) -> Iterator[BinaryIO]:
    done = threading.Event()

    def keep_syncing() -> None:
        while not done.wait(_SECONDS_BETWEEN_SYNCS):
            os.fsync(file.fileno())

    with open(path, "wb") as file, ThreadPoolExecutor(1) as background:
        syncing = background.submit(keep_syncing)
        try:
            yield file
        finally:
            done.set()
        # Raise any error from the background sync, since the system reports it only once.
        syncing.result()
