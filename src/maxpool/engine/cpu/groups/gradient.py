"""The backward pass of a maximum by group: each gradient goes to the row that held the maximum."""

from __future__ import annotations

from functools import partial

import numpy as np

from ...llvm.vector import INT, Module, Type, maximum, minimum
from ..runtime import signature
from ..runtime.launch import Launch, Work, address


def scatter(
    grad: np.ndarray, positions: np.ndarray, result: np.ndarray, threads: int, openmp_library: str
) -> None:
    """Copy each value of `grad` into `result`, at the row that `positions` gives for it.

    All three arrays are contiguous. `grad` and `positions` have the shape (planes, groups,
    columns), and `result` has the shape (planes, rows, columns).
    """
    _, groups, columns = grad.shape
    sizes = np.array([groups, result.shape[1], columns], np.int64)
    define = partial(_define, cell=Type("i", 8 * grad.itemsize))
    traffic = result.nbytes + positions.nbytes
    work = Work((_define, grad.itemsize), define, sizes, grad.size, traffic)
    Launch(work, threads, openmp_library).run(*map(address, (grad, result, positions)))


def _define(module: Module, name: str, cell: Type) -> None:
    """Emit the kernel that copies each group's gradient to the row that held its maximum.

    Its parallel loop runs over the elements of the gradient array.
    """
    with module.function(name, signature.PARAMETERS) as k:
        pointers, first, stop = signature.arguments(k)
        groups, length, columns = signature.fields(pointers.sizes, 3)
        with k.do_range(first // columns, (stop - 1) // columns + 1) as row:
            start, plane = row * columns, row // groups * length
            with k.do_range(maximum(start, first), minimum(start + columns, stop)) as at:
                position = (pointers.positions + at * INT.bytes).load(INT)
                with k.when(position.compare("ult", length)):
                    target = (plane + position) * columns + at - start
                    value = (pointers.source + at * cell.bytes).load(cell)
                    (pointers.values + target * cell.bytes).store(value)
