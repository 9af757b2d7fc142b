"""A lock that makes a fork wait for any compile or lazy import to end.

Otherwise the child inherits locks that are held by a thread it does not have, and hangs.
"""

from __future__ import annotations

import os
import threading

lock = threading.RLock()
in_child = False

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: lock.acquire(),
        after_in_parent=lambda: lock.release(),
        after_in_child=lambda: globals().update(lock=threading.RLock(), in_child=True),
    )
