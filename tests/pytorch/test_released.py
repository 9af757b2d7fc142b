"""What releases 0.1 and 0.3 saved, with PyTorch 2.13, and the operators that their files name."""

from pathlib import Path

import pytest
import torch
from tensors import assert_equal
from torch import nn

import maxpool.torch

FOLDER = Path(__file__).with_name("released")


def assert_is_the_saved_model(model):
    x = torch.randn(1, 1, 11, 12, generator=torch.Generator().manual_seed(0), requires_grad=True)
    pooled = nn.MaxPool2d(3, 2, 1)(2 * nn.MaxPool2d(2, 1)(x))
    got, expected = model(x), nn.AdaptiveMaxPool2d(2)(pooled)
    assert_equal(got, expected)
    assert_equal(*(torch.autograd.grad(y.sum(), x)[0] for y in (got, expected)))


@pytest.mark.parametrize("name", ["converted.pt", "converted-0.3.0.pt"])
def test_a_converted_model(name):
    model = torch.load(FOLDER / name, weights_only=False)
    assert type(model[0]) is maxpool.torch.MaxPool2d
    assert_is_the_saved_model(model)


@pytest.mark.skipif(torch.__version__ < "2.13", reason="PyTorch does not read its later files")
def test_an_exported_program():
    program = torch.export.load(FOLDER / "exported.pt2")
    for name in ("pool", "pool_with_indices"):
        assert f"maxpool.{name}.default" in program.graph_module.code
    assert_is_the_saved_model(program.module())


@pytest.mark.parametrize(
    ("name", "tensors", "results"),
    [
        ("pool", "Tensor x", "Tensor"),
        ("pool_with_indices", "Tensor x", "(Tensor, Tensor)"),
        ("pool_backward", "Tensor grad, Tensor indices, SymInt[] shape", "Tensor"),
    ],
)
def test_the_schemas(name, tensors, results):
    assert str(getattr(torch.ops.maxpool, name).default._schema) == (
        f"maxpool::{name}({tensors}, bool channels_last, SymInt[] size, int[] stride, "
        f"int[] padding, int[] dilation, bool ceil_mode) -> {results}"
    )
