"""maxpool.torch's CUDA path, forward and backward, on the stand-in, against PyTorch's CPU code."""

import random
import warnings

import pytest

torch = pytest.importorskip("torch")

import guards  # noqa: E402
from tensors import FLOATS, Case, arranged, assert_equal, random_case, small_integers, tied  # noqa: E402
from torch.nn import functional as theirs  # noqa: E402

import maxpool.torch as ours  # noqa: E402
from maxpool.engine import policy  # noqa: E402
from maxpool.engine.gpu import spec  # noqa: E402
from maxpool.torch import functional, metadata  # noqa: E402

pytestmark = pytest.mark.usefixtures("tensors")


@pytest.fixture(autouse=True)
def guarded_results(tensors, monkeypatch):
    """Each result is as likely to begin at an unreadable page as to end at one."""
    coin = random.Random(0)

    def empty(meta):
        size = torch.Size(meta.shape).numel() * meta.dtype.itemsize
        memory = torch.from_numpy(guards.guarded_bytes(size, coin.randrange(2)))
        return memory.view(meta.dtype).as_strided(meta.shape, meta.strides)

    monkeypatch.setattr(metadata.TensorMeta, "empty", empty)


def check(case, dtype, seed, stand_in):
    x = tied(case, dtype, seed).requires_grad_()
    plain = x.clone(memory_format=torch.contiguous_format)
    values, indices = case.call(theirs, plain, return_indices=True)
    grad = small_integers(values, seed)
    (expected,) = torch.autograd.grad(values, x, grad)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        indexed = case.call(ours, x, return_indices=True)
        assert_equal(indexed[1], indices)
        for pooled in (case.call(ours, x), indexed[0]):
            assert_equal(pooled, values)
            before = stand_in.launches
            assert_equal(torch.autograd.grad(pooled, x, grad)[0], expected)
            assert (stand_in.launches - before, stand_in.last_stream) == (1, 77)


@pytest.mark.parametrize("first", range(4))
def test_any_layer(first, stand_in, pytestconfig):
    for seed in range(first, 48, 4):
        seed += 48 * pytestconfig.getoption("--seed")
        check(random_case(seed), FLOATS[first], seed, stand_in)


LAYERS = {
    "2×2": ((2, 8, 16, 32), 2, 2, 0),
    "stem": ((2, 8, 16, 16), 3, 2, 1),
    "heat map": ((1, 8, 12, 16), 3, 1, 1),
    "SPPF": ((1, 8, 20, 20), 5, 1, 2),
    "8×8": ((1, 2, 32, 64), 8, 8, 0),
    "6×6": ((1, 2, 18, 36), 6, 6, 0),
    "global": ((4, 8, 7, 7), 7, 7, 0),
    "two-byte offsets": ((1, 2, 24, 24), 17, 1, 8),
    "odd rows": ((4, 4, 81), 3, 3, 0),
    "volume": ((1, 8, 4, 8, 16), 2, 2, 0),
}


@pytest.mark.parametrize("order", ["contiguous", "channels last"])
@pytest.mark.parametrize("name", LAYERS)
def test_the_layers_of_networks(name, order, stand_in):
    shape, *options = LAYERS[name]
    options = dict(zip(["kernel_size", "stride", "padding"], options, strict=True))
    check(Case(len(shape) - 2, shape, order, options), FLOATS[len(name) % 4], 0, stand_in)


def test_64_bit_numbers(stand_in, monkeypatch):
    monkeypatch.setattr(spec, "_NARROW_LIMIT", 0)
    for seed in range(8):
        check(random_case(seed), torch.float32, seed, stand_in)


def test_by_default_cuda_tensors_are_left_to_pytorch(stand_in, monkeypatch):
    monkeypatch.delenv("MAXPOOL_BACKEND")
    x = torch.randn(2, 3, 9, 9, requires_grad=True)
    results = [library.max_pool2d(x, 3, 2, 1) for library in (ours, theirs)]
    assert_equal(*results)
    assert_equal(*(torch.autograd.grad(y.sum(), x)[0] for y in results))
    assert stand_in.launches == 0


@pytest.mark.parametrize("backend", ["auto", "native"])
def test_only_the_native_back_end_replaces_pytorchs_cuda_operators(backend, monkeypatch):
    monkeypatch.setenv("MAXPOOL_BACKEND", backend)
    with torch._subclasses.FakeTensorMode():
        x = torch.empty(1, 2, 8, 8, device="cuda")
    assert functional._is_covered(x, 2) == (backend == "native")
    assert policy.beats_pytorch(1 << 30, "CUDA", True) == (backend == "native")


@pytest.mark.parametrize("dilation", [1, 3])
@pytest.mark.parametrize("channels", [1, 4])
def test_the_fallback_indexes_empty_windows_and_those_of_minus_infinity(
    channels, dilation, monkeypatch
):
    monkeypatch.setenv("MAXPOOL_BACKEND", "numpy")
    options = {"kernel_size": [2] * 3, "stride": 1, "padding": 1, "dilation": [1, 1, dilation]}
    case = Case(3, (2, channels, 4, 3, 2), "channels last", options)
    x = arranged(torch.full(case.shape, -torch.inf), 3, case.layout)
    assert_equal(case.call(ours, x, return_indices=True)[1], case.oracle(x)[1])
