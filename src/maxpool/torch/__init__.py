"""PyTorch's max pooling, with the same signatures and results, on faster kernels.

>>> import torch, maxpool.torch
>>> with maxpool.torch.enable():
...     torch.nn.functional.max_pool2d(torch.tensor([[[1.0, 4.0], [3.0, 2.0]]]), 2)
tensor([[[4.]]])
"""

from ..extras import require

require("torch", "maxpool.torch")

from .functional import (  # noqa: E402
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)
from .groups import (  # noqa: E402
    argmax,
    global_max_pool,
    max,
    scatter_max,
    scatter_min,
    segment_max_csr,
)
from .modules import (  # noqa: E402
    AdaptiveMaxPool1d,
    AdaptiveMaxPool2d,
    AdaptiveMaxPool3d,
    MaxPool1d,
    MaxPool2d,
    MaxPool3d,
    convert,
)
from .overrides import disable, enable  # noqa: E402

__all__ = [
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "argmax",
    "convert",
    "disable",
    "enable",
    "global_max_pool",
    "max",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "scatter_max",
    "scatter_min",
    "segment_max_csr",
]
