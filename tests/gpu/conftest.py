"""Tests of results take `gpu`: the stand-in, and any real one that PyTorch or CuPy sees."""

import platform
import sys
from contextlib import suppress
from importlib import import_module

import gpu_stand_ins
import pytest
from boards import able_to_build

from maxpool import adapters
from maxpool.adapters.cuda import libraries
from maxpool.engine import caches, policy
from maxpool.engine.gpu import driver, ptx


@pytest.fixture(scope="session")
def host_tools(tmp_path_factory):
    if sys.platform != "linux" or platform.libc_ver()[0] != "glibc":
        pytest.skip("the stand-in driver needs Linux and glibc")
    able_to_build("gcc", "-shared", "-fPIC")
    return gpu_stand_ins.build_driver(tmp_path_factory.mktemp("driver")), gpu_stand_ins.Compiler()


def forget():
    caches.PREPARED.clear()
    driver._devices.clear()
    for remembered in (driver._library, libraries._library, policy._warn_once):
        remembered.cache_clear()


@pytest.fixture
def stand_in(host_tools, monkeypatch):
    """The stand-in driver's variables. `cupy` is a stand-in too."""
    library, compiler = host_tools
    monkeypatch.setattr(driver, "LIBRARY", library._name)
    monkeypatch.setattr(ptx, "text_of", compiler)
    monkeypatch.setitem(sys.modules, "cupy", gpu_stand_ins.CuPy())
    monkeypatch.delenv("MAXPOOL_BACKEND", raising=False)
    state = gpu_stand_ins.Driver(library)
    state.device_count, state.major, state.minor, state.runs = 2, 9, 0, 1
    state.capturing, state.loads, state.launches, state.failing = 0, 0, 0, b""
    known = set(caches.CODE)
    forget()
    yield state
    forget()
    for key in set(caches.CODE) - known:
        if isinstance(key[1], driver.Device):
            del caches.CODE[key]


@pytest.fixture
def cupy(stand_in):
    return sys.modules["cupy"]


@pytest.fixture
def tensors(stand_in, monkeypatch):
    """CPU tensors pass for CUDA tensors on the stand-in's device 1, whose stream is 77."""
    torch = pytest.importorskip("torch")
    from maxpool.torch import compute, metadata, private

    monkeypatch.setenv("MAXPOOL_BACKEND", "native")
    monkeypatch.setattr(adapters, "is_cuda", torch.is_tensor)
    monkeypatch.setattr(libraries.Torch, "device_number", lambda *_: 1)
    monkeypatch.setattr(libraries.Torch, "stream", lambda _, device: 76 + device)
    monkeypatch.setattr(private, "current_cuda_stream", lambda device: 76 + device)
    cuda, empty = torch.device("cuda", 1), metadata.TensorMeta.empty
    monkeypatch.setattr(compute, "metadata_of", lambda x: (*metadata.metadata_of(x)[:3], cuda))
    monkeypatch.setattr(
        metadata.TensorMeta, "empty", lambda meta: empty(meta._replace(device="cpu"))
    )
    return gpu_stand_ins.Tensors("cpu")


def real_libraries():
    with suppress(ImportError):
        if import_module("torch").cuda.is_available():
            yield "PyTorch"
    with suppress(ImportError, RuntimeError):
        if import_module("cupy").cuda.runtime.getDeviceCount():
            yield "CuPy"


@pytest.fixture(params=["stand-in", *real_libraries()])
def gpu(request):
    if request.param == "PyTorch":
        return gpu_stand_ins.Tensors("cuda")
    if request.param == "CuPy":
        return gpu_stand_ins.RealCuPy(import_module("cupy"))
    return request.getfixturevalue("cupy")
