"""Compile a kernel's `Spec` to PTX, and load it onto the GPU through the driver."""

from __future__ import annotations

from functools import cache

import llvmlite.binding as llvm

from ... import forking
from .. import caches
from ..llvm import compiler
from ..llvm.targets import Target
from . import driver
from .kernels.thread import define
from .spec import Spec


def name_of(spec: Spec) -> str:
    """Return the kernel's name, which profilers show."""
    return "maxpool_" + spec.write.__module__.rpartition(".")[2]


def architecture_for(capability: tuple[int, ...]) -> str:
    """Choose the PTX architecture for a GPU's compute capability.

    PTX also runs on every later GPU, so two are enough: sm_80 added bfloat16 and a maximum that
    propagates NaN.
    """
    return "sm_80" if capability >= (8, 0) else "sm_75"


@cache
def _machine(architecture: str) -> llvm.TargetMachine:
    # Every driver since CUDA 11.0 reads this version of PTX.
    return Target("nvptx64-nvidia-cuda", architecture, "+ptx70", 0).machine(codemodel="default")


def text_of(spec: Spec, architecture: str) -> bytes:
    source = str(define(spec, name_of(spec))).replace("define void", "define ptx_kernel void")
    return compiler.lower(source, _machine(architecture), assembly=True)


def load(spec: Spec, device: driver.Device) -> int:
    """Compile and load a kernel once for each device, and return its handle.

    Kernels are never unloaded, since a stream or a CUDA graph may still refer to them.
    """
    if handle := caches.CODE.get((spec, device)):
        return handle
    with forking.exclusive():
        if (spec, device) not in caches.CODE:
            device.check_supported()
            if len(caches.CODE) >= caches.MOST_CODE:
                raise driver.DriverError(f"{caches.MOST_CODE} kernels are loaded already")
            text = text_of(spec, architecture_for(device.capability))
            caches.CODE[spec, device] = device.load(text, name_of(spec))
        return caches.CODE[spec, device]
