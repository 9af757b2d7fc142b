"""`enable` and `disable` put maxpool's kernels in place of PyTorch's, inside its dispatcher.

The kernels run below autograd, `torch.func` and tracing, which all still see PyTorch's operators.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from math import prod
from typing import Any

import torch
from torch import Tensor

from .. import forking, settings
from ..engine.caches import PREPARED
from ..engine.call import Positions
from ..engine.policy import Cost, Route, beats_pytorch, takes_cuda_tensors, takes_over_gradients
from . import compute, private
from .metadata import FLOATS, TensorMeta, keeps_channels_last, metadata_of
from .options import WindowOptions

Kernel = Callable[..., Any]  # A kernel takes the dispatch keys, and then the operator's arguments.

# PyTorch also pools these integer types, but only in 2-D and 3-D on the CPU.
_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)

_depth = 0  # how many calls of `enable` have not been undone yet
_library: torch.library.Library | None = None  # the registered kernels


def enable() -> AbstractContextManager[Any]:
    """Make PyTorch's max pooling operators use maxpool's kernels, in every thread.

    This lasts until `disable` is called or, in `with enable():`, until the block ends. Calls nest,
    so each `enable` must be undone separately.
    """
    global _depth, _library
    with forking.exclusive():
        _library = _library or _register()
        _depth += 1
    block = ExitStack()
    block.callback(disable)
    return block


def disable() -> None:
    """Undo one `enable`, if there is one."""
    global _depth, _library
    with forking.exclusive():
        _depth = max(_depth - 1, 0)
        # Removing a kernel that another thread is calling crashes the process. So while other
        # threads exist, the kernels stay registered and pass every call on to PyTorch's.
        if _library and not _depth and _is_the_only_thread():
            private.unregister(_library)
            _library = None
            private.clear_dispatch_caches()


def _is_the_only_thread() -> bool:
    # Unlike `threading`, this also counts threads that were started from C.
    return len(sys._current_frames()) == 1


def _register() -> torch.library.Library | None:
    try:
        kernels = list(_kernels())
        for _, _, kernel in kernels:
            private.hide_from_compiler(kernel)
    except AttributeError as error:
        message = f"maxpool.torch.enable() changes nothing, because PyTorch {torch.__version__}"
        warnings.warn(f"{message} lacks what it needs: {error}", RuntimeWarning, stacklevel=3)
        return None
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name, key, kernel in kernels:
            library.impl(name, kernel, key, with_keyset=True)
    private.clear_dispatch_caches()
    return library


def _kernels() -> Iterator[tuple[str, str, Kernel]]:
    """Yield (operator name, dispatch key, kernel) for each override.

    The other 1-D operators need none, since PyTorch builds them from the 2-D ones.
    """
    devices = (
        ("CPU", "CUDA") if torch.backends.cuda.is_built() and takes_cuda_tensors() else ("CPU",)
    )
    for rank in (1, 2, 3):
        plain, values = f"max_pool{rank}d", {}
        indexed, adaptive = f"{plain}_with_indices", f"adaptive_{plain}"
        for device in devices:
            theirs = _original(plain, device) if rank == 1 else _values(_original(indexed, device))
            values[device], above = _forward(theirs, rank, device, ""), f"Autograd{device}"
            yield plain, above, _values_unless_training(values[device], _original(plain, above))
            for name in (indexed, adaptive) if rank > 1 else ():
                theirs, back = _original(name, device), f"{name}_backward"
                yield name, device, _forward(theirs, rank, device, "indices", name == adaptive)
                if takes_over_gradients():
                    yield back, device, _backward(_original(back, device), rank, device)
        # Under `torch.inference_mode` the dispatcher skips the autograd keys used above, so
        # register for the BackendSelect key too. The CPU or CUDA key would also catch those calls,
        # but `torch.export` would then stop decomposing the operator.
        yield plain, "BackendSelect", _by_device(plain, values)


def _original(name: str, key: str) -> Kernel:
    return torch.library.get_kernel(f"aten::{name}", key).call_boxed


def _values(indexed: Kernel) -> Kernel:
    return lambda *arguments: indexed(*arguments)[0]


def _values_unless_training(values: Kernel, theirs: Kernel) -> Kernel:
    """Return a kernel that computes only values if no gradient is needed, else calls `theirs`.

    PyTorch's own kernel always computes the indices too.
    """

    def kernel(keys: Any, x: Tensor, *options: Any) -> Any:
        if (x.requires_grad and torch.is_grad_enabled()) or not private.only_gradients_remain(keys):
            return theirs(keys, x, *options)
        return values(keys, x, *options)

    return kernel


def _by_device(name: str, kernels: dict[str, Kernel]) -> Kernel:
    """Return a kernel that sends dense tensors to `kernels[device]`, and the rest to PyTorch."""
    operator = getattr(torch.ops.aten, name).default
    by_keys = {private.key_set(device, "BackendSelect"): each for device, each in kernels.items()}

    def kernel(keys: Any, *arguments: Any) -> Any:
        if ours := by_keys.get(keys.raw_repr()):
            return ours(keys, *arguments)
        return operator.redispatch(keys.remove(torch.DispatchKey.BackendSelect), *arguments)

    return kernel


def _forward(
    theirs: Kernel, rank: int, device: str, positions: Positions, adaptive: bool = False
) -> Kernel:
    operator = _prepare_forward, rank, positions, adaptive
    # PyTorch has no vectorised code for contiguous 2-D and 3-D windows.
    may_be_slow = rank > 1 and not adaptive

    def kernel(keys: Any, x: Tensor, *options: Any) -> Any:
        cells = reads = x.numel()
        # `options` starts with the kernel size and the stride. Scale the count of cells read by
        # their ratio, since overlapping windows read a cell more than once.
        if not adaptive and len(options) > 1 and options[1]:
            reads = cells * prod(options[0]) // (prod(options[1]) or 1)
        if _depth and beats_pytorch(reads, device, may_be_slow and x.stride()[-1:] == (1,)):
            results = _route(operator, (metadata_of(x),), options, cells, reads)(x)
            if results is not NotImplemented:
                return results
        return theirs(keys, x, *options)

    return kernel


def _prepare_forward(
    rank: int, positions: Positions, adaptive: bool, x: TensorMeta, options: Any
) -> Kernel | None:
    windows = WindowOptions(tuple(options[0])) if adaptive else WindowOptions.read(rank, *options)
    if not (windows and _is_covered(x, rank, windows)):
        return None
    return compute.prepare_forward(x, positions, None, windows, compute.decline).run


def _backward(theirs: Kernel, rank: int, device: str) -> Kernel:
    def kernel(keys: Any, grad: Tensor, x: Tensor, *rest: Any) -> Any:
        cells = x.numel()
        if _depth and beats_pytorch(cells, device, at_its_slowest=True):
            tensors = metadata_of(grad), metadata_of(rest[-1]), metadata_of(x)
            route = _route((_prepare_backward, rank), tensors, rest[:-1], cells, cells)
            if (result := route(grad, rest[-1])) is not NotImplemented:
                return result
        return theirs(keys, grad, x, *rest)

    return kernel


def _prepare_backward(
    rank: int, grad: TensorMeta, indices: TensorMeta, x: TensorMeta, options: Any
) -> Kernel | None:
    adaptive = WindowOptions(tuple(grad.shape[-rank:]))
    windows = WindowOptions.read(rank, *options) if options else adaptive
    if not (windows and _is_covered(x, rank, windows) and x[2:] == grad[2:]):
        return None
    last = keeps_channels_last(x, rank, not options, True)
    return compute.prepare_backward(grad, indices, x.shape, last, windows, compute.decline).run


def _route(
    operator: tuple[Any, ...], tensors: tuple[Any, ...], options: Any, cells: int, reads: int
) -> Kernel:
    """Return a cached function that pools, or computes gradients, for these shapes and options.

    The function returns NotImplemented to make the caller fall back to PyTorch. It does so until
    the same call has recurred often enough to be worth preparing a kernel for. `operator` holds
    `_prepare_forward` or `_prepare_backward` and its first arguments. It is a tuple because it is
    part of the cache key, and a closure would be a new key after each `disable` and `enable`.
    """
    key = operator, tensors, repr(options), torch.get_num_threads(), settings.fingerprint()
    if route := PREPARED.get(key):
        return route

    def planned() -> Kernel | None:
        prepare, *arguments = operator
        try:
            return prepare(*arguments, *map(TensorMeta._make, tensors), options)
        except (RuntimeError, IndexError):
            # Leave an invalid call to PyTorch, which raises its own error.
            return None

    return PREPARED.keep(key, Route(Cost(key, cells, reads), planned, compute.decline))


def _is_covered(x: TensorMeta, rank: int, windows: WindowOptions) -> bool:
    """Return whether maxpool's kernels can replace PyTorch's for pooling `x` by `windows`.

    They can if PyTorch accepts those arguments, and both would give the same result.
    """
    takes_integers = x.device.type == "cpu" and rank > 1 and not windows.is_adaptive()
    return (
        (x.dtype in FLOATS or (takes_integers and x.dtype in _INTEGERS))
        and len(windows.size) == rank
        and 0 not in (*x.shape, *windows.size)
        and all(axis.always_occupied for axis in windows.plan(x.shape).windows)
    )
