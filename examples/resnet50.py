"""Convert a pretrained ResNet-50, and check that its logits do not change by one bit.

    pip install ".[torch]" transformers
    python examples/resnet50.py [MODEL]

MODEL is a folder or a Hugging Face name. The default, microsoft/resnet-50, is a 100 MB download.
"""

import sys

import torch
from transformers import AutoModelForImageClassification

import maxpool.torch

name = sys.argv[1] if len(sys.argv) > 1 else "microsoft/resnet-50"
model = AutoModelForImageClassification.from_pretrained(name).eval()
images = torch.randn(4, 3, 224, 224, generator=torch.Generator().manual_seed(0))

with torch.inference_mode():
    before = model(images).logits
    maxpool.torch.convert(model)
    after = model(images).logits

swapped = [path for path, m in model.named_modules() if "forward" in vars(m)]
print("converted:", ", ".join(swapped) or "nothing")
if not torch.equal(before, after):
    sys.exit(f"the logits differ by up to {(before - after).abs().max():g}")
print(f"all {after.numel()} logits are identical")
