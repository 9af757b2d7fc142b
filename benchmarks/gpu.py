"""On an NVIDIA GPU, time maxpool beside its peers and the memory limit. Prints Markdown tables.

python benchmarks/gpu.py [--test] [--only TEXT] [--peers NAME ...]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from math import prod
from pathlib import Path

import torch
from gpu_peers import MODES, PEERS, REPEATS, captured, layer, ours
from layers import header, row
from timing import median_seconds
from torch.nn import functional

import maxpool.torch

FOLDER = Path(__file__).parent
MOST_TRAINED_TAPS = 256


def microseconds(replay):
    return median_seconds(replay, 0.1, 0.02) / REPEATS * 1e6


def bytes_a_microsecond():
    """By an elementwise kernel: inside a graph, `copy_` is slower than the memory."""
    x = torch.zeros(1 << 28, device="cuda")
    return 2 * x.nbytes / microseconds(captured(lambda: x + 1)[0])


def tensor_for(workload):
    x = torch.randn(workload["shape"], device="cuda").to(getattr(torch, workload["dtype"]))
    return x.contiguous(memory_format=torch.channels_last) if workload["channels_last"] else x


def peers_times(peers, workload, x, mode, expected):
    """Each peer's time, and its cell in the table."""
    for name in peers:
        try:
            replay, result = PEERS[name](workload, x, mode)
        except Exception as error:
            print(f"{name}, {workload['name']}, {mode}: {error!r:.120}", file=sys.stderr)
            yield float("inf"), "–"
            continue
        taken = microseconds(replay)
        yield taken, f"{taken:.0f}" + "†" * (not torch.equal(result, expected))


def table(workloads, mode, peers, bandwidth):
    header(f"{mode}, µs", "maxpool", "limit", *peers, "of the limit", "speed-up")
    ratios = []
    for workload in workloads:
        x = tensor_for(workload)
        values = layer(functional, workload)(x)
        moved = (x.nbytes + values.nbytes) * (2 if mode == "training" else 1)
        limit = (moved + values.numel() * 8 * (mode == "positions")) / bandwidth
        replay, result = ours(workload, x, mode)
        taken = microseconds(replay)
        times, cells = zip(*peers_times(peers, workload, x, mode, result), strict=True)
        share, gain = limit / taken, min(times) / taken
        row(workload["name"], taken, limit, *cells, f"{share:.0%}", f"{gain:.2f}×")
        ratios.append((share, gain))
    share, gain = map(statistics.geometric_mean, zip(*ratios, strict=True))
    row("**geometric mean**", *[""] * (2 + len(peers)), f"**{share:.0%}**", f"**{gain:.2f}×**")


def small_calls():
    x = torch.randn(1, 1, 16, 16, device="cuda")
    functional.max_pool2d(x, 2)
    start = time.perf_counter()
    maxpool.torch.max_pool2d(x, 2)
    torch.cuda.synchronize()
    first = time.perf_counter() - start
    own, theirs = (
        median_seconds(lambda library=library: library.max_pool2d(x, 2)) * 1e6
        for library in (maxpool.torch, functional)
    )
    print(
        f"A first call takes {first:.2f} s, and a small one {own:.0f} µs; PyTorch's {theirs:.0f}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--test", action="store_true", help="run the GPU's tests first")
    parser.add_argument("--only", default="", help="the rows whose name contains this")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no CUDA GPU")
    tests = [sys.executable, "-m", "pytest", "-q", "tests/gpu", "tests/pytorch"]
    failed = options.test and subprocess.run([*tests, "-n", "auto"], cwd=FOLDER.parent).returncode
    os.environ["MAXPOOL_BACKEND"] = "native"  # a refusal is then an error, and not PyTorch's time
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    small_calls()
    listed = json.loads((FOLDER / "gpu_workloads.json").read_text(encoding="utf-8"))
    workloads, bandwidth = [w for w in listed if options.only in w["name"]], bytes_a_microsecond()
    trained = [w for w in workloads if prod(w["window"]) <= MOST_TRAINED_TAPS]
    for mode in MODES:
        if chosen := trained if mode == "training" else workloads:
            table(chosen, mode, options.peers, bandwidth)
    print("\n– cannot do it, or is not installed; † gives another answer than maxpool")
    if failed:
        sys.exit("the tests failed; see above")


if __name__ == "__main__":
    main()
