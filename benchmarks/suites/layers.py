"""Time the functions of `maxpool.torch` beside PyTorch's own, layer by layer."""

import json
from functools import partial
from pathlib import Path

import torch
from torch import nn

import maxpool.torch

from .. import FOLDER
from ..options import add_only, is_chosen
from ..pytorch import FORMATS, median_milliseconds, steady_the_heap, with_gain
from ..tables import Table, mean_factor
from ..timing import timed

LIBRARIES = (nn.functional, maxpool.torch)


def time_layer(workload, memory_format):
    """Return both libraries' times for inference and for training, and that of a plain copy.

    A convolution makes the input anew before each call, as it would in a model.
    """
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
        return timed(lambda: library.max_pool2d(x, *options))[0]

    def training(library):
        x = conv(source).requires_grad_()
        return timed(lambda: torch.autograd.grad(library.max_pool2d(x, *options), x, grad))[0]

    def bare_copy():
        return timed(partial(x.copy_, conv(source)))[0]

    races = ([partial(trial, library) for library in LIBRARIES] for trial in (inference, training))
    pairs = [median_milliseconds(trials, 1.2) for trials in races]
    return *pairs, *median_milliseconds([bare_copy], 0.1)


def layers(workloads):
    table = Table(
        *("Layer", "Layout", "Copy", "Inference: PyTorch", "maxpool", "Gain"),
        *("Forward + backward: PyTorch", "maxpool", "Gain"),
    )
    for layout, memory_format in FORMATS.items():
        gains, trained = [], []
        for workload in workloads:
            if len(workload["shape"]) == 4 and workload["axes"] is None:
                inference, training, copied = time_layer(workload, memory_format)
                name = workload["name"].removesuffix(" NCHW")
                table.row(name, layout, copied, *with_gain(*inference), *with_gain(*training))
                gains.append(inference[0] / inference[1])
                trained.append(training[0] / training[1])
        means = [mean_factor(each) for each in (gains, trained)]
        table.row("**geometric mean**", layout, "", "", "", means[0], "", "", means[1])


def add_arguments(parser):
    parser.add_argument("--workloads", type=Path, default=FOLDER / "workloads.json")
    add_only(parser)


def run(options):
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads; medians in ms")
    torch.manual_seed(0)
    steady_the_heap()
    workloads = json.loads(options.workloads.read_text(encoding="utf-8"))
    layers([workload for workload in workloads if is_chosen(workload["name"], options)])
