"""Seeded tensors and options for the PyTorch tests, and the oracle's answer for them."""

import random
from typing import NamedTuple

import numpy as np
import oracle
import pytest
import torch

FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.int8, torch.int16, torch.int32, torch.int64]
INTEGERS += [torch.uint8, torch.uint16, torch.uint32, torch.uint64]

needs_enable = pytest.mark.skipif(torch.__version__ < "2.9", reason="enable() needs PyTorch 2.9")


class Case(NamedTuple):
    rank: int
    shape: tuple
    layout: str
    options: dict

    @property
    def adaptive(self):
        return "output_size" in self.options

    def call(self, library, x, **more):
        name = f"{'adaptive_' * self.adaptive}max_pool{self.rank}d"
        return getattr(library, name)(x, **self.options, **more)

    def oracle(self, x):
        """Values and indices, as CPU tensors."""
        x = x.detach().cpu()
        array = (x.float() if x.dtype == torch.bfloat16 else x).numpy()
        size, *rest = self.options.values()
        if self.adaptive:
            values, indices = oracle.adaptive_argmax_pool(array, size)
        else:
            keywords = dict(zip(list(self.options)[1:], rest, strict=True))
            values, indices = oracle.argmax_pool(array, size, **keywords)
        return torch.from_numpy(values.copy()).to(x.dtype), torch.from_numpy(indices.copy())


def random_case(seed):
    """Options that PyTorch accepts, with a real cell in every window."""
    rng = random.Random(seed)
    rank = seed % 3 + 1
    batch = rng.choice([(), (1,), (2,), (2,)])
    layout = rng.choice(["contiguous", "channels last", "cropped", "cropped last", "reversed"])
    largest = (40, 12, 4)[rank - 1]
    if rng.random() < 0.25:
        sizes = [rng.randint(1, largest + 2) for _ in range(rank)]
        options = {"output_size": [rng.randint(1, 6) for _ in range(rank)]}
    else:
        window = [rng.randint(1, 6 - rank) for _ in range(rank)]
        dilation = [rng.choice([1, 1, 2]) for _ in window]
        sizes = [d * k + rng.randrange(largest) for k, d in zip(window, dilation, strict=True)]
        options = {
            "kernel_size": window,
            "stride": [rng.randint(1, 3) for _ in window],
            "padding": [rng.randint(0, k // 2) for k in window],
            "dilation": dilation,
            "ceil_mode": rng.random() < 0.5,
        }
    if rank == 3 and not batch and "last" in layout:
        layout = "channels last"
    return Case(rank, (*batch, rng.choice([1, 3, 3, 9]), *sizes), layout, options)


def arranged(x, rank, layout):
    """The same numbers in another memory layout."""
    order = list(range(x.dim()))
    if "last" in layout:
        order.append(order.pop(-rank - 1))
    elif layout == "reversed":
        order.reverse()
    shape = [*x.shape[:-1], x.shape[-1] + 2 * ("cropped" in layout)]
    store = torch.empty_permuted(shape, order, dtype=x.dtype, device=x.device)
    return store[..., : x.shape[-1]].copy_(x)


def tied(case, dtype, seed, device="cpu", nan=False):
    """Few distinct values, the type's extremes among them, so that most windows hold a tie."""
    if dtype.is_floating_point:
        choices = [-np.inf, -np.inf, -1.5, -0.0, 0.0, 2.0, 2.0, np.inf, *[np.nan] * nan]
    else:
        low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        choices = [low, low, low + 1, 0, 1, high - 1, high]
    cells = random.Random(seed).choices(choices, k=int(np.prod(case.shape)))
    x = torch.tensor(cells, dtype=dtype).reshape(case.shape)
    return arranged(x.to(device), case.rank, case.layout)


def small_integers(like, seed):
    """A gradient whose sums are exact in every type and order."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(-2, 3, like.shape, generator=generator).to(like.device, like.dtype)


def layout_of(x):
    """The strides that matter: an axis of one cell can have any."""
    return [step for step, size in zip(x.stride(), x.shape, strict=True) if size > 1]


def assert_equal(ours, expected):
    torch.testing.assert_close(ours.cpu(), expected.cpu(), rtol=0, atol=0, equal_nan=True)
