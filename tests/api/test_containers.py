"""A container's CPU quota and memory limit, from made-up control groups."""

import math
import sys

import numpy as np
import pytest

import maxpool
from maxpool import cgroups, limits, settings

GROUPS = {
    "version 2, seen from inside": (
        "0::/", {"cpu.max": "150000 100000", "memory.max": "536870912"}, (2, 1 << 29),
    ),
    "version 2, limited further up": (
        "0::/pods/a",
        {"pods/cpu.max": "50000 100000", "pods/a/cpu.max": "max 100000",
         "pods/memory.max": "4096", "pods/a/memory.max": "8192"},
        (1, 4096),
    ),
    "version 1, under the host's name": (
        "4:memory:/docker/1f\n2:cpu,cpuacct:/docker/1f\n1:cpuset:/",
        {"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000",
         "memory/memory.limit_in_bytes": "1048576"},
        (3, 1 << 20),
    ),
    "no limits": (
        "1:cpu:/\n0::/",
        {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000", "memory.max": "max"},
        (math.inf, math.inf),
    ),
}  # fmt: skip


@pytest.mark.parametrize(("membership", "files", "wanted"), GROUPS.values(), ids=GROUPS)
def test_the_tightest_limits_are_found(tmp_path, membership, files, wanted):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (cgroups.cores(str(tmp_path)), cgroups.memory_bytes(str(tmp_path))) == wanted


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
def test_the_quota_bounds_the_default_threads(monkeypatch):
    monkeypatch.setattr(cgroups, "cores", lambda: 1)
    assert settings.default_threads() == 1


def test_a_result_above_the_memory_limit_is_refused(monkeypatch):
    monkeypatch.setattr(cgroups, "memory_bytes", lambda: 1 << 20)
    monkeypatch.setattr(limits, "memory_bytes", limits.memory_bytes.__wrapped__)
    with pytest.raises(ValueError, match="needs 7 MiB, and this machine has 1 MiB"):
        maxpool.max_pool(np.ones((2, 2)), 1, padding=499)


def test_the_machines_memory_is_known():
    psutil = pytest.importorskip("psutil")
    assert limits._installed_bytes() == pytest.approx(psutil.virtual_memory().total, rel=0.01)
