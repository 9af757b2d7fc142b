"""The modules and `convert`, inside whole models."""

import copy
import inspect
import io
import pickle

import pytest
import torch
from tensors import assert_equal
from torch import nn

import maxpool.torch

LAYERS = [f"{kind}MaxPool{rank}d" for kind in ("", "Adaptive") for rank in (1, 2, 3)]


@pytest.fixture
def original():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 4, 3),
        nn.Sequential(nn.MaxPool2d(3, 2, 1, ceil_mode=True), nn.ReLU(inplace=True)),
        nn.AdaptiveMaxPool2d((3, None)),
    )


@pytest.fixture
def converted(original):
    return maxpool.torch.convert(copy.deepcopy(original))


@pytest.fixture
def images():
    return torch.randn(2, 3, 14, 13, generator=torch.Generator().manual_seed(1))


def operators_run(model, x):
    with torch.profiler.profile() as profile:
        model(x)
    return {event.name for event in profile.events()}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("return_indices", [False, True])
def test_each_layer_is_pytorchs_on_our_operators(name, return_indices, device):
    ours, theirs = getattr(maxpool.torch, name), getattr(nn, name)
    assert inspect.signature(ours) == inspect.signature(theirs)
    x = torch.randn(2, 3, *[7] * int(name[-2]), device=device)
    layer, expected = (
        ours(3, return_indices=return_indices),
        theirs(3, return_indices=return_indices),
    )
    assert repr(layer) == repr(expected)
    torch.testing.assert_close(layer(x), expected(x), rtol=0, atol=0)
    assert f"maxpool::pool{'_with_indices' * return_indices}" in operators_run(layer, x)
    assert type(maxpool.torch.convert(expected)) is theirs
    assert f"maxpool::pool{'_with_indices' * return_indices}" in operators_run(expected, x)


def test_convert_keeps_objects_and_hooks_and_spares_subclasses():
    class Padded(nn.MaxPool2d):
        pass

    shared, calls = nn.MaxPool2d(2), []
    shared.register_forward_hook(lambda *_: calls.append(1))
    model = nn.Sequential(shared, Padded(1), shared).eval()
    assert maxpool.torch.convert(maxpool.torch.convert(model)) is model
    assert [type(m) for m in model] == [nn.MaxPool2d, Padded, nn.MaxPool2d]
    assert "maxpool::pool" not in operators_run(model[1], torch.ones(1, 4, 4))
    assert model[0] is model[2] is shared
    assert not shared.training
    assert model(torch.ones(1, 4, 4)).shape == (1, 1, 1)
    assert len(calls) == 2


def test_convert_refuses_what_is_not_a_module():
    with pytest.raises(TypeError, match=r"must be a torch\.nn\.Module, not dict"):
        maxpool.torch.convert({})


def test_training_gives_the_same_weights(original, converted, images):
    for model in (original, converted):
        optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            optimiser.zero_grad()
            model(images).square().mean().backward()
            optimiser.step()
    torch.testing.assert_close(converted.state_dict(), original.state_dict(), rtol=0, atol=0)


def test_copies_pickles_and_state_dicts(original, converted, images):
    converted.load_state_dict(original.state_dict())
    original.load_state_dict(converted.state_dict())
    for twin in (copy.deepcopy(converted), pickle.loads(pickle.dumps(converted))):
        assert "maxpool::pool" in operators_run(twin[2], images)
        assert_equal(twin(images), original(images))
        twin[2].output_size = 1  # each copy reads its own settings
        assert twin(images).shape[2:] == (1, 1) != converted(images).shape[2:]


@pytest.mark.filterwarnings("ignore:Setting forward, backward hooks", "ignore:Input Tensor 0")
def test_deeplift_gives_the_same_attributions(original, images):
    attr = pytest.importorskip("captum.attr")
    model = nn.Sequential(original[0], nn.MaxPool2d(3, 2), nn.Flatten(), nn.Linear(100, 2))
    before, after = (
        attr.DeepLift(each).attribute(images, images.flip(0), target=1)
        for each in (model, maxpool.torch.convert(copy.deepcopy(model)))
    )
    torch.testing.assert_close(after, before)


@pytest.mark.parametrize("context", [torch.inference_mode, lambda: torch.autocast("cpu")])
def test_inference_mode_and_autocast(context, original, converted, images):
    with context():
        assert_equal(converted(images), original(images))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_compile_without_graph_breaks(dynamic, memory_format, images, device):
    def network(library):
        def run(x):
            values, indices = library.max_pool2d(x, 3, 2, 1, return_indices=True)
            return library.adaptive_max_pool2d(library.max_pool2d(values, 2), (2, None)), indices

        return run

    torch.compiler.reset()
    compiled = torch.compile(network(maxpool.torch), fullgraph=True, dynamic=dynamic)
    x = images.to(device, memory_format=memory_format).requires_grad_()
    got, expected = compiled(x), network(nn.functional)(x)
    torch.testing.assert_close(got, expected, rtol=0, atol=0)
    assert_equal(*(torch.autograd.grad(y.sum(), x)[0] for y, _ in (got, expected)))
    assert {"maxpool::pool_with_indices", "maxpool::pool_with_offsets"} <= operators_run(
        compiled, x
    )


def test_one_compiled_graph_serves_many_sizes(original, converted):
    torch.compiler.reset()
    compiled = torch.compile(converted[1], fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for shape in [(2, 4, 13, 15), (5, 4, 21, 9)]:
            x = torch.randn(shape)
            assert_equal(compiled(x), original[1](x))


def test_compile_takes_a_window_from_the_inputs_shape(images):
    def pool_globally(x):
        return maxpool.torch.max_pool2d(x, x.shape[2:])

    compiled = torch.compile(pool_globally, fullgraph=True, dynamic=True, backend="aot_eager")
    for x in (images, images[..., :9]):
        assert_equal(compiled(x), x.amax((2, 3), keepdim=True))


def test_export_keeps_the_operators(original, converted, images):
    program = torch.export.export(converted, (images,))
    assert "maxpool.pool" in program.graph_module.code
    assert_equal(program.module()(images), original(images))


def test_an_exported_program_takes_other_sizes_after_saving(original, converted, images):
    free = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    file = io.BytesIO()
    torch.export.save(torch.export.export(converted[1], (images,), dynamic_shapes=(free,)), file)
    file.seek(0)
    x = torch.randn(5, 3, 22, 9)  # with `ceil_mode`, PyTorch 2.9 fixes whether a size is even
    assert_equal(torch.export.load(file).module()(x), original[1](x))


def test_fx_tracing(original, converted, images):
    assert_equal(torch.fx.symbolic_trace(converted)(images), original(images))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("how", ["script", "trace"])
def test_torchscript_files_hold_pytorchs_operators(how, original, converted, images):
    original[2].output_size = converted[2].output_size = (3, 2)  # TorchScript takes no None
    program = torch.jit.script(converted) if how == "script" else torch.jit.trace(converted, images)
    assert "maxpool::" not in str(program.inlined_graph)
    file = io.BytesIO()
    torch.jit.save(program, file)
    file.seek(0)
    assert_equal(torch.jit.load(file)(images), original(images))
    assert "maxpool::pool" in operators_run(converted[1], images)
