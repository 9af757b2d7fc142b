"""Answers that come from elsewhere: other libraries' bug reports, ONNX's cases, a real scene."""

import json
import math
from importlib import import_module

import numpy as np
import pytest
from awkward import assert_same_values

import maxpool

ONNX_PADDINGS = {b"SAME_UPPER": "same", b"SAME_LOWER": "same_lower", b"VALID": "valid"}


def test_pitfalls_of_other_libraries(shared, backend):
    cases = json.loads(shared("cases/pitfalls.json").read_text())
    assert cases
    for case in cases:
        x, values = (
            np.array(case[key], object).astype(case["dtype"]) for key in ("input", "values")
        )
        found = maxpool.argmax_pool(x, **case["options"])
        assert found.indices.tolist() == case["indices"], case["pitfall"]
        assert_same_values(found.values, values)
        assert_same_values(maxpool.max_pool(x, **case["options"]), values)


def onnx_cases(operator):
    """The name, attributes, inputs and outputs of each case that ONNX publishes for `operator`."""
    onnx = pytest.importorskip("onnx")
    package = import_module("onnx.backend.test.case.node")
    import_module(f"{package.__name__}.{operator.lower()}")  # which registers its cases
    found = [
        (case.name, {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}, *data)
        for case in package._NodeTestCases
        if (node := case.model.graph.node[0]).op_type == operator
        for data in case.data_sets
    ]
    assert found
    return found


def test_onnx_max_pool(backend):
    for name, attributes, (x,), (values, *indices) in onnx_cases("MaxPool"):
        count = x.ndim - 2
        pads = attributes.get("pads", [0] * 2 * count)
        pairs = list(zip(pads[:count], pads[count:], strict=True))
        options = {
            "window": attributes["kernel_shape"],
            "stride": attributes.get("strides", 1),
            "dilation": attributes.get("dilations", 1),
            "padding": ONNX_PADDINGS.get(attributes.get("auto_pad"), pairs),
            "ceil_mode": bool(attributes.get("ceil_mode")),
        }
        found = maxpool.argmax_pool(x, **options)
        for pooled in (found.values, maxpool.max_pool(x, **options)):
            np.testing.assert_array_equal(pooled, values.astype(x.dtype), name, strict=True)
        if indices:
            order = "F" if attributes.get("storage_order") else "C"
            offsets = np.ravel_multi_index(found.coords, x.shape[2:], order=order)
            # ONNX counts on from one plane to the next.
            np.testing.assert_array_equal(offsets, indices[0] % math.prod(x.shape[2:]), name)


def test_onnx_global_max_pool(backend):
    for name, _, (x,), (values,) in onnx_cases("GlobalMaxPool"):
        sizes = x.shape[2:]
        for pooled in (maxpool.adaptive_max_pool(x, [1] * len(sizes)), maxpool.max_pool(x, sizes)):
            np.testing.assert_array_equal(pooled, values, name, strict=True)


def test_onnx_max_unpool():
    pytest.importorskip("onnx", "1.24")  # in older ones, a case counts indices in another shape
    for name, _, (values, indices, *_), (whole,) in onnx_cases("MaxUnpool"):
        unpooled = maxpool.max_unpool(values, indices, whole.shape, axes=range(2, whole.ndim))
        np.testing.assert_array_equal(unpooled, whole, name, strict=True)


def test_a_real_radar_scene_runs_on_compiled_kernels(shared, numpy_calls):
    rasterio = pytest.importorskip("rasterio")
    with rasterio.open(shared("rasters/sentinel1_rtc_gamma0_float32.tif")) as scene:
        band = scene.read(1)
    found = maxpool.argmax_pool(band, 8, ceil_mode=True, nodata=0)
    assert found.values.shape == (69, 69)
    top = np.argsort(-found.values, axis=None)[:2]
    values, rows, columns = (part.ravel()[top] for part in (found.values, *found.coords))
    np.testing.assert_array_equal(values, np.float32([29.847853, 24.193903]))
    assert (rows.tolist(), columns.tolist()) == ([131, 128], [302, 249])
    assert not numpy_calls
