"""Time PyTorch's own calls with and without `maxpool.torch.enable()`.

sizes     single pooling calls on small and large inputs
models    whole models, in inference and in training
"""

import copy
from contextlib import nullcontext
from functools import partial
from itertools import pairwise, product

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import maxpool.torch

from ..options import add_only, is_chosen
from ..pytorch import FORMATS, median_milliseconds, steady_the_heap, with_gain
from ..tables import Table, factor
from ..timing import median_seconds, take_turns, timed

SHAPES = {
    "cpu": [(1, 1, 4, 4), (1, 16, 32, 32), (1, 64, 64, 64), (1, 80, 128, 128)],
    "cuda": [(batch, 64, 64, 64) for batch in (1, 8, 32, 128)],
}
POOLS = {
    "2×2": lambda x: functional.max_pool2d(x, 2),
    "3×3/1": lambda x: functional.max_pool2d(x, 3, 1, 1),
    "3×3/2": lambda x: functional.max_pool2d(x, 3, 2, 1),
    "adaptive 1×1": lambda x: functional.adaptive_max_pool2d(x, 1),
    "adaptive 7×7": lambda x: functional.adaptive_max_pool2d(x, 7),
    "1-D window of 3": lambda x: functional.max_pool1d(x.flatten(2), 3),
}


def wait(device):
    if device == "cuda":
        torch.cuda.synchronize()


def trial(work, device, context=nullcontext):
    def calls():  # On a GPU each call overlaps the kernels before it, as in a model.
        for _ in range(10):
            work()
        wait(device)

    with context():
        return median_seconds(calls, 0.001, 0) / 10  # The warm-up compiles the kernel.


def off_and_on(work, device):
    """Return microseconds without and with `enable`, by the differences between adjacent turns."""
    trials = [
        partial(trial, work, device, context) for context in (nullcontext, maxpool.torch.enable)
    ]
    off, on = np.array(take_turns(trials, 3))
    return 1e6 * np.median(off), 1e6 * (np.median(off) + np.median(on - off))


def sizes(options):
    device = options.device
    table = Table(
        "Input",
        "Pass",
        "The call that loses most",
        "PyTorch, µs",
        "enabled, µs",
        "Gain",
        "Best gain",
    )
    for shape in SHAPES[device]:
        if not is_chosen(size := "×".join(map(str, shape)), options):
            continue
        times = {}
        for (name, pool), (layout, memory_format) in product(POOLS.items(), FORMATS.items()):
            x = torch.randn(shape, device=device).to(memory_format=memory_format)
            for step, given in ("inference", x), ("for a gradient", x.clone().requires_grad_()):
                taken = off_and_on(partial(pool, given), device)
                times.setdefault(step, []).append((f"{name}, {layout}", *taken))
        for step, calls in times.items():
            calls.sort(key=lambda call: call[1] - call[2])
            best = factor(max(off / on for _, off, on in calls), 1)
            for name, off, on in calls if options.every_row else calls[:1]:
                table.row(size, step, name, *with_gain(off, on), best)


def convolution(inputs, outputs, size=3, stride=1):
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.main = convolution(inputs, outputs, 3, stride) + convolution(outputs, outputs)[:2]
        self.skip = convolution(inputs, outputs, 1, stride)[:2] if stride > 1 else nn.Identity()

    def forward(self, x):
        return (self.main(x) + self.skip(x)).relu_()


def resnet18():
    blocks = (Residual(*pair) for pair in pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512]))
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    return nn.Sequential(convolution(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1), *blocks, *head)


class UNet(nn.Module):
    """One level of a U-Net. It holds `depth` more levels, each with twice the channels."""

    def __init__(self, inputs, width, depth):
        super().__init__()
        self.down, self.below = convolution(inputs, width) + convolution(width, width), None
        if depth:
            upsample = nn.ConvTranspose2d(2 * width, width, 2, 2)
            self.below = nn.Sequential(nn.MaxPool2d(2), UNet(width, 2 * width, depth - 1), upsample)
            self.up = convolution(2 * width, width) + convolution(width, width)

    def forward(self, x):
        x = self.down(x)
        return self.up(torch.cat([x, self.below(x)], 1)) if self.below else x


def small_cnn():
    first = nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(inplace=True), nn.MaxPool2d(2)
    second = nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(inplace=True), nn.MaxPool2d(2)
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(64 * 8 * 8, 10))


# Each model has its batch size on a CPU, and the side of its images. A GPU gets 32 times the batch.
MODELS = {
    "ResNet-18": (resnet18, 2, 224),
    "U-Net, 16 to 256 channels": (partial(UNet, 3, 16, 4), 1, 256),
    "CNN of two convolutions": (small_cnn, 64, 32),
}


def time_model(model, context, x, training):
    def step():
        output = model(x)
        if training:
            output.sum().backward()
        wait(x.device.type)

    model.train(training).zero_grad()
    with context(), torch.set_grad_enabled(training):
        return timed(step)[0]


def models(options):
    device = options.device
    columns = "Inference: PyTorch, ms", "enabled", "converted", "Training: PyTorch, ms"
    table = Table("Model", "Input", "Layout", *columns, "enabled", "converted")
    for (name, (build, batch, side)), layout in product(MODELS.items(), FORMATS):
        if not is_chosen(name, options):
            continue
        placed = {"device": device, "memory_format": FORMATS[layout]}
        model = build().to(**placed)
        x = torch.randn(batch * (32 if device == "cuda" else 1), 3, side, side).to(**placed)
        # Both models share their weights, whose addresses can matter more than the pooling does.
        shared = {id(weight): weight for weight in model.parameters()}
        converted = maxpool.torch.convert(copy.deepcopy(model, shared))
        runs = (model, nullcontext), (model, maxpool.torch.enable), (converted, nullcontext)
        cells = []
        for training in (False, True):
            trials = [partial(time_model, *run, x, training) for run in runs]
            theirs, *ours = median_milliseconds(trials, 3 if device == "cpu" else 0.3)
            cells += [theirs, *(factor(theirs / taken) for taken in ours)]
        table.row(name, "×".join(map(str, x.shape)), layout, *cells)


PARTS = {"sizes": sizes, "models": models}


def add_arguments(parser):
    parser.add_argument("part", nargs="?", choices=PARTS, help="run only this part")
    add_only(parser)
    parser.add_argument("--device", choices=SHAPES, default="cpu")
    parser.add_argument(
        "--every-row", action="store_true", help="list every call, not only the worst"
    )


def run(options):
    torch.manual_seed(0)
    steady_the_heap()
    for name in [options.part] if options.part else PARTS:
        PARTS[name](options)
