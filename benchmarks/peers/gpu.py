"""The contenders of the `gpu` suite. Each takes a workload, its tensor and a mode.

A contender returns a function that replays REPEATS calls and waits for them, and the values or
the gradient of one call. It raises an error for a job that it cannot do.
"""

import ctypes
import os
from functools import partial

import torch
from torch.nn import functional

import maxpool.torch

MODES = "values", "positions", "training"
REPEATS = 10


def captured(work):
    """Record REPEATS calls in a CUDA graph. Return its replay, and the result of one call."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            result = work()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        for _ in range(REPEATS):
            work()

    def replay(alive=work):  # The default keeps the tensors of `work` from being freed.
        graph.replay()
        torch.cuda.synchronize()

    return replay, result


def layer(library, workload, **more):
    pool = getattr(library, f"max_pool{len(workload['window'])}d")
    return lambda x: pool(x, workload["window"], workload["stride"], workload["padding"], **more)


def in_pytorch(library, workload, x, mode, compiled=False):
    pool = layer(library, workload, return_indices=mode == "positions")
    if compiled:
        torch.compiler.reset()
        pool = torch.compile(pool, dynamic=False)
    if mode != "training":
        return captured(lambda: pool(x)[0] if mode == "positions" else pool(x))
    grad = torch.ones_like(layer(library, workload)(x))

    def step():
        leaf = x.detach().requires_grad_()
        return torch.autograd.grad(pool(leaf), leaf, grad)[0]

    return captured(step)


def cudnn(workload, x, mode):
    if mode == "positions":
        raise NotImplementedError("it gives no positions")
    library = ctypes.CDLL(f"libcudnn.so.{torch.backends.cudnn.version() // 10_000}")

    def call(name, *arguments):
        if status := getattr(library, f"cudnn{name}")(*arguments):
            raise RuntimeError(f"cudnn{name} returned {status}")

    def created(kind):
        call(f"Create{kind}", ctypes.byref(handle := ctypes.c_void_p()))
        return handle

    def ints(numbers):
        return (ctypes.c_int * len(numbers))(*numbers)

    def described(tensor):
        tensor = tensor.unsqueeze(2) if tensor.dim() == 3 else tensor  # cuDNN has no 1-D pooling.
        dtype = {torch.float32: 0, torch.float16: 2, torch.bfloat16: 9}[tensor.dtype]
        form = created("TensorDescriptor")
        sizes = tensor.dim(), ints(tensor.shape), ints(tensor.stride())
        call("SetTensorNdDescriptor", form, dtype, *sizes)
        return form, ctypes.c_void_p(tensor.data_ptr())

    handle, pooling, rank = created(""), created("PoolingDescriptor"), len(workload["window"])
    window, stride = ([1] * (rank == 1) + workload[name] for name in ("window", "stride"))
    padding, maxima, nan_wins = [0] * (rank == 1) + [workload["padding"]] * rank, 0, 1
    geometry = len(window), ints(window), ints(padding), ints(stride)
    call("SetPoolingNdDescriptor", pooling, maxima, nan_wins, *geometry)
    values = torch.empty_like(layer(functional, workload)(x))
    tensors = x, values, torch.ones_like(values), torch.empty_like(x)
    source, pooled, grad, result = map(described, tensors)
    one, zero = (ctypes.pointer(ctypes.c_float(n)) for n in (1, 0))

    def work():
        call("SetStream", handle, ctypes.c_void_p(torch.cuda.current_stream().cuda_stream))
        call("PoolingForward", handle, pooling, one, *source, zero, *pooled)
        if mode == "training":
            call("PoolingBackward", handle, pooling, one, *pooled, *grad, *source, zero, *result)
        return tensors[3 if mode == "training" else 1]

    return captured(work)


def xla(workload, x, mode):
    """JAX cannot record a CUDA graph, so the repeats are compiled into one program."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    if mode == "positions":
        raise NotImplementedError("it gives no positions")
    order = [0, *range(2, x.dim()), 1] if workload["channels_last"] else list(range(x.dim()))
    padding = [(workload["padding"],) * 2] * len(workload["window"])
    geometry = [1, 1, *workload["window"]], [1, 1, *workload["stride"]], [(0, 0), (0, 0), *padding]
    geometry = [[each[axis] for axis in order] for each in geometry]

    def pool(cells):
        return jax.lax.reduce_window(cells, -float("inf"), jax.lax.max, *geometry)

    def step(cells, grad):
        values, backward = jax.vjp(pool, cells)
        return (*backward(grad), values) if mode == "training" else (values,)

    cells = jax.dlpack.from_dlpack(x.permute(order).contiguous())
    arguments = [(cells, jax.numpy.ones_like(pool(cells)))] * REPEATS
    program = jax.jit(lambda pairs: [step(*pair) for pair in pairs])

    def replay():
        return jax.block_until_ready(program(arguments))

    return replay, torch.from_dlpack(replay()[0][0]).movedim(tuple(range(x.dim())), order)


def in_cupy(workload, x, mode):
    import cupy
    from cupyx.scipy import ndimage

    cells, window, stream = (
        cupy.from_dlpack(x),
        workload["window"],
        cupy.cuda.Stream(non_blocking=True),
    )
    if mode == "values" and set(workload["stride"]) == {1}:
        work = partial(ndimage.maximum_filter, cells, (1, 1, *window), mode="nearest")
    elif mode == "values" and workload["stride"] == window and not workload["padding"]:
        sides = [n for size, k in zip(x.shape[2:], window, strict=True) for n in (size // k, k)]
        blocks = cells.reshape(*x.shape[:2], *sides)
        work = partial(blocks.max, tuple(range(3, blocks.ndim, 2)))
    else:
        raise NotImplementedError("it has filters and block maxima, without positions")
    torch.cuda.synchronize()
    with stream:
        result = work()
        work()  # A capture may not allocate, so it reuses the memory that this call frees.
        stream.begin_capture()
        try:
            for _ in range(REPEATS):
                work()
        finally:
            graph = stream.end_capture()
    stream.synchronize()

    def replay():
        graph.launch(stream)
        stream.synchronize()

    return replay, torch.from_dlpack(result)


ours = partial(in_pytorch, maxpool.torch)
PEERS = {
    "PyTorch": partial(in_pytorch, functional),
    "Inductor": partial(in_pytorch, functional, compiled=True),
    "cuDNN": cudnn,
    "JAX": xla,
    "CuPy": in_cupy,
}
