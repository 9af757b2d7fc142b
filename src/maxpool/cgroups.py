"""The limits that a container puts on this process: Linux's control groups, versions 1 and 2."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from functools import cache


@cache
def cores(root: str = "") -> float:
    """Return the container's CPU quota in cores, rounded up, or inf if it has none."""
    quotas = [math.inf]
    for folder in _folders(root, "cpu"):
        names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
        match [word for name in names for word in _read(f"{folder}/{name}").split()]:
            # "max" and -1 both mean that there is no quota.
            case [quota, period] if quota.isdecimal():
                quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas)


def memory_bytes(root: str = "") -> float:
    """Return the container's memory limit in bytes, or inf if it has none."""
    names = "memory.max", "memory.limit_in_bytes"
    limits = (_read(f"{folder}/{name}") for folder in _folders(root, "memory") for name in names)
    return min((int(limit) for limit in limits if limit.strip().isdecimal()), default=math.inf)


def _folders(root: str, controller: str) -> Iterator[str]:
    """Yield the folders of the process's control group and of all its ancestors.

    Inside a container, the process's own group may be mounted as the top folder.
    """
    for line in _read(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top, parts = f"{root}/sys/fs/cgroup/{controllers}", path.rstrip("/").split("/")
            yield from (os.path.join(top, *parts[: i + 1]) for i in range(len(parts)))


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
