"""Split rows into ranges of columns (tiles), and compute the scratch memory that a tile needs.

The functions accept Python ints or IR values. The latter serve functions that are exported ahead of
time, which compute their sizes at run time.
"""

from __future__ import annotations

from math import prod
from typing import Any

from ..llvm.vector import maximum, minimum
from .spec import AxisSizes, Sizes, Spec

# Loading a value just after storing it stalls the CPU. So a kernel fills a batch of short row
# buffers, about this many bytes in all, before it reads any back (benchmark "ResNet stem NCHW").
_BATCH_BYTES = 4 << 10


def sizes_for(spec: Spec, axes: tuple[AxisSizes, ...], **given: Any) -> Sizes:
    """Compute a kernel's tiling and scratch sizes. `given` supplies the other fields of `Sizes`."""
    columns, channels, cell_bytes = axes[-1], spec.channels, spec.cells.scratch_bytes
    budget = spec.vertical.tile_bytes(axes[-2])
    span = (columns.window - 1) * columns.dilation + 1
    pixels = maximum(budget // (cell_bytes * channels), 1)
    fitting = pixels // columns.stride
    if spec.uneven:
        fitting = minimum(pixels * columns.length // columns.size, pixels)
    # A tile must be at least one vector wide. It must also span several window widths, so that
    # little of its input is read again by the neighbouring tile.
    lanes = max(spec.lanes, spec.across.lanes)
    whole_vector = lanes if spec.stores_pixels or spec.whole_pixels else lanes // channels + 2
    least = maximum(fitting, whole_vector, 4 * span // columns.stride)
    tiles = maximum(columns.length // least, 1)
    widest = (columns.length + tiles - 1) // tiles

    extent = spec.horizontal.line_cells(widest)
    if spec.vertical.stages or spec.horizontal.whole_lines:
        extent = maximum(extent, (widest - 1) * columns.stride + span)
    slack = 2 * spec.lanes  # A vector load or store may run past the end of a row buffer.
    pitch = (extent * channels + slack + 15) // 16 * 16
    batch = maximum(minimum(_BATCH_BYTES // (pitch * cell_bytes), 16), 1)
    rows = prod(axis.length for axis in axes[:-1])
    return Sizes(axes, rows=rows, tiles=tiles, pitch=pitch, batch=batch, **given)


def needed_bytes(spec: Spec, sizes: Sizes) -> Any:
    """Return the bytes of scratch memory that one thread needs, including room to align them."""
    if not spec.vertical.stages and not spec.horizontal.scratch_lines(sizes):
        return 0
    lines = spec.horizontal.scratch_lines(sizes) + spec.vertical.scratch_lines(sizes)
    return lines * sizes.pitch * spec.cells.scratch_bytes + 64
