"""Build an object file with several kernels and a C function that picks one by input size."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..engine.cell_type import CellType
from ..engine.cpu import choice, tiling
from ..engine.cpu.kernel import entry
from ..engine.cpu.layout import Dim, arrange
from ..engine.cpu.numbering import numbering
from ..engine.cpu.runtime.signature import Pointers
from ..engine.cpu.spec import AxisSizes, Sizes, Spec
from ..engine.llvm import compiler
from ..engine.llvm.targets import Target
from ..engine.llvm.vector import INT, POINTER, Builder, Module, Type, Value, maximum
from ..geometry import Axis, window_count
from .function import Function

_MOST_CELLS = 1 << 56  # This limit on the input keeps byte offsets from overflowing.
_MOST_BYTES_32 = (1 << 31) - 1  # the largest C array on a 32-bit processor
# The main kernel of an object file is tuned for images that are this many pixels wide.
_USUAL_WIDTH = 2048
_TALL = 1 << 20  # Kernels are tuned as if the output had this many rows.
_SCALAR_LANES = 2  # Without SIMD instructions, more lanes only add code and use up registers.
_STATUS = Type("i", 32)


class Variant(NamedTuple):
    """One kernel in an object file, and the narrowest output that it can handle."""

    spec: Spec
    least_columns: int  # the fewest output columns that the kernel accepts


class _Frame(NamedTuple):
    height: Value
    width: Value
    row_stride: Value


def object_file(function: Function, target: Target, assembly: bool = False) -> bytes:
    module, name = Module(aligned=True), function.name
    variants = variants_of(function, target)

    with module.function(f"{name}_scratch_bytes", [INT, INT], INT) as k:
        height, width = k.arguments
        frame = _Frame(height, width, width * function.channels)
        for _, spec, sizes in _branches(k, function, target, variants, frame, k.value(0)):
            k.leave(k.value(tiling.needed_bytes(spec, sizes)))
        k.leave(k.value(0))

    buffers = [POINTER] * (3 if function.positions else 2)
    with module.function(name, [POINTER, INT, INT, INT, *buffers], _STATUS) as k:
        source, height, width, row_stride, values, *positions, scratch = k.arguments
        done, refused = k.constant(_STATUS, 0), k.constant(_STATUS, 1)
        fields = k.stack(INT, max(Sizes.count(variant.spec) for variant in variants))
        unused = k.value(0).view(POINTER)
        pointers = Pointers._make([unused] * len(Pointers._fields))._replace(
            sizes=fields, source=source, values=values, scratch=scratch,
            positions=positions[0] if positions else unused,
        )  # fmt: skip
        frame = _Frame(height, width, row_stride)
        for number, spec, sizes in _branches(k, function, target, variants, frame, refused):
            entry.define(module, f"{name}.{number}", spec, private=True, known=sizes)
            for i, field in enumerate(sizes.flat()):
                if isinstance(field, Value):
                    (fields + i * INT.bytes).store(field)
            k.call(f"{name}.{number}", None, *pointers, 0, sizes.rows * sizes.tiles)
            k.leave(done)
        k.leave(done)
    return compiler.lower(module, target.machine("pic", "small"), assembly)


def variants_of(function: Function, target: Target) -> list[Variant]:
    """Choose the kernels of an object file, in the order in which the C function tries them.

    The first needs the widest image, and the last accepts any image.
    """
    call = function.call_for()
    usual, widest = (CellType.for_call(call, count) for count in (call.plan.taps, _MOST_CELLS))
    if not target.vector_bytes:
        lane_bytes = max(usual.lane_bits, usual.index_bits) // 8
        target = target._replace(vector_bytes=_SCALAR_LANES * lane_bytes)
    first = _spec(
        function, usual, max(_USUAL_WIDTH // function.stride[1], target.vector_bytes), target
    )
    lanes = first.lanes
    variants = {first: lanes, first._replace(prefetched=0): lanes}
    for cell_type, columns in ((usual, max(lanes // 4, 1)), (widest, 1)):
        variants[_spec(function, cell_type, columns, target)._replace(prefetched=0)] = columns
    return [Variant(*variant) for variant in variants.items()]


def _spec(function: Function, cell_type: CellType, columns: int, target: Target) -> Spec:
    """Return the compile-time parameters of a pooling kernel whose output is `columns` wide.

    An exported function learns its image size only at run time. So the parameters are the ones that
    would be chosen for a stand-in: a very tall image with gaps in memory between its rows.
    """
    down, along = function.call_for(_TALL, columns).plan.windows
    cell, channels = cell_type.bits // 8, function.channels
    # The kernel must work for images of any size, so the layout optimiser, `arrange`, must neither
    # merge nor swap the row and column axes. To prevent that, make the rows non-contiguous, and
    # make the argmax index grow more from row to row than from column to column.
    row_stride = max(along.size, _USUAL_WIDTH) * channels + 1
    row_weight = _weights(function, max(along.size, 2))[0]
    dims = [Dim(down, row_stride * cell, row_weight), Dim(along, channels * cell, 1)]
    if channels > 1:
        dims.append(Dim(Axis(channels, channels), cell))
    layout = arrange(dims, cell, choice.lanes_of(cell_type, target))
    assert [*layout.rows, layout.columns, layout.channels][: len(dims)] == dims
    return choice.choose(cell_type, layout, target)


def _weights(function: Function, width: Any) -> tuple[Any, ...]:
    """Return how much an argmax position grows for one step down, and for one step to the right."""
    if function.positions == "offsets":
        return numbering(function.call_for(_TALL, _TALL), 1).weights
    return width, 1


def _is_valid(function: Function, target: Target, frame: _Frame) -> Value:
    height, width, row_stride = frame
    most = _MOST_CELLS if target.address_bits == 64 else _MOST_BYTES_32 // function.dtype.itemsize
    fits = (width > 0) & (width <= most // function.channels)
    fits &= (row_stride >= width * function.channels) & (height > 0)
    return fits & (height <= most // maximum(row_stride, 1))


def _branches(
    k: Builder,
    function: Function,
    target: Target,
    variants: list[Variant],
    frame: _Frame,
    refusal: Value,
) -> Iterator[tuple[int, Spec, Sizes]]:
    """Emit a branch for each kernel variant, and yield so that the caller can write its body.

    An empty result takes no branch. For invalid sizes the C function returns `refusal`.
    """
    with k.when(~_is_valid(function, target, frame)):
        k.leave(refusal)

    def refuse_unless_addressable(size: Value | int) -> None:
        if target.address_bits == 32:
            with k.when(k.value(size) > _MOST_BYTES_32):
                k.leave(refusal)

    (height, width, row_stride), call = frame, function.call_for()
    cell, channels = function.dtype.itemsize, function.channels
    steps, weights = (row_stride * cell, channels * cell), _weights(function, width)
    down, along = (
        AxisSizes(size, window_count(size, least, stride), window, stride, 1, 0, step, weight, 0)
        for size, least, window, stride, step, weight in zip(
            (height, width), function.least_frame, function.window, function.stride, steps, weights,
            strict=True,
        )
    )  # fmt: skip
    axes = (down, along, AxisSizes(channels, channels, 1, 1, 1, 0, cell, 0, 0))
    least_height, least_width = function.least_frame
    with k.when((height >= least_height) & (width >= least_width)):
        position_bytes = call.result_bytes - cell
        refuse_unless_addressable(down.length * along.length * (channels * position_bytes))
        last_number = (height - 1) * down.weight + (width - 1) * along.weight
        for number, (spec, least_columns) in enumerate(variants):
            suits = along.length >= least_columns
            if spec.prefetched:
                suits &= height * width * (channels * cell) >= choice.CACHED_BYTES
                suits &= row_stride <= choice.widest_dense_step(width * channels)
            if 0 < spec.cells.index_bits < 64:
                suits &= last_number + 1 < spec.cells._replace(index_bits=32).no_index
            with k.when(suits):
                used = axes[: len(spec.rows) + 1]
                sizes = tiling.sizes_for(spec, used, nodata=call.nodata_integer)
                refuse_unless_addressable(tiling.needed_bytes(spec, sizes))
                yield number, spec, sizes
