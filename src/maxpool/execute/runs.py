"""Run a job, and either hand its results to the caller or write them to files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .. import extras
from ..boxes import Box, box_shape
from ..formats.interface import Write
from ..formats.nodata import CellEncoding, CollisionError, encodings
from ..formats.registry import Format
from ..geometry import Plan
from ..labels import operations
from ..labels.description import Description
from ..reporting import Note, Progress, UsageError, failing_to, ignore
from ..sources.source import check_cells
from ..storage.files import check_unchanged
from ..storage.location import Location
from ..storage.publishing import Outputs
from .job import Job
from .tasks import Take, Task, Writer
from .tiling import Tiling, tiling_of

# A file whose header claims more cells than this is taken to be corrupt.
_MOST_CELLS_ON_A_CLUSTER = 10**17


class Run(NamedTuple):
    """The options that apply to running any job: overwriting, notes, progress and scheduler."""

    overwrite: bool
    note: Note
    progress: Progress
    scheduler: str | None = None  # a Dask scheduler's address, or None to use local threads


class Pyramid(NamedTuple):
    levels: Sequence[Plan]  # for each overview, the windows that pool the full resolution into it
    # the chunk shape of each level, full resolution first; empty if unchunked
    chunks: Sequence[Sequence[int]] = ()
    # Builds the jobs that compute further levels from those already written. It is given the stored
    # description of the full resolution, and each level's writer.
    later: Callable[[Description, Sequence[Write]], Iterable[Job]] | None = None


class Destination(NamedTuple):
    """One output file of a job.

    The output may order the job's axes differently, and may omit axes of length 1. If it has extra
    axes, the job's cells must have those first, at their full length.
    """

    location: Location
    format: Format
    array: Description
    dims: Sequence[str]  # the names of the axes of the job's result
    minimum: bool = False  # True if the cells are minima
    pyramid: Pyramid | None = None


def gather(job: Job, take: Take, run: Run) -> None:
    """Call `take` with each tile and its result, on this thread, in any order."""
    tiling = tiling_of(job, is_regular=False)
    with _runner(job, run.scheduler) as execute:
        execute(Task(job, tiling), take, run.progress)
    check_unchanged(job.source.files)


def write(job: Job, destinations: Sequence[Destination], run: Run) -> None:
    """Run a job into its destinations, which all appear together or not at all.

    The job's work returns one part for each destination, or for each level of a pyramid. A part is
    the tile's cells, or a box and its cells. The first destination holds the values.
    """
    if run.scheduler and not all(each.format.is_chunked for each in destinations):
        raise UsageError("`scheduler` needs .zarr outputs, since each worker writes its own chunks")
    for each in () if run.scheduler else destinations:
        check_cells("the result would have", each.array.shape)
    destinations = [
        to._replace(array=to.format.arranged(to.array))
        if to.format.arranged and not to.pyramid
        else to
        for to in destinations
    ]
    tiling = tiling_of(job)
    ways = {
        to.location.name: encodings(to.array, to.format.holds, to.minimum) for to in destinations
    }
    progress, note = _Monotonic(run.progress), run.note
    while True:
        try:
            chosen = [ways[each.location.name][0] for each in destinations]
            again = run._replace(note=note, progress=progress)
            any_valid = _attempt(job, tiling, destinations, chosen, again)
            break
        except CollisionError as error:
            ways[error.name].pop(0)
            if not ways[error.name]:
                raise
            progress.done, note = 0, ignore
    _note_changes(destinations[0], chosen[0], run.note)
    if not any_valid:
        run.note(f"the result has no valid cell: all that was read of {job.source.name} is missing")


def _attempt(
    job: Job,
    tiling: Tiling,
    destinations: Sequence[Destination],
    ways: list[CellEncoding],
    run: Run,
) -> bool:
    """Write the outputs with these nodata encodings, and return whether any value is valid."""
    with Outputs(job.source.files, run.overwrite) as outputs, ExitStack() as stack:
        drafts = [_draft(each, outputs) for each in destinations]
        execute = stack.enter_context(_runner(job, run.scheduler, drafts[0]))
        writers: list[Writer] = []
        # These writers take cells read back from an output, whose nodata is already encoded.
        verbatim: list[Writer] = []
        all_stores: list[Write] = []
        for each, draft, way in zip(destinations, drafts, ways, strict=True):
            sides = dict(zip(each.dims, tiling.shape, strict=True))
            chunks = tuple(sides.get(dim, size) for dim, size in each.array.sizes.items())
            if draft is not None:
                stack.enter_context(failing_to("write", each.location.name))
            stores = stack.enter_context(_created(each, way.stored, draft, chunks, run.note))
            writers += [_writer(each, way, store) for store in stores]
            verbatim += [_writer(each, None, store) for store in stores]
            all_stores += stores
        validity: set[bool] = set()
        execute(Task(job, tiling, writers), lambda _, valid: validity.add(valid), run.progress)
        check_unchanged(job.source.files)
        if (pyramid := destinations[0].pyramid) and pyramid.later:
            for later in pyramid.later(ways[0].stored, all_stores):
                execute(Task(later, tiling_of(later), verbatim), lambda *_: None, ignore)
        return any(validity)


def _draft(destination: Destination, outputs: Outputs) -> Any:
    location, row, array = destination[:3]
    return None if location.kind == "stream" else row.stage(location, outputs, array)


@contextmanager
def _created(
    destination: Destination, stored: Description, draft: Any, chunks: Sequence[int], note: Note
) -> Iterator[list[Write]]:
    row, pyramid = destination.format, destination.pyramid
    if pyramid is None:
        assert row.create
        with row.create(draft, stored, chunks, note) as store:
            yield [store]
    else:
        assert row.create_pyramid
        levels = [stored, *(operations.pooled_by(stored, plan) for plan in pyramid.levels)]
        with row.create_pyramid(draft, levels, pyramid.chunks, note) as stores:
            yield stores


def _writer(destination: Destination, way: CellEncoding | None, store: Write) -> Writer:
    location, row, array, dims = destination[:4]
    write = partial(_store, location.name, dims, array.sizes, way, store)
    return Writer(write, row.is_chunked, location.file.has_latency, array.nodata)


def _store(
    name: str,
    dims: Sequence[str],
    sizes: dict[str, int],
    way: CellEncoding | None,
    store: Write,
    box: Box,
    cells: np.ndarray,
) -> None:
    """Write `cells` to an output, after moving their axes from the job's `dims` to its `sizes`."""
    sides = {dim: slice(0, size) for dim, size in sizes.items() if dim not in dims}
    sides |= dict(zip(dims, box, strict=True))
    order = [list(sides).index(dim) for dim in dict.fromkeys([*sizes, *dims])]
    box = tuple(sides[dim] for dim in sizes)
    cells = cells.transpose(order).reshape(box_shape(box))
    with failing_to("write", name):
        store(box, way.apply(name, box, cells) if way else cells)


