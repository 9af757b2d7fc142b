"""Time a job on a fresh Dask cluster, which listens only on loopback. It needs Linux."""

import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import distributed

from .timing import Command, Usage, run_command, seconds

WORKERS, WORKER_MEMORY = 2, 10**9


def peak_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def on_cluster(work: Callable[[str], object]) -> tuple[Usage, float]:
    """Call `work` with the scheduler's address.

    Return its time with the highest peak of memory of any worker, and the workers' processor time.
    """
    cluster = distributed.LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=WORKER_MEMORY,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster) as client:
        before = sum(client.run(time.process_time).values())
        elapsed = seconds(lambda: work(cluster.scheduler_address))
        processor_seconds = sum(client.run(time.process_time).values()) - before
        megabytes = round(max(client.run(peak_bytes).values()) / 1e6)
        return Usage(elapsed, megabytes), processor_seconds


def with_scheduler(command: Command) -> Callable[[str], object]:
    """Return the work of running a maxpool command on a scheduler."""
    return lambda address: subprocess.run([*command, "--scheduler", address], check=True)


def on_separate_cluster(command: Command, environment: Mapping[str, str]) -> Usage:
    """Start the cluster in a new process, so that all of it imports that environment's maxpool."""
    output = run_command([sys.executable, "-m", "benchmarks.cluster", *command], environment).output
    elapsed, megabytes = output.split()[-2:]
    return Usage(float(elapsed), int(megabytes))


if __name__ == "__main__":
    usage, _ = on_cluster(with_scheduler(sys.argv[1:]))
    print(usage.seconds, usage.megabytes)
