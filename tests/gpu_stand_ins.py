"""A GPU made of the host: gpu/driver.c, kernels compiled for it, and a CuPy made of NumPy."""

import ctypes
import itertools
import math
import re
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

import guards
import llvmlite.binding as llvm
import numpy as np
import pytest

from maxpool.engine.gpu import ptx
from maxpool.engine.gpu.kernels.thread import define
from maxpool.engine.llvm import compiler, targets

_HOST_CALLS = {
    "llvm.nvvm.read.ptx.sreg.ctaid.x": "host_ctaid",
    "llvm.nvvm.read.ptx.sreg.tid.x": "host_tid",
    "llvm.nvvm.shfl.sync.bfly.i32": "host_shuffle",
}
_ACCESS = re.compile(r"^.*(?:load|store) .*(ptr addrspace\(1\) %\w+), align (\d+).*$", re.M)
# Few C libraries can round to bfloat16.
_TO_BFLOAT = """
define bfloat @__truncsfbf2(float %x) {
  %bits = bitcast float %x to i32
  %top = lshr i32 %bits, 16
  %odd = and i32 %top, 1
  %half = add i32 %odd, 32767
  %sum = add i32 %bits, %half
  %rounded = lshr i32 %sum, 16
  %nan = fcmp uno float %x, %x
  %chosen = select i1 %nan, i32 32767, i32 %rounded
  %short = trunc i32 %chosen to i16
  %result = bitcast i16 %short to bfloat
  ret bfloat %result
}"""


def build_driver(folder):
    path = folder / "driver.so"
    source = Path(__file__).parent / "gpu" / "driver.c"
    subprocess.run(["gcc", "-O1", "-shared", "-fPIC", "-o", path, source], check=True)
    library = ctypes.CDLL(str(path))
    for name in (*_HOST_CALLS.values(), "host_access"):
        llvm.add_symbol(name, ctypes.cast(library[name], ctypes.c_void_p).value)
    return library


class Driver:
    """The variables of driver.c, as attributes."""

    def __init__(self, library):
        vars(self)["library"] = library

    def __getattr__(self, name):
        if name == "last_parameters":
            return (ctypes.c_uint64 * 512).in_dll(self.library, name)
        kind = ctypes.c_uint64 if name == "last_stream" else ctypes.c_int
        return kind.in_dll(self.library, name).value

    def __setattr__(self, name, value):
        kind = ctypes.c_char * 64 if name == "failing" else ctypes.c_int
        kind.in_dll(self.library, name).value = value


class Compiler:
    """Takes the place of `ptx.text_of`: the same IR, for the host, with each access checked."""

    def __init__(self):
        self._machine = targets.runnable(None).machine()
        self._engine = llvm.create_mcjit_compiler(
            llvm.parse_assembly(""), targets.runnable(None).machine()
        )
        self._serial, self._images = itertools.count(), {}
        self._add(_TO_BFLOAT)

    def _add(self, source):
        self._engine.add_object_file(
            llvm.ObjectFileRef.from_data(compiler.lower(source, self._machine))
        )
        self._engine.finalize_object()

    def __call__(self, spec, architecture):
        if spec not in self._images:
            name = f"twin_{next(self._serial)}"
            source = str(define(spec, "body")).replace("define void", "define internal void")
            for intrinsic, function in _HOST_CALLS.items():
                source = source.replace(intrinsic, function)
            source = _ACCESS.sub(r"call void @host_access(\1, i64 \2)\n\g<0>", source)
            count = len(set(re.findall(r"%a\d+", source)))
            lines = [
                f"%at{i} = getelementptr i64, ptr %all, i64 {i}\n%a{i} = load i64, ptr %at{i}"
                for i in range(count)
            ]
            lines.append(f"call void @body({', '.join(f'i64 %a{i}' for i in range(count))})")
            body = "\n".join(lines)
            self._add(
                f"{source}\ndeclare void @host_access(ptr addrspace(1), i64)\n"
                f"define void @{name}(ptr %all) {{\n{body}\nret void\n}}"
            )
            address, shuffles = self._engine.get_function_address(name), "host_shuffle" in source
            self._images[spec] = f"{ptx.name_of(spec)} {address:#x} {count} {shuffles:d}".encode()
        return self._images[spec]


