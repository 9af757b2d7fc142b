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

_STAGED_TILE_BYTES = 16 << 10  # a line stays in the first-level cache: "radar 4096², 8×8"
_UNSTAGED_TILE_BYTES = 64 << 10  # only so that threads can share one long row: "audio 1-D"


class Strategy:
    """Its fields are its class's annotations. As dataclasses, they would add 5% to start-up."""

    takes_places: ClassVar[bool] = (
        True  # whether places can stand in for indices; see `kernel.positions`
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
        """`spec` with this strategy in it, unless it cannot do the job."""
        raise NotImplementedError

    def pays(self, spec: Spec, layout: Layout) -> bool:
        """Whether its offer is quicker than those of the strategies after it."""
        return True

    def scratch_lines(self, sizes: Sizes) -> Any:
        return 0


class Vertical(Strategy):
    """The vertical pass: folds each window's rows into a line, and hands that to `finish`."""

    stages: ClassVar[bool] = False  # whether that line is in scratch memory, with its padding
    prefetches: ClassVar[bool] = True
    whole_rows: ClassVar[bool] = False  # whether rows must not be cut into tiles

    @classmethod
    def folds_once(cls, axis: AnyAxis) -> bool:
        """Whether it would take this row axis at a cost that does not grow with the overlap."""
        return False

    def block_rows(self, axis: AxisSizes) -> Any:
        """How many consecutive output rows share their work."""
        return 1

    def tile_bytes(self, axis: AxisSizes) -> Any:
        """The bytes of each input row that a tile covers."""
        if self.whole_rows:
            return 1 << 40
        return _STAGED_TILE_BYTES if self.stages else _UNSTAGED_TILE_BYTES

    def fold(self, kernel: Kernel, tile: Tile, first: Value, stop: Value) -> None:
        """Write a tile's part of the output rows `first:stop`."""
        raise NotImplementedError


class Horizontal(Strategy):
    """The horizontal pass: prepares a line, of which `finish` merges a few shifted loads."""

    whole_lines: ClassVar[bool] = False  # whether its scratch lines hold all of a tile's input

    def line_cells(self, pixels: Any) -> Any:
        """How long its scratch lines must be, for each channel of so many output pixels."""
        return 0

    def input_loads(self, spec: Spec) -> int | None:
        """The loads in one iteration, or None if the line has to be in scratch memory."""
        return None

    def suits_input(self, spec: Spec, rows: int) -> bool:
        """Whether folding `rows` input rows at each load beats staging them in scratch memory."""
        return False

    def prepare(self, kernel: Kernel, tile: Tile, line: Line) -> tuple[Line, Sequence[Number]]:
        """The line to load from, and the shifts in pixels."""
        raise NotImplementedError
