"""A claim is a small object that gives one run the right to write an output in a bucket.

It is taken by a conditional write, and its holder writes it again every few seconds. Another run
takes it over only if the holder is known to be dead, or has been silent for much longer.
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
# A run writes for at most this long after it last confirmed that the claim is its own.
TRUST_SECONDS = 3.0
SILENCE_SECONDS = 10.0

_BUSY = "another run is writing it"


class Permit:
    """Tells whether a run still holds its claim. Workers get a copy."""

    def __init__(self, url: Url, run: str) -> None:
        self.url, self.run, self._seen = url, run, -float("inf")
        self._has_stopped = False

    def __reduce__(self) -> tuple[Any, ...]:
        # Leave out the time of the last check, since a worker has another clock.
        return Permit, (self.url, self.run)

    def check(self) -> None:
        """Raise OSError if this run no longer holds the claim. Call this before each write."""
        if (now := time.monotonic()) > self._seen + TRUST_SECONDS:
            content = _read(self.url)[0]
            if (content.get("run"), content.get("stopped")) != (self.run, self._has_stopped):
                raise OSError("another run has taken it over, or this one has been stopped")
            self._seen = now


class Claim(Permit):
    """A run's claim on an output in a bucket, which a background thread keeps renewing.

    `home` is the run's local scratch folder, whose lock tells other runs on this machine that it is
    alive.
    """

    def __init__(self, url: Url, home: Path) -> None:
        super().__init__(url, home.name)
        self._home, self._lock, self._ended = home, threading.Lock(), threading.Event()
        self._meta: Any = None  # the claim object's metadata after this run's last write
        self._count = 0
        # True if an earlier run left the claim, and perhaps partial output too
        self.is_inherited = False
        # This is True while the run writes an output that did not exist before, so that a later run
        # may replace what it leaves. In that later run, it is the latest time at which a leftover
        # can have been written.
        self.is_new: bool | float = False

    @property
    def is_held(self) -> bool:
        return self._meta is not None

    def take(self) -> None:
        """Take the claim, or raise if a live run has it."""
        if not self._write(None):
            content, meta = self._when_abandoned()
            if not self._write(meta):
                raise OSError(_BUSY)
            self.is_inherited = meta is not None
            # The old run's workers may still trust the claim, so wait until their trust expires.
            if content.get("run"):
                time.sleep(TRUST_SECONDS)
        threading.Thread(target=self._keep_renewing, daemon=True).start()

    def _when_abandoned(self) -> tuple[dict[str, Any], Any]:
        """Return another run's claim as `_read` does, or raise OSError if that run is alive."""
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
        """Return True for an object that an earlier run wrote for an output it never finished."""
        return meta["last_modified"].timestamp() <= self.is_new

    def _write(self, over: Any) -> bool:
        """Write the claim if its metadata is still `over`, and return whether it was written.

        If `over` is None, the claim must not exist yet.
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
            # If the claim names this run, an earlier write succeeded and only its reply was lost.
            if found.get("run") != self._home.name:
                return False
            if found != content:
                return self._write(meta)
        self._meta, self._seen = meta, now
        return True

    def renew(self) -> None:
        """Write the claim again, or raise if it is no longer this run's."""
        with self._lock:
            if self._meta is None or not self._write(self._meta):
                self._meta, self._seen = None, -float("inf")
                raise OSError("another run has taken it over")

    def _keep_renewing(self) -> None:
        while not self._ended.wait(RENEWAL_SECONDS):
            with suppress(OSError):  # A lasting failure is reported later, by `check`.
                self.renew()

    def stop_workers(self) -> None:
        self._has_stopped = True
        with suppress(OSError):
            self.renew()

    def end(self) -> None:
        """Stop renewing the claim."""
        self._ended.set()

    def release(self) -> None:
        self.end()
        with self._lock:
            self.check()
            buckets.delete([self.url])
            self._meta = None

    def leave(self) -> None:
        """Give up the claim, but keep its object, which tells later runs that leftovers exist."""
        self.end()
        self.run = ""
        try:
            self.renew()
        finally:
            self._meta = None


def _read(url: Url) -> tuple[dict[str, Any], Any]:
    """Return what a claim says, and its metadata. Both are empty if there is no claim."""
    try:
        data, meta = buckets.get_with_metadata(url)
    except FileNotFoundError:
        return {}, None
    with suppress(ValueError, TypeError):
        return dict(json.loads(data)), meta
    return {"run": "unknown"}, meta  # A claim that is not JSON may belong to a live run.
