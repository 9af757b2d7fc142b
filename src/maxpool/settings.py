"""Read settings from environment variables, afresh at each call so that changes apply at once."""

from __future__ import annotations

import os

from . import cgroups

# Read the underlying dict, since `os.environ.get` costs a microsecond for an unset name, which is
# too much for a small call.
_raw = getattr(os.environ, "_data", os.environ)
_encode = getattr(os.environ, "encodekey", str)
_BACKEND, _CPU = _encode("MAXPOOL_BACKEND"), _encode("MAXPOOL_CPU")
_THREADS, _OMP_THREADS = _encode("MAXPOOL_NUM_THREADS"), _encode("OMP_NUM_THREADS")
_BACKENDS = {None: "auto"} | {
    getattr(os.environ, "encodevalue", str)(name): name or "auto"
    for name in ("", "auto", "native", "numpy")
}


def fingerprint() -> tuple[object, ...]:
    """Return a value for cache keys that changes whenever a setting does."""
    return _raw.get(_BACKEND), _raw.get(_CPU), _raw.get(_THREADS), _raw.get(_OMP_THREADS)


def backend() -> str:
    if name := _BACKENDS.get(_raw.get(_BACKEND)):
        return name
    given = os.environ["MAXPOOL_BACKEND"]
    raise ValueError(f"MAXPOOL_BACKEND={given!r} is unknown; give auto, native or numpy")


def cpu() -> str | None:
    """Return the name of the processor to compile for, or None for the host's."""
    return os.environ.get("MAXPOOL_CPU") or None


def default_threads() -> int:
    if given := os.environ.get("MAXPOOL_NUM_THREADS", "").strip():
        if not given.isdecimal() or int(given) < 1:
            raise ValueError(f"MAXPOOL_NUM_THREADS={given!r} must be a whole number, at least 1")
        return int(given)
    # OMP_NUM_THREADS may list one count for each nesting level. An invalid value is ignored, since
    # the variable belongs to other libraries too.
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        return int(outermost)
    if hasattr(os, "sched_getaffinity"):
        return int(min(len(os.sched_getaffinity(0)), cgroups.cores()))
    return os.cpu_count() or 1