_current = threading.local()


class Device:
    def __init__(self, number):
        self.id = number

    def __enter__(self):
        self._outer, _current.device = getattr(_current, "device", 0), self.id

    def __exit__(self, *_):
        _current.device = self._outer

    def __eq__(self, other):
        return self.id == other.id


class Array(np.ndarray):
    def __array_finalize__(self, other):
        self._device = getattr(other, "_device", getattr(_current, "device", 0))

    device = property(lambda self: Device(self._device))
    data = property(lambda self: SimpleNamespace(ptr=self.ctypes.data))

    __module__ = "cupy"


class CuPy:
    """What the adapter uses of it. Arrays begin, or end, at an unreadable page."""

    ndarray = Array

    def __init__(self):
        self.at_end, self.streams, self.capturing = True, [0, 0], False
        self.cuda = SimpleNamespace(
            Device=Device, runtime=SimpleNamespace(is_hip=False), get_current_stream=self._stream
        )

    def _stream(self):
        return SimpleNamespace(
            ptr=self.streams[getattr(_current, "device", 0)], is_capturing=lambda: self.capturing
        )

    def empty(self, shape, dtype):
        memory = guards.guarded_bytes(math.prod(shape) * np.dtype(dtype).itemsize, self.at_end)
        return np.ndarray(shape, dtype, memory).view(Array)

    def arange(self, count, dtype):
        return np.arange(count, dtype=dtype).view(Array)

    def place(self, x):
        """A copy with the same strides. Each call guards the other end."""
        self.at_end = not self.at_end
        return (guards.guarded_copy(x, self.at_end) if x.size else x).view(Array)

    def fetch(self, x):
        assert type(x) is Array
        return x.view(np.ndarray)


def _with_its_gaps(x):
    """All the cells from the first of `x` in memory to its last."""
    reaches = [(size - 1) * step for size, step in zip(x.shape, x.strides, strict=True)]
    memory = np.zeros(sum(map(abs, reaches)) + x.itemsize, np.uint8)
    first = -sum(reach for reach in reaches if reach < 0)
    np.ndarray(x.shape, x.dtype, memory, first, x.strides)[...] = x
    return memory.view(x.dtype)


class RealCuPy:
    """`place` and `fetch` on a real device."""

    def __init__(self, cupy):
        self._cupy = cupy

    def place(self, x):
        if x.dtype.name == "bfloat16":  # which CuPy may lack
            return Tensors("cuda").place(x)
        if not x.size:
            return self._cupy.empty(x.shape, x.dtype)
        cells = self._cupy.asarray(_with_its_gaps(x))
        # CuPy's own slices set the signs, since its constructor checks bounds by them.
        view = self._cupy.ndarray(x.shape, x.dtype, cells.data, tuple(map(abs, x.strides)))
        return view[tuple(slice(None, None, -1 if step < 0 else 1) for step in x.strides)]

    def fetch(self, x):
        return x.get() if isinstance(x, self._cupy.ndarray) else Tensors("cuda").fetch(x)


class Tensors:
    """The same for PyTorch, which has no negative strides."""

    def __init__(self, device):
        self._torch, self._device = pytest.importorskip("torch"), device

    def place(self, x):
        dtype = getattr(self._torch, x.dtype.name)
        if not x.size:
            return self._torch.empty(x.shape, dtype=dtype, device=self._device)
        x = x if min(x.strides) >= 0 else x.copy("K")
        memory = self._torch.from_numpy(_with_its_gaps(x).view(np.uint8)).to(self._device)
        return memory.view(dtype).as_strided(x.shape, [step // x.itemsize for step in x.strides])

    def fetch(self, x):
        assert x.device.type == self._device
        name = str(x.dtype).removeprefix("torch.")
        return x.view(getattr(self._torch, f"int{8 * x.itemsize}")).cpu().numpy().view(name)
