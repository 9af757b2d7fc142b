"""Write the results of one pass over a source, each to its own file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from ...arguments import window_plan
from ...files import registry as formats
from ...files.alignment import grid_axes, is_placed
from ...files.atomic import Outputs
from ...files.reporting import Note, Progress
from ...files.samples import fill_value
from ...files.source import Box, Result, Source, Writer
from ...geometry import Block
from .tiling import stream

POSITION_FORMATS = (*formats.ARRAYS, *formats.GEOTIFFS)
VALUE_FORMATS = (*formats.TABLES, *POSITION_FORMATS, *formats.PNGS)

# Takes a block and the options of `stream`, and gives the block's cells for each target.
Work = Callable[..., Sequence[np.ndarray]]


class Target(NamedTuple):
    path: str
    result: Result
    writer: Writer | None = None  # by default, the one that the extension names

    def box(self, block: Block) -> Box:
        leading = self.result.shape[: self.result.is_coords]
        return (*(slice(0, size) for size in leading), *block.target)


def unchanged(source: Source) -> Result:
    """The cells of `source` themselves."""
    return Result(source, window_plan(source.shape, 1, axes=sorted(grid_axes(source))))


def write_targets(
    targets: Sequence[Target],
    work: Work,
    *,
    index_arrays: int,
    overwrite: bool,
    note: Note,
    progress: Progress,
) -> None:
    """The first target holds the values. Its source and its plan decide on the tiles."""
    output, values = targets[0].path, targets[0].result
    source, plan = values.source, values.plan
    with Outputs(source.files, overwrite) as outputs, ExitStack() as stack:
        writes = [
            stack.enter_context(formats.open_output(path, result, outputs, note, writer))
            for path, result, writer in targets
        ]
        _note_what_is_lost(values, output, note)

        def take(block: Block, parts: Sequence[np.ndarray]) -> None:
            for target, write, cells in zip(targets, writes, parts, strict=True):
                write(target.box(block), cells)

        stream(source, plan, work, take, progress, index_arrays=index_arrays)
    if formats.suffix(output) in (*formats.GEOTIFFS, *formats.PNGS) and not is_placed(source):
        from ...files.formats.rasters.sidecars import note_world_file

        note_world_file(output, note)


def _note_what_is_lost(values: Result, output: str, note: Note) -> None:
    source, kind = values.source, formats.suffix(output)
    if kind in (*formats.TABLES, ".npy") and source.is_scaled:
        note(f"the values are as stored: the scale and offset of {source.name} are not applied")
    if kind == ".npy" and (source.masked or source.nodata is not None):
        fill = fill_value(source.dtype, source.nodata, values.minimum)
        note(f"a .npy file cannot mark missing data; cells without data hold {fill}")
