"""A claim is a small lock object in a bucket, which gives one run the right to write an output.

It is taken by a conditional write, and its holder rewrites it every few seconds to show that it is
alive. Another run takes it over only if the holder is known to be dead, or has not rewritten it for
much longer.
"""

from __future__ import annotations

import json
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...urls import Url
from .. import scratch
from . import buckets

RENEWAL_SECONDS = 2.0
# After checking that it owns the output's lock object, a run may start writes for this long before
# it has to check again.
TRUST_SECONDS = 3.0
SILENCE_SECONDS = 10.0

_BUSY = "another run is writing it"


class Permit:
    """Checks that this maxpool run still owns the lock object that reserves its output.

    The lock object is at `url`, in a bucket. Each worker process gets a copy of this checker.
    """

    def __init__(self, url: Url, run: str) -> None:
        self.url, self.run, self._seen = url, run, -float("inf")
        self._has_stopped = False

    def __reduce__(self) -> tuple[Any, ...]:
        # Do not pickle the time at which the lock was last checked, since it would mean nothing on
        # the clock of the worker that unpickles it.
        return Permit, (self.url, self.run)

    def check(self) -> None:
        """Raise OSError if this run has been stopped, or has lost the lock on its output.

        Call this before each write to the output.
        """
        if (now := time.monotonic()) > self._seen + TRUST_SECONDS:
            content = _read(self.url)[0]
            if (content.get("run"), content.get("stopped")) != (self.run, self._has_stopped):
                raise OSError("another run has taken it over, or this one has been stopped")
            self._seen = now


class Claim(Permit):
    """A lock object in a bucket, which stops other maxpool runs from writing the same output.

    A background thread keeps rewriting the object, to show that this run is alive. `home` is the
    run's local scratch folder, whose file lock shows the same to other runs on this machine.
    """

    def __init__(self, url: Url, home: Path) -> None:
        super().__init__(url, home.name)
        self._home, self._lock, self._ended = home, threading.Lock(), threading.Event()
        # the lock object's metadata in the bucket, as this run last wrote it
        self._meta: Any = None
        self._count = 0
        # True if this run took the output's lock object over from an earlier run, which may also
        # have left a partly written output.
        self.is_inherited = False
        # This is stored in the lock object. It is True while this run writes an output that did not
        # exist before, which allows a later run to replace the partial output after a crash. In
        # that later run it is a timestamp: objects modified up to then belong to the partial
        # output.
        self.is_new: bool | float = False

    @property
    def is_held(self) -> bool:
        return self._meta is not None

    def take(self) -> None:
        """Acquire the output's lock object, or raise OSError if another live run owns it."""
        if not self._write(None):
            content, meta = self._when_abandoned()
            if not self._write(meta):
                raise OSError(_BUSY)
            self.is_inherited = meta is not None
            # The previous owner's workers may go on writing until they next check the lock object,
            # so wait until they must have done so.
            if content.get("run"):
                time.sleep(TRUST_SECONDS)
        threading.Thread(target=self._keep_renewing, daemon=True).start()

    def _when_abandoned(self) -> tuple[dict[str, Any], Any]:
        """Return the content and metadata of a lock object that another run has abandoned.

        Raise OSError if that run is still alive. Finding out may take `SILENCE_SECONDS`.
        """
        content, meta = _read(self.url)
        if run := content.get("run"):
            is_running = scratch.is_running(self._home.parent / Path(str(run)).name)
            deadline = time.monotonic() + SILENCE_SECONDS
            while is_running is None and time.monotonic() < deadline:
                time.sleep(SILENCE_SECONDS / 10)
                is_running = _read(self.url)[0] != content or None
            if is_running:
                raise OSError(_BUSY)
        self.is_new = content.get("new", False)
        if self.is_new is True:
            self.is_new = meta["last_modified"].timestamp() + SILENCE_SECONDS
        return content, meta

    def is_leftover(self, meta: Any) -> bool:
        """Return whether a bucket object is part of an output that an earlier run never finished.

        `meta` is the object's metadata, and its modification time decides.
        """
        return meta["last_modified"].timestamp() <= self.is_new

    def _write(self, over: Any) -> bool:
        """Write the output's lock object by compare-and-swap, and return whether that succeeded.

        The write succeeds only if the object in the bucket still has the metadata `over`. If `over`
        is None, the object must not exist yet.
        """
        now, self._count = time.monotonic(), self._count + 1
        content = {
            "run": self.run,
            "new": self.is_new,
            "stopped": self._has_stopped,
            "n": self._count,
        }
        try:
            meta = buckets.put_if(self.url, json.dumps(content).encode(), over)
        except FileExistsError:
            found, meta = _read(self.url)
            # The conditional write was refused. If the lock object holds this run's name, then an
            # earlier attempt succeeded and only its reply was lost, so this run owns the lock.
            if found.get("run") != self._home.name:
                return False
            if found != content:
                return self._write(meta)
        self._meta, self._seen = meta, now
        return True

    def renew(self) -> None:
        """Rewrite the output's lock object, to show that this run is still alive.

        Raise OSError if another run has taken the lock over.
        """
        with self._lock:
            if self._meta is None or not self._write(self._meta):
                self._meta, self._seen = None, -float("inf")
                raise OSError("another run has taken it over")

    def _keep_renewing(self) -> None:
        while not self._ended.wait(RENEWAL_SECONDS):
            # Just try again next time. If this run has lost the lock, `check` raises an error
            # before more output is written.
            with suppress(OSError):
                self.renew()

    def stop_workers(self) -> None:
        self._has_stopped = True
        with suppress(OSError):
            self.renew()

    def end(self) -> None:
        """Stop the background thread that keeps rewriting the output's lock object."""
        self._ended.set()

    def release(self) -> None:
        self.end()
        with self._lock:
            self.check()
            buckets.delete([self.url])
            self._meta = None

    def leave(self) -> None:
        """Mark the output's lock object as having no owner, but do not delete it.

        The object then tells later runs that this run has left parts of its output in the bucket.
        """
        self.end()
        self.run = ""
        try:
            self.renew()
        finally:
            self._meta = None


def _read(url: Url) -> tuple[dict[str, Any], Any]:
    """Return the JSON content and the bucket's metadata of the lock object at `url`.

    Return `({}, None)` if there is no such object.
    """
    try:
        data, meta = buckets.get_with_metadata(url)
    except FileNotFoundError:
        return {}, None
    with suppress(ValueError, TypeError):
        return dict(json.loads(data)), meta
    # A lock object that cannot be parsed may still belong to a live run, so report an owner.
    return {"run": "unknown"}, meta
