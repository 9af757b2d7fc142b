"""The base classes of strategies. A kernel has a vertical pass and a horizontal one.

An instance is part of a kernel's key, so its fields are all that its code is specialised on.
The formulas take ints, or the values of an exported function that works them out for itself.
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

# A scratch line of this size stays in the L1 cache (benchmark "radar 4096², 8×8").
_STAGED_TILE_BYTES = 16 << 10
# Without scratch lines, tiles serve only to share a long row among threads (benchmark "audio 1-D").
_UNSTAGED_TILE_BYTES = 64 << 10


class Strategy:
    """One way to emit a part of a kernel.

    A subclass declares its fields as annotations, like a dataclass. Real dataclasses would add 5%
    to start-up time.
    """

    takes_places: ClassVar[bool] = (
        True  # whether narrow positions can replace indices; see `kernel.positions`
    )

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
        """Return `spec` with this strategy filled in, or None if the strategy cannot do the job."""
        raise NotImplementedError

    def pays(self, spec: Spec, layout: Layout) -> bool:
        """Return whether this strategy is likely to be faster than those later in the registry."""
        return True

    def scratch_lines(self, sizes: Sizes) -> Any:
        return 0


class Vertical(Strategy):
    """The vertical pass: folds each window's rows into a line, and hands that to `finish`."""

    # whether the merged rows are written to a padded line of scratch memory
    stages: ClassVar[bool] = False
    prefetches: ClassVar[bool] = True
    whole_rows: ClassVar[bool] = False  # whether rows must not be cut into tiles

    @classmethod
    def folds_once(cls, axis: AnyAxis) -> bool:
        """Return whether this strategy pools the row axis at a cost independent of the overlap."""
        return False

    def block_rows(self, axis: AxisSizes) -> Any:
        """Return how many consecutive output rows reuse the same partial results."""
        return 1

    def tile_bytes(self, axis: AxisSizes) -> Any:
        """Return how many bytes of each input row a tile covers."""
        if self.whole_rows:
            return 1 << 40
        return _STAGED_TILE_BYTES if self.stages else _UNSTAGED_TILE_BYTES

    def fold(self, kernel: Kernel, tile: Tile, first: Value, stop: Value) -> None:
        """Write a tile's part of the output rows `first:stop`."""
        raise NotImplementedError


class Horizontal(Strategy):
    """The horizontal pass. It prepares a line from which `finish` merges a few shifted loads."""

    whole_lines: ClassVar[bool] = False  # whether its scratch lines hold all of a tile's input

    def line_cells(self, pixels: Any) -> Any:
        """Return the length that a scratch line needs, for each channel, for `pixels` outputs."""
        return 0

    def input_loads(self, spec: Spec) -> int | None:
        """Return the loads in one iteration, or None if the input rows cannot be read directly."""
        return None

    def suits_input(self, spec: Spec, rows: int) -> bool:
        """Return whether folding `rows` input rows at each load beats staging them in scratch."""
        return False

    def prepare(self, kernel: Kernel, tile: Tile, line: Line) -> tuple[Line, Sequence[Number]]:
        """Emit the horizontal pass. Return a line and the pixel shifts that `finish` loads at."""
        raise NotImplementedError
