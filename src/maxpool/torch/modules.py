# mypy: allow-untyped-defs
"""The modules of `torch.nn`, and `convert`.

They add no state to PyTorch's classes, so an object can change from the one to the other.
The `forward` methods name no result type, which TorchScript has to work out for itself.
"""

from __future__ import annotations

from typing import Any, TypeVar

from torch import Tensor, nn

from . import functional

_Model = TypeVar("_Model", bound=nn.Module)


class _Windowed(nn.Module):
    _function: Any

    def forward(self, input: Tensor):
        return self._function(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.return_indices,
        )


class _Adaptive(nn.Module):
    _function: Any

    def forward(self, input: Tensor):
        return self._function(input, self.output_size, self.return_indices)


class MaxPool1d(_Windowed, nn.MaxPool1d):
    """As `torch.nn.MaxPool1d`."""

    _function = staticmethod(functional.max_pool1d)


class MaxPool2d(_Windowed, nn.MaxPool2d):
    """As `torch.nn.MaxPool2d`."""

    _function = staticmethod(functional.max_pool2d)


class MaxPool3d(_Windowed, nn.MaxPool3d):
    """As `torch.nn.MaxPool3d`."""

    _function = staticmethod(functional.max_pool3d)


class AdaptiveMaxPool1d(_Adaptive, nn.AdaptiveMaxPool1d):
    """As `torch.nn.AdaptiveMaxPool1d`."""

    _function = staticmethod(functional.adaptive_max_pool1d)


class AdaptiveMaxPool2d(_Adaptive, nn.AdaptiveMaxPool2d):
    """As `torch.nn.AdaptiveMaxPool2d`."""

    _function = staticmethod(functional.adaptive_max_pool2d)


class AdaptiveMaxPool3d(_Adaptive, nn.AdaptiveMaxPool3d):
    """As `torch.nn.AdaptiveMaxPool3d`."""

    _function = staticmethod(functional.adaptive_max_pool3d)


_REPLACEMENTS: dict[type[nn.Module], type[nn.Module]] = {
    nn.MaxPool1d: MaxPool1d,
    nn.MaxPool2d: MaxPool2d,
    nn.MaxPool3d: MaxPool3d,
    nn.AdaptiveMaxPool1d: AdaptiveMaxPool1d,
    nn.AdaptiveMaxPool2d: AdaptiveMaxPool2d,
    nn.AdaptiveMaxPool3d: AdaptiveMaxPool3d,
}


def convert(model: _Model) -> _Model:
    """Swap the model's max-pooling modules for this package's, in place, and return it.

    Each stays the same object, with its hooks, its mode and every reference to it. Subclasses,
    which may compute something else, are left alone.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    for module in model.modules():
        if type(module) in _REPLACEMENTS:
            module.__class__ = _REPLACEMENTS[type(module)]
    return model
