"""Compile the kernels to machine code for an H100, through their real launches, with no GPU."""

import re

import torch
import triton
from triton.backends.compiler import GPUTarget

from maxpool.torch import cuda
from maxpool.torch.layout import Form
from maxpool.torch.windows import Windows


class AbsentGpu:
    """As much of a driver as Triton needs to specialise and compile a launch."""

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


def compile_only(kernel, launch, *tensors):
    compiled = kernel.warmup(*tensors, *launch.arguments, **launch.constants, grid=(launch.tiles,))
    assert compiled.asm["cubin"]
    # Neighbouring threads take neighbouring columns, or loads and stores would not coalesce.
    assert set(re.findall(r"order = (\[\d, \d\])", compiled.asm["ttgir"])) == {"[1, 0]"}
    print(kernel.__name__, re.search(r"\.target (\w+)", compiled.asm["ptx"])[1])


if __name__ == "__main__":
    triton.runtime.driver.set_active(AbsentGpu())
    cuda._run = compile_only

    STEM = Windows([3, 3], [2, 2], [1, 1], [1, 1])
    for shape, windows, dtype, channels_last, indexed in [
        ((8, 64, 112, 112), STEM, torch.float32, False, True),
        ((8, 64, 112, 112), STEM, torch.bfloat16, True, True),
        ((4096, 64, 112, 112), STEM, torch.float16, False, True),  # needs 64-bit offsets
        ((3, 9, 10, 11), Windows([4, 3, 5]), torch.float64, False, True),
        ((2, 3, 50), Windows([4], [1], [2], [2]), torch.uint64, False, False),
        ((8, 64, 112, 112), STEM, torch.int8, True, False),
        ((1, 1), Windows([1]), torch.float32, False, False),  # Triton compiles each 1 in
    ]:
        plan = windows.plan(shape)
        layout = len(plan.axes), channels_last
        x = Form(shape, (), dtype, torch.device("meta")).dense(*layout)
        values = x.resized(plan.out_shape, *layout)
        indices = values.of_indices()
        cuda.forward(plan, x, values)(
            x.empty(), values.empty(), indices.empty() if indexed else None
        )
        if indexed:
            cuda.backward(plan, values, indices, x)(values.empty(), indices.empty(), x.empty())
