"""Run the kernels for a maximum by group, dividing the work so that no two threads write one cell.

The input is viewed as (planes, rows, columns), and each row has a group number. The kernels keep a
table of each group's maximum so far. Planes, and column ranges of very wide rows, can be processed
independently. If there are too few of those to occupy the threads, each is split further. With a
small table, each thread takes some of the rows and has its own copy of the table. With a large one,
each thread takes some of the groups, and all share one table.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from math import prod

import numpy as np

from ....geometry import ceil_div
from ...cell_type import CellType
from ...grouping import Grouping, check_numbers
from ...llvm.vector import INT, Type
from ...passes import Pooled
from ..runtime.launch import Launch, Work, address, host
from . import column, rows
from .table import LINE_BYTES, Part, Sizes, Spec, define_finish

# The thresholds below were tuned on benchmarks/suites/groups.py.
# The single-column kernel branches on every new maximum, so it needs groups of at least this many
# rows on average. In smaller groups, new maxima are too frequent for the branch predictor.
_LARGE_GROUP = 32
# A thread gets its own copy of the table of group maxima only if it has at least this many rows per
# group on average. With fewer, clearing and merging the copies costs more than it saves.
_ROWS_PER_COPY = 8
# If the threads' copies of the table of group maxima took more bytes than this in total, they would
# evict each other from the CPU cache.
_MOST_COPIED_BYTES = 32 << 20
# If the table of group maxima is larger than this, the input is prefetched non-temporally, so that
# it does not evict the table from the CPU cache.
_LARGE_TABLE_BYTES = 4 << 20
_STRETCH_BYTES = 8 << 10
# The kernel prefetches input about this many bytes ahead, but at most this many rows ahead.
_AHEAD_BYTES, _MOST_AHEAD = 2048, 32
# The work is split among at most one thread for every this many bytes of input.
_PART_BYTES = 256 << 10
# If there are at least this many independent planes or column ranges for each thread, the load is
# balanced without also splitting the rows or the groups.
_UNITS_PER_THREAD = 4
# When threads divide the groups among them, the group numbers of about this many rows are sampled,
# to choose boundaries that give each thread a similar number of rows.
_SAMPLES = 256
_COPIED_CELLS = 1 << 19  # A non-contiguous input is copied in blocks of this many cells.
# A contiguous input is processed in blocks of this many cells, so that Python can handle Ctrl-C
# between blocks.
_VIEWED_CELLS = 1 << 28


def prepare(grouping: Grouping, numbers: np.dtype) -> Callable[..., Pooled]:
    """Return a compiled function `f(x, groups, mask)` that finds the maximum of each group.

    It is equivalent to `numpy_groups.pool`. `numbers` is the dtype of the group numbers.
    """
    return _Job(grouping, numbers).run


class _Job:
    def __init__(self, grouping: Grouping, numbers: np.dtype) -> None:
        call, size, columns = grouping.call, grouping.size, grouping.columns
        self._grouping, self._shape = grouping, (grouping.planes, size, columns)
        self._row_bytes = grouping.planes * (columns * call.dtype.itemsize + numbers.itemsize)
        # An empty group has no maximum, so the result can have missing cells even if the input has
        # no mask.
        self._cells = cells = CellType.for_call(call, grouping.rows)._replace(masked=True)
        table_cells = ceil_div(prod(self._shape), LINE_BYTES) * LINE_BYTES
        table_bytes = table_cells * cells.scratch_bytes
        is_column = columns == 1 and grouping.rows >= _LARGE_GROUP * size

        stretch = _STRETCH_BYTES // call.dtype.itemsize
        stretches = max(columns // stretch, 1)
        independent = grouping.planes * stretches
        parts = min(call.threads or 1, ceil_div(grouping.rows * self._row_bytes, _PART_BYTES))
        parts = 1 if independent >= _UNITS_PER_THREAD * parts else parts
        copies_pay = grouping.rows >= _ROWS_PER_COPY * parts * size
        has_copies = is_column or (copies_pay and parts * table_bytes <= _MOST_COPIED_BYTES)
        self._units = independent * parts
        self._sizes = Sizes(
            call.nodata_integer, size, columns, stretch, stretches, parts, table_cells,
            copies=parts if has_copies else 1,
            ahead=min(ceil_div(_AHEAD_BYTES, columns * call.dtype.itemsize), _MOST_AHEAD),
        )  # fmt: skip

        target, number = host(), Type(numbers.kind, 8 * numbers.itemsize)
        lanes = target.vector_bytes * 8 // cells.lane_bits
        spec = Spec(cells, target.traits, lanes, number, bool(call.mask_strides))
        finishing = spec._replace(number=INT, has_mask=False)
        traffic = self._sizes.copies * table_bytes + table_cells * call.result_bytes
        self._finish = self._launch(
            define_finish, finishing, self._sizes, prod(self._shape), traffic
        )
        if not is_column:
            spec = spec._replace(tail=columns % spec.line, is_narrow=columns < spec.line)
            spec = spec._replace(has_large_table=table_bytes > _LARGE_TABLE_BYTES)
        self._merging = column.define if is_column else rows.define, spec

    def run(self, x: np.ndarray, groups: np.ndarray, mask: np.ndarray | None) -> Pooled:
        sizes, cells, call = self._sizes, self._cells, self._grouping.call
        count = sizes.copies * sizes.table_cells
        memory = np.empty(count * cells.scratch_bytes + LINE_BYTES, np.uint8)
        start = address(memory) + -address(memory) % LINE_BYTES
        table, refusal = (start, start + count * cells.lane_bits // 8), np.zeros(1, np.int64)
        borders = self._group_borders(groups)
        for block in self._grouping.blocks(x, groups, mask, _COPIED_CELLS, _VIEWED_CELLS):
            part_list = self._parts(len(block.groups), borders)
            of_block = sizes._replace(
                part_list=address(part_list),
                refusal=address(refusal),
                groups=address(block.groups),
                first_row=block.first,
                plane_bytes=block.cells.strides[0],
                mask_plane_bytes=0 if block.mask is None else block.mask.strides[0],
            )
            traffic = len(block.groups) * self._row_bytes
            launch = self._launch(*self._merging, of_block, self._units, traffic)
            launch.run(address(block.cells), *table, address(block.mask))
            if refusal[0]:
                check_numbers(groups, sizes.size)

        values = np.empty(self._shape, call.result_dtype)
        indices = np.empty(self._shape, np.int64) if call.positions else None
        self._finish.run(address(values), *table, address(indices))
        return values, indices

    def _launch(
        self, define: Callable[..., None], spec: Spec, sizes: Sizes, units: int, traffic: int
    ) -> Launch:
        call, code = self._grouping.call, ((define, spec), partial(define, spec=spec))
        scratch_bytes = rows.SCRATCH_BYTES if define is rows.define else 0
        work = Work(*code, np.array(sizes, np.int64), units, traffic, scratch_bytes)
        return Launch(work, call.threads or 1, call.openmp_library)

    def _group_borders(self, groups: np.ndarray) -> list[int] | None:
        """Give each thread a range of group numbers to pool, and return the ranges' boundaries.

        The boundaries are chosen so that each thread gets about as many input rows. Return None if
        the threads divide the rows instead, each with its own table of every group's maximum.
        """
        parts, size = self._sizes.parts, self._sizes.size
        if self._sizes.copies == parts:
            return None
        sample = np.sort(groups.flat[:: ceil_div(groups.size, _SAMPLES) | 1]).tolist()
        sample = [number for number in sample if 0 <= number < size] or [0]
        return [0, *(sample[len(sample) * i // parts] for i in range(1, parts)), size]

    def _parts(self, count: int, borders: list[int] | None) -> np.ndarray:
        """Divide `count` input rows among the threads, and return a `Part` record for each.

        If `borders` is given, every thread scans all the rows, but pools only the group numbers
        between two consecutive borders. Otherwise each thread pools all the groups in its own range
        of rows.
        """
        parts, size = self._sizes.parts, self._sizes.size
        if borders is not None:
            return np.array([Part(0, count, *ends, 0) for ends in pairwise(borders)], np.int64)
        edges = pairwise(count * i // parts for i in range(parts + 1))
        return np.array([Part(*ends, 0, size, i) for i, ends in enumerate(edges)], np.int64)
