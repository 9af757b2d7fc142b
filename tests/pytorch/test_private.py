"""Each of PyTorch's private interfaces still does what maxpool relies on."""

import ctypes
import re
import sys
from pathlib import Path

import pytest
import torch
from tensors import needs_enable
from torch.autograd import forward_ad
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from maxpool import settings
from maxpool.torch import private

X = torch.ones(1, 4, 4)


@pytest.fixture
def library():
    made = torch.library.Library("aten", "IMPL")
    yield made
    private.unregister(made)
    private.clear_dispatch_caches()


def test_no_other_file_uses_them():
    for path in Path(private.__file__).parent.glob("*.py"):
        uses = re.findall(r"\b(?:torch|forward_ad)[\w.]*\._[a-zA-Z]\w*", path.read_text("utf-8"))
        assert bool(uses) == (path.name == "private.py"), (path.name, uses)


@pytest.mark.skipif(sys.platform != "linux", reason="only there are PyTorch's threads borrowed")
def test_the_library_reaches_openmp():
    assert ctypes.CDLL(private.LIBRARY_PATH).GOMP_parallel


def test_the_quick_allocator():
    x = private.empty_on_cpu((2, 3), (1, 2), torch.uint16)
    assert (x.shape, x.stride(), x.dtype, x.is_cpu) == ((2, 3), (1, 2), torch.uint16, True)


def test_export_traces_with_fake_tensors():
    seen = []
    model = torch.nn.ReLU()
    model.register_forward_hook(lambda _, __, y: seen.append(type(y)))
    torch.export.export(model, (X,), strict=False)
    assert seen == [private.FakeTensor]


def test_transformed():
    seen = [private.transformed()]
    torch.vmap(lambda x: seen.append(private.transformed()) or x)(X)
    with forward_ad.dual_level():
        seen.append(private.transformed())
    assert seen == [False, True, True]


def test_may_skip_dispatcher():
    assert private.may_skip_dispatcher(X) and not private.may_skip_dispatcher(X._neg_view())
    with torch.inference_mode():
        assert private.may_skip_dispatcher(X + 1)
    for observer in FlopCounterMode(display=False), torch.device("cpu"), torch.profiler.profile():
        with observer:
            assert not private.may_skip_dispatcher(X)


def test_only_gradients_remain(library):
    seen = []

    def kernel(keys, x, *_):
        seen.append(private.only_gradients_remain(keys))
        return x.clone()

    library.impl("max_pool1d", kernel, "AutogradCPU", with_keyset=True)
    torch.max_pool1d(X, 1)
    for other in FlopCounterMode(display=False), forward_ad.dual_level():
        with other:
            torch.max_pool1d(X, 1)
    assert seen == [True, False, False]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")
def test_current_cuda_stream():
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        assert private.current_cuda_stream(stream.device_index) == stream.cuda_stream


def test_plain_apply():
    class Triple(torch.autograd.Function):
        forward = backward = staticmethod(lambda _, x: 3 * x)

    x = torch.tensor(2.0, requires_grad=True)
    y = private.plain_apply(Triple)(x)
    assert (y, *torch.autograd.grad(y, x)) == (6, 3)


def stand_in(*_):
    raise NotImplementedError


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_script_as():
    def pool(x):
        return stand_in(x, 2)

    private.script_as(stand_in, functional.max_pool2d)
    assert torch.jit.script(pool)(X).shape == (1, 2, 2)


@needs_enable
def test_hide_from_compiler(library):
    compiled = []

    def inner(x):
        compiled.append(torch.compiler.is_compiling())
        return x.clone()

    def kernel(x, *_):
        return inner(x)

    @torch.compiler.disable(recursive=False)
    def untraced(x):
        return torch.max_pool1d(x, 1)

    library.impl("max_pool1d", kernel, "AutogradCPU")
    torch.compile(lambda x: untraced(x) + 1, backend="eager")(X)
    torch.compiler.reset()
    private.hide_from_compiler(kernel)
    torch.compile(lambda x: untraced(x) + 1, backend="eager")(X)
    assert compiled == [True, False]


def test_unregister_and_clear_dispatch_cache(library):
    from torch._dispatch.python import enable_python_dispatcher

    library.impl("max_pool1d", lambda x, *_: x.clone(), "AutogradCPU")
    private.clear_dispatch_caches()
    with enable_python_dispatcher():
        assert torch.max_pool1d(X, 2).shape == X.shape
        private.unregister(library)
        private.clear_dispatch_caches()
        assert torch.max_pool1d(X, 2).shape == (1, 4, 2)


def test_treat_as_constant():
    def setting():
        return settings.backend() == "auto"

    private.treat_as_constant(setting)
    compiled = torch.compile(lambda x: x + setting(), fullgraph=True, backend="eager")
    assert compiled(torch.zeros(1)).item() == 1