@contextmanager
def _runner(
    job: Job, scheduler: str | None, draft: Any = None
) -> Iterator[Callable[[Task, Take, Progress], None]]:
    """Yield the function that runs a task: on this machine, or on the scheduler's workers."""
    if not scheduler:
        yield Task.run
        return
    extras.require("distributed", "`scheduler`")
    from . import cluster

    if max(prod(job.source.shape), prod(job.plan.out_shape)) > _MOST_CELLS_ON_A_CLUSTER:
        raise ValueError(
            f"{job.source.name} or its result has more than {_MOST_CELLS_ON_A_CLUSTER:,} cells"
        )
    with cluster.connect(scheduler) as client:
        yield partial(cluster.run, client, draft)


class _Monotonic:
    """Reports progress that never goes back: after a restart it is silent until it catches up."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._told, self.done = progress, 0.0, 0.0

    def __call__(self, share: float) -> None:
        self.done += share
        if self.done > self._told:
            self._progress(self.done - self._told)
            self._told = self.done


def _note_changes(destination: Destination, way: CellEncoding, note: Note) -> None:
    location, array = destination.location, destination.array
    if way.stored.dtype != array.dtype and not way.unpacks:
        note(f"{location.name} is written as {way.stored.dtype}, so that it can mark missing cells")
