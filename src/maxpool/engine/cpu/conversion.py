"""The kernel that converts argmax positions: between flat indices and offsets, or to coordinates.

A flat index (into the pooled axes) and an offset (within a window) are both mixed-radix numbers,
with one digit for each pooled axis. The kernel splits a position into its digits, like
`np.unravel_index`. It either stores them as coordinates, or recombines them with other weights.

An offset is relative to its window's first cell. The flat index of that cell is the sum of two
table entries, one for the output row and one for the output column.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import chain
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...dtypes import offset_dtype
from ...geometry import Plan, ceil_div, row_major_steps
from ..llvm.vector import INT, Module, Type, Value, select
from .runtime import signature
from .runtime.launch import Launch, Work, address, host
from .spec import power_of_two

# For a dividend of up to this many bits, division by a known divisor can be replaced by one 32-bit
# multiplication and a shift.
_NUMBER_BITS = 31
# Threads share the work in pieces of this many consecutive argmax positions from one row. A row's
# last piece also takes the remainder, so it may be almost twice as long.
_STRETCH = 2048
# The kernel merges the array's innermost axes until a row holds at least this many argmax
# positions. Shorter rows would be slow, since each row costs a lookup of where its first window
# starts.
_SHORTEST_ROW = 256


class _Spec(NamedTuple):
    wanted: str  # "coords", "indices" or "offsets"
    axes: int
    offset_bits: int
    lanes: int


class _Digit(NamedTuple):
    step: Any
    weight: Any
    reciprocal: Any
    shift: Any

    @classmethod
    def of(cls, step: int, weight: int) -> _Digit:
        shift = _NUMBER_BITS + (step - 1).bit_length()
        return cls(step, weight, ceil_div(1 << shift, step), shift)


def prepare(
    wanted: str, plan: Plan, order: tuple[int, ...], threads: int
) -> Callable[[np.ndarray], tuple[np.ndarray, ...]] | None:
    """Return a function that converts positions to the `wanted` form, or None if no kernel can.

    `order` lists the axes of the positions array from the outermost in memory to the innermost.
    """
    if not _can_convert(wanted, plan):
        return None
    shape = [plan.out_shape[i] for i in order]
    cut = max((i for i in range(len(shape)) if prod(shape[i:]) >= _SHORTEST_ROW), default=0)
    cut = 0 if wanted == "coords" else cut
    rows, columns = prod(shape[:cut]), prod(shape[cut:])
    stretches, table = columns // _STRETCH or 1, _digits(wanted, plan)
    count = len(plan.axes) if wanted == "coords" else 1
    offset = np.dtype(np.int64) if wanted == "coords" else offset_dtype(plan.taps)
    dtype = offset if wanted == "offsets" else np.int64

    target = host()
    lanes = power_of_two(min(target.vector_bytes // 4, columns))
    spec = _Spec(wanted, len(plan.axes), 8 * offset.itemsize, lanes)
    sizes = np.array([columns, stretches, rows * columns, *chain(*table)], np.int64)
    traffic = rows * columns * (offset.itemsize + 8 * count)
    work = Work(spec, partial(_define, spec=spec), sizes, rows * stretches, traffic)
    launch, back = Launch(work, threads), np.argsort(order).tolist()

    def convert(given: np.ndarray) -> tuple[np.ndarray, ...]:
        dense = np.ascontiguousarray(given.transpose(order))
        # Allocate all result arrays in one allocation. If they were separate, malloc would return
        # them to the operating system when they are freed, and every call would pay for page faults
        # again.
        results = np.empty((count, *shape), dtype)
        arrays = [dense, results]
        if wanted != "coords":
            arrays += [_corners(plan, order[:cut]), _corners(plan, order[cut:])]
        launch.run(*map(address, arrays))
        return tuple(result.transpose(back) for result in results)

    return convert


def _can_convert(wanted: str, plan: Plan) -> bool:
    if 0 in plan.out_shape or not 0 < prod(plan.pooled_shape) < 1 << _NUMBER_BITS:
        return False
    # The kernel cannot handle a window that is wider than its axis, because two different offsets
    # within such a window could give the same flat index.
    return wanted == "coords" or all(
        axis.always_occupied and axis.span <= axis.size and axis.stride < 1 << _NUMBER_BITS
        for axis in plan.windows
    )


def _digits(wanted: str, plan: Plan) -> list[_Digit]:
    cells = row_major_steps(plan.pooled_shape)
    if wanted == "coords":
        return [_Digit.of(step, 0) for step in cells]
    places = row_major_steps([axis.window for axis in plan.windows])
    taps = [min(a.dilation, a.span) * step for a, step in zip(plan.windows, cells, strict=True)]
    return list(map(_Digit.of, *((places, taps) if wanted == "indices" else (taps, places))))


def _corners(plan: Plan, axes: Sequence[int]) -> np.ndarray:
    """Return what `axes` contribute to the flat input index of each window's first cell.

    That is the sum of coordinate * element stride over `axes`. The result has one dimension for
    each of `axes`. A window may start in the padding, so entries can be negative.
    """
    weights = dict(zip(plan.axes, row_major_steps(plan.pooled_shape), strict=True))
    lines = []
    for at in axes:
        axis, weight = plan.every_axis[at], weights.get(at, 0)
        start, step = -axis.before * weight, axis.stride * weight
        if step:
            lines.append(np.arange(start, start + axis.length * step, step, dtype=np.int64))
        else:
            lines.append(np.zeros(axis.length, np.int64))
    return reduce(np.add.outer, lines or [np.zeros(1, np.int64)])


def _define(module: Module, name: str, spec: _Spec) -> None:
    """Emit the kernel that converts argmax positions to coordinates, flat indices or offsets.

    `spec.wanted` selects which. The kernel reads `pointers.source`, and writes its result arrays
    one after another at `pointers.values`. It finds the flat index of a window's first cell by
    adding entries of two tables: `pointers.positions` has one for each output row, and
    `pointers.beside` one for each output column.
    """
    wide, narrow = INT.times(spec.lanes), Type("u", spec.offset_bits, spec.lanes)
    with module.function(name, signature.PARAMETERS) as k:
        pointers, first, stop = signature.arguments(k)
        each = len(_Digit._fields)
        columns, stretches, total, *fields = signature.fields(pointers.sizes, 3 + each * spec.axes)
        digits = [_Digit(*fields[i : i + each]) for i in range(0, len(fields), each)]
        with k.do_range(first, stop) as unit:
            row, start = unit // stretches, unit % stretches * _STRETCH
            left, row_start = columns - start, row * columns
            if spec.wanted != "coords":
                row_corner = (pointers.positions + row * 8).load(INT)
            with k.cover(select(left < 2 * _STRETCH, left, _STRETCH), spec.lanes) as passed:
                column = start + passed
                at, stored = row_start + column, narrow if spec.wanted == "indices" else wide
                given = (pointers.source + at * stored.bytes).load(stored).to(wide)
                if spec.wanted == "coords":
                    found = [part | given >> 63 for part in _taken_apart(given, digits, True)]
                else:
                    corner = (pointers.beside + column * 8).load(wide)
                    found = [_recounted(spec, given, corner + row_corner, digits)]
                for i, value in enumerate(found):
                    (pointers.values + (total * i + at) * value.type.bytes).store(value)


def _recounted(spec: _Spec, given: Value, corner: Value, digits: Sequence[_Digit]) -> Value:
    to_indices = spec.wanted == "indices"
    parts = _taken_apart(given if to_indices else given - corner, digits, to_indices)
    total = sum(_product(part, digit.weight) for part, digit in zip(parts, digits, strict=True))
    if to_indices:
        return corner + total
    return (~(given >> 63) & total).to(given.type.of("u", spec.offset_bits))


def _taken_apart(number: Value, digits: Sequence[_Digit], ends_in_ones: bool) -> list[Value]:
    parts = []
    for digit in digits[: len(digits) - ends_in_ones]:
        quotient = _product(number, digit.reciprocal).view(number.type.of("u")) >> digit.shift
        parts.append(quotient.view(number.type))
        number -= _product(parts[-1], digit.step)
    return [*parts, number][: len(digits)]


def _product(vector: Value, factor: Value) -> Value:
    """Multiply the low 32 bits of each lane, which is a single instruction."""
    return (vector & 0xFFFF_FFFF) * (vector.like(factor) & 0xFFFF_FFFF)
