"""The contenders of the `compare` suite, each set up the way that is fastest for it.

A contender takes a case, its array, whether positions are wanted, and a number of threads. It
returns the call to time, and a function that turns that call's result into (values, indices)
in maxpool's layout. It raises an error for a case that it cannot do.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np


def maxpool(case, x, positions, threads):
    import maxpool

    pool = maxpool.argmax_pool if positions else maxpool.max_pool
    window, stride, axes = tuple(case.window), tuple(case.stride), case.axes and tuple(case.axes)
    return (
        lambda: pool(x, window, stride, padding=case.padding, axes=axes, threads=threads),
        lambda result: tuple(result) if positions else (result, None),
    )


def _as_batch(case, x):
    """Return a view with batch and channel axes first, and a function that restores a result."""
    sizes = [case.shape[axis] for axis in case.pooled_axes]
    if case.channels_last:
        view = np.moveaxis(x.reshape(-1, *sizes, case.shape[-1]), -1, 1)
        return view, lambda y: np.moveaxis(np.asarray(y), 1, -1).reshape(case.out_shape)
    planes = case.shape[case.pooled_axes[0] - 1] if case.pooled_axes[0] else 1
    return x.reshape(-1, planes, *sizes), lambda y: np.asarray(y).reshape(case.out_shape)


def pytorch(case, x, positions, threads):
    import torch

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    view, back = _as_batch(case, x)
    tensor, pool = torch.from_numpy(view), getattr(torch.nn.functional, f"max_pool{view.ndim - 2}d")
    return (
        lambda: pool(tensor, case.window, case.stride, case.padding, return_indices=positions),
        lambda result: tuple(map(back, result)) if positions else (back(result), None),
    )


def _is_global(case):
    return not case.padding and case.window == [case.shape[axis] for axis in case.pooled_axes]


def onnxruntime(case, x, positions, threads):
    import onnxruntime
    from onnx import TensorProto, helper

    view, back = _as_batch(case, x)
    rank, kind = len(case.window), helper.np_dtype_to_tensor_dtype(x.dtype)
    outputs = [("y", kind), ("i", TensorProto.INT64)][: 1 + positions]
    names, nodes, fed = [name for name, _ in outputs], [], view
    if case.channels_last:  # With transposes in the graph, the runtime chooses its own layout.
        fed = np.moveaxis(view, 1, -1)
        nodes.append(
            helper.make_node("Transpose", ["x"], ["t"], perm=[0, rank + 1, *range(1, rank + 1)])
        )
    inner = [f"{name}_first" for name in names] if case.channels_last else names
    source = ["t" if case.channels_last else "x"]
    if _is_global(case) and not positions and x.dtype == np.float32:
        nodes.append(helper.make_node("GlobalMaxPool", source, inner))
    else:
        geometry = {
            "kernel_shape": case.window,
            "strides": case.stride,
            "pads": [case.padding] * 2 * rank,
        }
        nodes.append(helper.make_node("MaxPool", source, inner, **geometry))
    if case.channels_last:
        for name, first in zip(names, inner, strict=True):
            nodes.append(
                helper.make_node("Transpose", [first], [name], perm=[0, *range(2, rank + 2), 1])
            )
    graph = helper.make_graph(
        nodes,
        "pool",
        [helper.make_tensor_value_info("x", kind, fed.shape)],
        [helper.make_tensor_value_info(name, kind, None) for name, kind in outputs],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def arrange(result):
        parts = [
            part.reshape(case.out_shape) if case.channels_last else back(part) for part in result
        ]
        return parts[0], parts[1] % math.prod(view.shape[2:]) if positions else None

    return lambda: session.run(None, {"x": fed}), arrange


def openvino(case, x, positions, threads):
    import openvino
    import openvino.opset13 as ops

    view, _ = _as_batch(case, x)
    rank = len(case.window)
    fed = np.moveaxis(view, 1, -1) if case.channels_last else view
    node = source = ops.parameter(fed.shape, x.dtype)
    if case.channels_last:
        node = ops.transpose(node, [0, rank + 1, *range(1, rank + 1)])
    pads = [case.padding] * rank
    node = ops.max_pool(node, case.stride, [1] * rank, pads, pads, case.window, axis=2)
    outputs = node.outputs()[: 1 + positions]
    if case.channels_last:
        outputs = [ops.transpose(o, [0, *range(2, rank + 2), 1]).output(0) for o in outputs]
    config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(openvino.Model(outputs, [source]), "CPU", config)
    request = request.create_infer_request()

    def arrange(result):
        parts = [part.reshape(case.out_shape) for part in result.to_tuple()]
        return parts[0], parts[1] if positions else None

    return lambda: request.infer([fed], share_inputs=True, share_outputs=True), arrange


def _values_only(positions):
    if positions:
        raise NotImplementedError("returns no positions")


def _lowest(dtype):
    return -np.inf if dtype.kind == "f" else np.iinfo(dtype).min


def _per_axis(case, pooled, other):
    given = dict(zip(case.pooled_axes, pooled, strict=True))
    return [given.get(axis, other) for axis in range(len(case.shape))]


def jax(case, x, positions, threads):
    import jax

    _values_only(positions)
    jax.config.update("jax_enable_x64", True)
    pads = _per_axis(case, [(case.padding, case.padding)] * len(case.window), (0, 0))
    geometry = _per_axis(case, case.window, 1), _per_axis(case, case.stride, 1), pads
    start = np.array(_lowest(x.dtype), x.dtype)
    pool = jax.jit(lambda a: jax.lax.reduce_window(a, start, jax.lax.max, *geometry))
    resident = jax.device_put(x)
    return lambda: pool(resident).block_until_ready(), lambda y: (np.asarray(y), None)


def opencv(case, x, positions, threads):
    import cv2

    _values_only(positions)
    cv2.setNumThreads(threads)
    (height, width), (down, across), pad = case.window, case.stride, case.padding
    if x.dtype not in ("uint8", "uint16", "int16", "float32", "float64"):
        raise TypeError(f"cannot dilate {x.dtype}")
    images = x.reshape(-1, *x.shape[case.pooled_axes[0] :])
    rows, columns = (case.out_shape[axis] for axis in case.pooled_axes)
    if 2 * pad >= min(height, width):
        raise ValueError("cannot make an image larger")
    box = np.ones((height, width), np.uint8)

    def pool(image):
        dilated = cv2.dilate(image, box, anchor=(pad, pad))
        return dilated[: rows * down : down, : columns * across : across]

    return lambda: [pool(image) for image in images], lambda y: (
        np.reshape(y, case.out_shape),
        None,
    )


def numpy(case, x, positions, threads):
    """Take maxima of strided slices, axis by axis. For positions, take `argmax` of each window."""
    axes, pad = case.pooled_axes, case.padding
    pads = _per_axis(case, [(pad, pad)] * len(axes), (0, 0))

    def padded():
        return np.pad(x, pads, constant_values=_lowest(x.dtype)) if pad else x

    def values():
        if _is_global(case):
            return x.max(tuple(axes), keepdims=True)
        y = padded()
        for axis, k, s in zip(axes, case.window, case.stride, strict=True):
            stop = (case.out_shape[axis] - 1) * s + 1
            taps = [y[(slice(None),) * axis + (slice(t, t + stop, s),)] for t in range(k)]
            y = np.maximum(taps[0], taps[-1])
            for tap in taps[1:-1]:
                np.maximum(y, tap, out=y)
        return y

    def with_positions():
        views = np.lib.stride_tricks.sliding_window_view(padded(), case.window, axes)
        views = views[tuple(slice(None, None, s) for s in _per_axis(case, case.stride, 1))]
        flat = views.reshape(*case.out_shape, -1)
        winner = flat.argmax(-1)
        tap, index = winner, 0
        starts = np.indices(case.out_shape, sparse=True)
        for i, (axis, s) in enumerate(zip(axes, case.stride, strict=True)):
            within, tap = np.divmod(tap, math.prod(case.window[i + 1 :]))
            index = index * case.shape[axis] + (starts[axis] * s - pad + within)
        return np.take_along_axis(flat, winner[..., None], -1)[..., 0], index

    if positions and math.prod(case.out_shape) * math.prod(case.window) > 5e8:
        raise MemoryError("the windows would take gigabytes")
    return (with_positions, tuple) if positions else (values, lambda y: (y, None))


def limit(case, x, positions, threads):
    """Time the memory alone: read the input once and fill a fresh output, on all threads."""
    sources = np.array_split(x.reshape(-1).view(np.uint8), threads)
    sizes = [math.prod(case.out_shape) * width for width in [x.itemsize, 8][: 1 + positions]]
    # For a small array, handing work to another thread costs more than it saves.
    helpers = ThreadPoolExecutor(threads) if x.nbytes + sum(sizes) > 3e6 else None

    def touch(part, outputs):
        sources[part].max()
        for output in outputs:
            output[len(output) * part // threads : len(output) * (part + 1) // threads].fill(1)

    def run():
        outputs = [np.empty(size, np.uint8) for size in sizes]
        others = [helpers.submit(touch, part, outputs) for part in range(1, threads) if helpers]
        for part in range(1 if helpers else threads):
            touch(part, outputs)
        for other in others:
            other.result()

    return run, None


PEERS = {
    "PyTorch": pytorch,
    "ONNX Runtime": onnxruntime,
    "OpenVINO": openvino,
    "JAX": jax,
    "OpenCV": opencv,
    "NumPy": numpy,
}
CONTENDERS = {"maxpool": maxpool, "limit": limit, **PEERS}
