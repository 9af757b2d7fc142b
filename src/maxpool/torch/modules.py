# mypy: allow-untyped-defs
"""Drop-in replacements for the max-pooling modules of `torch.nn`.

The function `convert` makes an existing model use the same kernels.

Pickled models refer to these classes by name, `_Converted` included, so none may be renamed. The
`forward` methods have no return annotation, because TorchScript must infer their result type.
"""

from __future__ import annotations

from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar

from torch import Tensor, nn

from . import functional

_Model = TypeVar("_Model", bound=nn.Module)


def _windowed(function: Callable[..., Any]) -> Any:
    def forward(self, input: Tensor):
        return function(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.return_indices,
        )

    return forward


def _adaptive(function: Callable[..., Any]) -> Any:
    def forward(self, input: Tensor):
        return function(input, self.output_size, self.return_indices)

    return forward


class MaxPool1d(nn.MaxPool1d):
    """A faster drop-in replacement for `torch.nn.MaxPool1d`."""

    forward = _windowed(functional.max_pool1d)


class MaxPool2d(nn.MaxPool2d):
    """A faster drop-in replacement for `torch.nn.MaxPool2d`."""

    forward = _windowed(functional.max_pool2d)


class MaxPool3d(nn.MaxPool3d):
    """A faster drop-in replacement for `torch.nn.MaxPool3d`."""

    forward = _windowed(functional.max_pool3d)


class AdaptiveMaxPool1d(nn.AdaptiveMaxPool1d):
    """A faster drop-in replacement for `torch.nn.AdaptiveMaxPool1d`."""

    forward = _adaptive(functional.adaptive_max_pool1d)


class AdaptiveMaxPool2d(nn.AdaptiveMaxPool2d):
    """A faster drop-in replacement for `torch.nn.AdaptiveMaxPool2d`."""

    forward = _adaptive(functional.adaptive_max_pool2d)


class AdaptiveMaxPool3d(nn.AdaptiveMaxPool3d):
    """A faster drop-in replacement for `torch.nn.AdaptiveMaxPool3d`."""

    forward = _adaptive(functional.adaptive_max_pool3d)


class _Converted:
    """A picklable proxy for a module, to which `convert` binds the module's new `forward` method.

    Pickle stores a bound method as its object and its name. A method bound to the module itself
    would therefore be restored as PyTorch's original `forward`.
    """

    def __init__(self, module: nn.Module) -> None:
        self.module = module

    @property
    def forward(self) -> Any:
        return MethodType(_REPLACEMENTS[type(self.module)].forward, self)

    def __getattr__(self, name: str) -> Any:
        # Unpickling looks up special methods such as `__setstate__` before `self.module` is set.
        # Forwarding those lookups, or that of `module` itself, would recurse without end.
        if name == "module" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.module, name)


_REPLACEMENTS: dict[type[nn.Module], Any] = {
    nn.MaxPool1d: MaxPool1d,
    nn.MaxPool2d: MaxPool2d,
    nn.MaxPool3d: MaxPool3d,
    nn.AdaptiveMaxPool1d: AdaptiveMaxPool1d,
    nn.AdaptiveMaxPool2d: AdaptiveMaxPool2d,
    nn.AdaptiveMaxPool3d: AdaptiveMaxPool3d,
}


def convert(model: _Model) -> _Model:
    """Make the model's max-pooling modules call this package's kernels, and return the model.

    Each module stays the same object of the same class, and only its `forward` is replaced.
    Subclasses, and modules with a `forward` of their own, may compute something else and are
    left alone.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    for module in model.modules():
        if type(module) in _REPLACEMENTS and "forward" not in vars(module):
            module.forward = _Converted(module).forward
    return model
