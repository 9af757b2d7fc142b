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

# A job on a Dask cluster is refused if its input or result has more cells than this, since the
# file's header must then be corrupt.
_MOST_CELLS_ON_A_CLUSTER = 10**17


class Run(NamedTuple):
    """The options that every job takes.

    They say whether outputs may be overwritten, which callbacks receive messages for the user and
    progress reports, and which Dask scheduler does the work, if any.
    """

    overwrite: bool
    note: Note
    progress: Progress
    scheduler: str | None = None  # a Dask scheduler's address, or None to use local threads


class Pyramid(NamedTuple):
    # For each overview level, the pooling plan that computes it from the full-resolution array.
    levels: Sequence[Plan]
    # the chunk shape of each level, full resolution first; empty if unchunked
    chunks: Sequence[Sequence[int]] = ()
    # Builds the jobs that compute coarser pyramid levels from the levels already written. Its
    # arguments are the description of the full-resolution array as it is stored in the output, and
    # a function for each level that writes to that level.
    later: Callable[[Description, Sequence[Write]], Iterable[Job]] | None = None


class Destination(NamedTuple):
    """One output file of a job, with its format and the description of the array that it holds.

    The file may order its axes differently from the job's result, and may omit axes of length 1. If
    the file has axes that `dims` does not name, each tile of the result must have those axes first,
    at their full length.
    """

    location: Location
    format: Format
    array: Description
    dims: Sequence[str]  # the names of the axes of the job's result
    # True if the output holds the minimum of each window, rather than the maximum.
    minimum: bool = False
    pyramid: Pyramid | None = None


def gather(job: Job, take: Take, run: Run) -> None:
    """Run a job, and pass each tile of the array and that tile's result to the callback `take`.

    The callback runs on the calling thread, and the tiles arrive in any order.
    """
    tiling = tiling_of(job, is_regular=False)
    with _runner(job, run.scheduler) as execute:
        execute(Task(job, tiling), take, run.progress)
    check_unchanged(job.source.files)


def write(job: Job, destinations: Sequence[Destination], run: Run) -> None:
    """Run a job and write its output files, which are published all together or not at all.

    For each tile, the job returns a list with one entry for each destination, or for each level of
    a pyramid. An entry is either the tile's result array, or a pair of a region (a tuple of slices)
    and the array to write there. The first destination holds the pooled values.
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
    """Try once to write the outputs, and return whether the result has any non-missing cell.

    `ways` says for each destination how missing cells are marked. If a valid value equals the
    chosen nodata value, `CollisionError` is raised, so that the caller can try another.
    """
    with Outputs(job.source.files, run.overwrite) as outputs, ExitStack() as stack:
        drafts = [_draft(each, outputs) for each in destinations]
        execute = stack.enter_context(_runner(job, run.scheduler, drafts[0]))
        writers: list[Writer] = []
        # These writers store cells unchanged. They serve pyramid levels that are computed from
        # levels already written, in which missing cells already hold the output's nodata value.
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
    """Write one tile's `cells` to the region `box` of the output `name`, by calling `store`.

    The axes of `cells` are named by `dims`, and are first rearranged to match the output's axes,
    which are the keys of `sizes`. If `way` is given, it encodes the values and missing cells.
    """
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
    """Yield a function that processes all tiles of a `Task`, locally or on a Dask cluster.

    `scheduler` is the cluster's address, if any. `draft` is the unpublished Zarr store that the
    cluster's workers write to.
    """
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
