"""On an NVIDIA GPU, time maxpool beside its peers and the memory limit."""

import json
import os
import subprocess
import sys
from math import prod
from statistics import geometric_mean

import torch
from torch.nn import functional

import maxpool.torch

from .. import FOLDER, REPOSITORY
from ..options import add_only, is_chosen
from ..peers.gpu import MODES, PEERS, REPEATS, captured, layer, ours
from ..tables import Table, factor, mean_factor
from ..timing import median_seconds, seconds

MOST_TRAINED_TAPS = 256


def microseconds(replay):
    return median_seconds(replay, 0.1, 0.02) / REPEATS * 1e6


def bytes_a_microsecond():
    """Measure the memory's speed with an elementwise kernel, since `copy_` is slow in a graph."""
    x = torch.zeros(1 << 28, device="cuda")
    return 2 * x.nbytes / microseconds(captured(lambda: x + 1)[0])


def tensor_for(workload):
    x = torch.randn(workload["shape"], device="cuda").to(getattr(torch, workload["dtype"]))
    return x.contiguous(memory_format=torch.channels_last) if workload["channels_last"] else x


def peers_times(peers, workload, x, mode, expected):
    """Yield each peer's time, and its cell in the table."""
    for name in peers:
        try:
            replay, result = PEERS[name](workload, x, mode)
        except Exception as error:
            print(f"{name}, {workload['name']}, {mode}: {error!r:.120}", file=sys.stderr)
            yield float("inf"), "–"
            continue
        taken = microseconds(replay)
        yield taken, f"{taken:.0f}" + "†" * (not torch.equal(result, expected))


def print_table(workloads, mode, peers, bandwidth):
    table = Table(f"{mode}, µs", "maxpool", "limit", *peers, "of the limit", "speed-up")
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
        table.row(workload["name"], taken, limit, *cells, f"{share:.0%}", factor(gain))
        ratios.append((share, gain))
    shares, gains = zip(*ratios, strict=True)
    means = f"**{geometric_mean(shares):.0%}**", mean_factor(gains)
    table.row("**geometric mean**", *[""] * (2 + len(peers)), *means)


def small_calls():
    x = torch.randn(1, 1, 16, 16, device="cuda")
    functional.max_pool2d(x, 2)
    first = seconds(lambda: (maxpool.torch.max_pool2d(x, 2), torch.cuda.synchronize()))
    own, theirs = (
        median_seconds(lambda library=library: library.max_pool2d(x, 2)) * 1e6
        for library in (maxpool.torch, functional)
    )
    print(
        f"A first call takes {first:.2f} s, and a small one {own:.0f} µs; PyTorch's {theirs:.0f}."
    )


def add_arguments(parser):
    parser.add_argument("--test", action="store_true", help="run the GPU's tests first")
    add_only(parser)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))


def run(options):
    if not torch.cuda.is_available():
        sys.exit("PyTorch sees no CUDA GPU")
    tests = [sys.executable, "-m", "pytest", "-q", "tests/gpu", "tests/pytorch"]
    failed = options.test and subprocess.run([*tests, "-n", "auto"], cwd=REPOSITORY).returncode
    # A call that maxpool has no kernel for must fail, rather than be timed on PyTorch's kernel.
    os.environ["MAXPOOL_BACKEND"] = "native"
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    small_calls()
    listed = json.loads((FOLDER / "gpu_workloads.json").read_text(encoding="utf-8"))
    workloads = [w for w in listed if is_chosen(w["name"], options)]
    bandwidth = bytes_a_microsecond()
    trained = [w for w in workloads if prod(w["window"]) <= MOST_TRAINED_TAPS]
    for mode in MODES:
        if chosen := trained if mode == "training" else workloads:
            print_table(chosen, mode, options.peers, bandwidth)
    print("\n– cannot do it, or is not installed; † gives another answer than maxpool")
    if failed:
        sys.exit("the tests failed; see above")
