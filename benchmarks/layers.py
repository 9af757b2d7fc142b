"""Time maxpool.torch's functions beside PyTorch's, layer by layer. Prints a Markdown table.

python benchmarks/layers.py [--workloads FILE]
"""

import argparse
import ctypes
import json
import platform
import statistics
import time
from functools import partial
from pathlib import Path

import torch
from torch import nn

import maxpool.torch

LIBRARIES = (nn.functional, maxpool.torch)
FORMATS = {"NCHW": torch.contiguous_format, "channels-last": torch.channels_last}


def steady_the_heap():
    """Left alone, glibc returns freed memory by chance, and page faults drown either library."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)  # where it would settle by itself


def seconds(work):
    start = time.perf_counter()
    result = work()  # noqa: F841  (freeing it is not part of the call)
    return time.perf_counter() - start


def race(trials, budget):
    """Each trial's median in milliseconds. They take turns, so that all meet the same noise."""
    for trial in trials * 2:  # kernels compile here
        trial()
    times, deadline = {trial: [] for trial in trials}, time.perf_counter() + budget
    while time.perf_counter() < deadline or len(times[trials[0]]) < 5:
        for trial in trials:
            times[trial].append(trial())
        trials = trials[::-1]
    return [statistics.median(series) * 1e3 for series in times.values()]


def row(*cells):
    texts = (f"{c:.{2 if c < 10 else 1}f}" if isinstance(c, float) else c for c in cells)
    print("|", " | ".join(texts), "|", flush=True)


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def compared(theirs, ours):
    return theirs, ours, f"{theirs / ours:.2f}×"


def time_layer(workload, memory_format):
    """Inference and then forward plus backward for each library, and a bare copy of the input."""
    batch, channels, *size = workload["shape"]
    options = workload["window"], workload["stride"], workload["padding"]
    placed = {"dtype": getattr(torch, workload["dtype"])}
    conv = nn.Conv2d(4, channels, 1).requires_grad_(False).to(**placed, memory_format=memory_format)
    source = torch.randn(batch, 4, *size).to(**placed, memory_format=memory_format)
    x = conv(source)
    assert x.is_contiguous(memory_format=memory_format)
    expected, pooled = (library.max_pool2d(x, *options) for library in LIBRARIES)
    assert torch.equal(pooled, expected)
    grad = torch.randn_like(expected)

    def inference(library):
        x = conv(source)
        return seconds(lambda: library.max_pool2d(x, *options))

    def training(library):
        x = conv(source).requires_grad_()
        return seconds(lambda: torch.autograd.grad(library.max_pool2d(x, *options), x, grad))

    def bare_copy():
        return seconds(partial(x.copy_, conv(source)))

    races = ([partial(trial, library) for library in LIBRARIES] for trial in (inference, training))
    return *(race(trials, 1.2) for trials in races), *race([bare_copy], 0.1)


def layers(workloads):
    header("Layer", "Layout", "Copy", "Inference: PyTorch", "maxpool", "Gain",
           "Forward + backward: PyTorch", "maxpool", "Gain")  # fmt: skip
    for layout, memory_format in FORMATS.items():
        gains, trained = [], []
        for workload in workloads:
            if len(workload["shape"]) == 4 and workload["axes"] is None:
                inference, training, copied = time_layer(workload, memory_format)
                name = workload["name"].removesuffix(" NCHW")
                row(name, layout, copied, *compared(*inference), *compared(*training))
                gains.append(inference[0] / inference[1])
                trained.append(training[0] / training[1])
        means = [f"**{statistics.geometric_mean(each):.2f}×**" for each in (gains, trained)]
        row("**geometric mean**", layout, "", "", "", means[0], "", "", means[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--workloads", type=Path, default=Path(__file__).with_name("workloads.json")
    )
    arguments = parser.parse_args()
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads; medians in ms")
    torch.manual_seed(0)
    steady_the_heap()
    layers(json.loads(arguments.workloads.read_text(encoding="utf-8")))


if __name__ == "__main__":
    main()
