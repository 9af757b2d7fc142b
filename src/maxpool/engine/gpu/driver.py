"""Call NVIDIA's driver through ctypes. Nothing here allocates, copies or synchronizes."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char_p, c_int, c_uint, c_void_p
from functools import cache
from typing import Any

LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
OLDEST_GPU = (7, 5)

_INT, _HANDLE = POINTER(c_int), POINTER(c_void_p)
_PROTOTYPES: dict[str, list[Any]] = {
    "cuInit": [c_uint],
    "cuGetErrorName": [c_int, POINTER(c_char_p)],
    "cuDriverGetVersion": [_INT],
    "cuDeviceGetCount": [_INT],
    "cuDeviceGet": [_INT, c_int],
    "cuDeviceGetName": [c_char_p, c_int, c_int],
    "cuDeviceGetAttribute": [_INT, c_int, c_int],
    "cuDevicePrimaryCtxRetain": [_HANDLE, c_int],
    "cuCtxGetCurrent": [_HANDLE],
    "cuCtxPushCurrent_v2": [c_void_p],
    "cuCtxPopCurrent_v2": [_HANDLE],
    "cuThreadExchangeStreamCaptureMode": [_INT],
    "cuModuleLoadData": [_HANDLE, c_char_p],
    "cuModuleGetFunction": [_HANDLE, c_void_p, c_char_p],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p],
}
_CAPABILITY_ATTRIBUTES = 75, 76  # the driver's codes for major and minor compute capability
_CAPTURE_MODE_RELAXED = 2


class DriverError(OSError):
    """There is no driver or no suitable GPU, or a call to the driver failed."""


@cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(LIBRARY)
        for name, parameters in _PROTOTYPES.items():
            getattr(library, name).argtypes = parameters
    except (OSError, AttributeError) as error:
        raise DriverError(f"NVIDIA's driver is missing or too old ({error})") from None
    _check(library, "cuInit", library.cuInit(0))
    return library


def _check(library: ctypes.CDLL, name: str, status: int) -> None:
    if status:
        text = c_char_p()
        known = not library.cuGetErrorName(status, byref(text)) and text.value
        raise DriverError(f"{name} failed with {known.decode() if known else f'error {status}'}")


def _call(name: str, *arguments: Any) -> None:
    library = _library()
    if status := getattr(library, name)(*arguments):
        _check(library, name, status)


def _ask(kind: Any, name: str, *arguments: Any) -> Any:
    """Call a driver function, and return what it writes through its first argument."""
    answer = kind()
    _call(name, byref(answer), *arguments)
    return answer.value


def version() -> str:
    """Return the newest CUDA version that the driver supports."""
    number = _ask(c_int, "cuDriverGetVersion")
    return f"{number // 1000}.{number % 1000 // 10}"


def device_count() -> int:
    return _ask(c_int, "cuDeviceGetCount")


class Device:
    """One GPU, with the same device index and primary context as PyTorch and CuPy use."""

    def __init__(self, number: int) -> None:
        self._handle = _ask(c_int, "cuDeviceGet", number)
        name = ctypes.create_string_buffer(256)
        _call("cuDeviceGetName", name, len(name), self._handle)
        self.name = name.value.decode(errors="replace")
        self.capability = tuple(
            _ask(c_int, "cuDeviceGetAttribute", each, self._handle)
            for each in _CAPABILITY_ATTRIBUTES
        )
        self._context: int | None = None

    def check_supported(self) -> None:
        if self.capability < OLDEST_GPU:
            has, needs = ("{}.{}".format(*each) for each in (self.capability, OLDEST_GPU))
            raise DriverError(f"the {self.name} has compute capability {has}, below {needs}")

    @contextmanager
    def _current(self) -> Iterator[None]:
        """Make this device's context current. A thread may have none, or another device's."""
        if self._context is None:  # Never release the context, since loaded kernels live in it.
            self._context = _ask(c_void_p, "cuDevicePrimaryCtxRetain", self._handle)
        _call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            _ask(c_void_p, "cuCtxPopCurrent_v2")

    def load(self, ptx: bytes, name: str) -> int:
        """Have the driver compile a PTX kernel, and return the kernel's handle."""
        with _relaxed_capture_mode(), self._current():
            module = _ask(c_void_p, "cuModuleLoadData", ptx)
            return _ask(c_void_p, "cuModuleGetFunction", module, name.encode())

    def launch(self, kernel: int, blocks: int, threads: int, stream: int, parameters: int) -> None:
        """Queue a kernel on a CUDA stream.

        `parameters` is the address of an array of pointers to the kernel's arguments. The driver
        copies the arguments, so the caller may reuse the array at once.
        """
        arguments = kernel, blocks, 1, 1, threads, 1, 1, 0, stream, parameters, None
        if _ask(c_void_p, "cuCtxGetCurrent") == self._context:
            _call("cuLaunchKernel", *arguments)
        else:
            with self._current():
                _call("cuLaunchKernel", *arguments)


@contextmanager
def _relaxed_capture_mode() -> Iterator[None]:
    """Allow allocations while a CUDA graph is being captured.

    Loading a kernel may allocate, which would otherwise abort the capture.
    """
    mode = c_int(_CAPTURE_MODE_RELAXED)
    _call("cuThreadExchangeStreamCaptureMode", byref(mode))
    try:
        yield
    finally:
        _call("cuThreadExchangeStreamCaptureMode", byref(mode))


_devices: dict[int, Device] = {}


def device(number: int) -> Device:
    """Return the `Device` for the GPU with this index, and the same object on every call.

    Compiled kernels are cached by `Device` object, so a second object would compile them again.
    """
    return _devices.get(number) or _devices.setdefault(number, Device(number))
