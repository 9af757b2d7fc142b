"""The base classes of strategies, which are the alternative algorithms for a pooling kernel.

A kernel combines a vertical strategy, which pools across rows, with a horizontal one, which pools
along a row. Strategy objects are part of the compiled kernel's cache key, so their fields must hold
everything that the generated code depends on.

Methods that compute sizes accept Python ints or IR values. The latter serve functions that are
exported ahead of time, which compute their sizes at run time.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from ...geometry import AnyAxis
from ..llvm.vector import Number, Value
from .layout import Layout
from .spec import AxisSizes, Sizes, Spec

if TYPE_CHECKING:
    from .kernel import Kernel
    from .kernel.lines import Line
    from .kernel.windows import Tile

# Rows are split into tiles of about this size, so that a row buffer in scratch memory stays in the
# L1 cache (benchmark "radar 4096², 8×8").
_STAGED_TILE_BYTES = 16 << 10
# Kernels that use no scratch buffer for rows split each row into tiles of this many bytes. They do
# so only to let several threads share a long row (benchmark "audio 1-D").
_UNSTAGED_TILE_BYTES = 64 << 10


class Strategy:
    """An algorithm for the vertical or the horizontal pass of a pooling kernel.

    A subclass declares its fields as annotations, like a dataclass. Real dataclasses would add 5%
    to start-up time.
    """

    # True if the strategy can record where each maximum lies as 8- or 16-bit coordinates within its
    # window. See `kernel.positions`.
    takes_places: ClassVar[bool] = True

    def __init__(self, *fields: Any) -> None:
        vars(self).update(zip(type(self).__annotations__, fields, strict=False))

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}{vars(self) or ''}"

    @classmethod
    def offer(cls, spec: Spec, layout: Layout) -> Spec | None:
        """Return a copy of `spec` that uses this strategy, or None if it cannot handle `layout`."""
        raise NotImplementedError

    def pays(self, spec: Spec, layout: Layout) -> bool:
        """Return whether this strategy should be faster than those after it in `REGISTRY`."""
        return True

    def scratch_lines(self, sizes: Sizes) -> Any:
        return 0


class Vertical(Strategy):
    """A strategy for the vertical pass, which takes the elementwise maximum of a window's rows.

    The resulting row goes to `kernel.across.finish`, which pools it horizontally.
    """

    # If true, the vertical pass writes its result to a padded row buffer in scratch memory.
    stages: ClassVar[bool] = False
    prefetches: ClassVar[bool] = True
    # If true, each row must be processed whole, and not split into ranges of columns.
    whole_rows: ClassVar[bool] = False

    @classmethod
    def folds_once(cls, axis: AnyAxis) -> bool:
        """Return whether this strategy avoids rereading an input row for each window that has it.

        The cost per input row is then constant, however much the windows overlap along `axis`.
        """
        return False

    def block_rows(self, axis: AxisSizes) -> Any:
        """Return how many consecutive output rows share partial results.

        The scheduler tries to give such a block of rows to a single thread.
        """
        return 1

    def tile_bytes(self, axis: AxisSizes) -> Any:
        """Return the width, in bytes of input, of the tiles that each row is split into."""
        if self.whole_rows:
            return 1 << 40
        return _STAGED_TILE_BYTES if self.stages else _UNSTAGED_TILE_BYTES

    def fold(self, kernel: Kernel, tile: Tile, first: Value, stop: Value) -> None:
        """Emit code that computes the output rows `first:stop`, for the columns in `tile`."""
        raise NotImplementedError


class Horizontal(Strategy):
    """A strategy for the horizontal pass, which pools along a row.

    It produces a row of partial maxima. `kernel.across.finish` then loads that row at a few shifts,
    and takes the elementwise maximum of the loads.
    """

    # If true, each row buffer must be as long as the input of a tile, padding included.
    whole_lines: ClassVar[bool] = False

    def line_cells(self, pixels: Any) -> Any:
        """Return how long a row buffer must be, per channel, to produce `pixels` output pixels."""
        return 0

    def input_loads(self, spec: Spec) -> int | None:
        """Return how many vectors one loop iteration would load from each input row.

        Return None if this strategy cannot read the input directly, and needs a row buffer.
        """
        return None

    def suits_input(self, spec: Spec, rows: int) -> bool:
        """Return whether the horizontal pass is faster on the input itself than on a row buffer.

        `rows` is the number of input rows in a window. A row buffer holds their elementwise
        maximum. Without one, that maximum is recomputed for every vector that the horizontal pass
        loads.
        """
        return False

    def prepare(self, kernel: Kernel, tile: Tile, line: Line) -> tuple[Line, Sequence[Number]]:
        """Emit the horizontal pass over `line`, a row that is already pooled vertically.

        Return a row of partial maxima and a list of shifts in pixels. The caller completes each
        window by taking the maximum of that row's values at those shifts.
        """
        raise NotImplementedError
