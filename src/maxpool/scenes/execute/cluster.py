"""Pool a file on a Dask cluster. Workers read, pool and write; only tile numbers are sent."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Sequence
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ... import __version__, extras
from ...files import registry as formats
from ...files.atomic import Outputs
from ...files.reporting import Note, Progress, failing_to
from ...files.source import Write
from ...geometry import Block, Plan, ceil_div
from .tiling import tile_shape
from .writing import Target, Work

_MOST_CELLS = 10**17  # a header that claims more is taken to be corrupt


def write_on_cluster(
    address: str,
    targets: Sequence[Target],
    work: Work,
    *,
    index_arrays: int,
    overwrite: bool,
    note: Note,
    progress: Progress,
) -> None:
    """As `write_targets`, for Zarr stores. `work` is pickled."""
    for module in ("distributed", "zarr"):
        extras.require(module, "--scheduler")
    from ...files.formats.zarr.writing import create
    from . import scheduler

    source, plan = targets[0].result.source, targets[0].result.plan
    if max(prod(source.shape), prod(plan.out_shape)) > _MOST_CELLS:
        raise ValueError(f"{source.name} or its result has more than {_MOST_CELLS:,} cells")
    tile = tile_shape(source, plan, index_arrays)
    with Outputs(source.files, overwrite) as outputs:
        drafts = [formats.stage(target.path, outputs) for target in targets]
        with scheduler.connected(address) as client:
            writes, running = [], drafts[0] / ".running"
            for draft, (path, result, _) in zip(drafts, targets, strict=True):
                with failing_to("write", path):
                    chunks = [*result.shape[: result.is_coords], *tile]
                    writes.append(create(draft, result, chunks, note))
                    running.touch()
            job = _Job(__version__, plan, tile, work, targets, writes, running)
            scheduler.run(client, _portable(job), prod(job.grid), progress, stop=running.unlink)


class _Job(NamedTuple):
    """All that a worker needs to know."""

    version: str
    plan: Plan
    tile: list[int]
    work: Work
    targets: Sequence[Target]
    writes: list[Write]  # into Zarr arrays, with one chunk for each tile
    running: Path  # exists while the run lasts, and only for a machine that shares the folder

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(map(ceil_div, self.plan.out_shape, self.tile))

    def __call__(self, tiles: range, check_files: Callable[[], None]) -> None:
        """Runs on a worker. A tile replaces whole chunks, so doing it twice does no harm."""
        if self.version != __version__:
            raise ImportError(f"it has maxpool {__version__}, and the client has {self.version}")
        for block in map(self._block, tiles):
            parts = self.work(block, threads=1)
            check_files()
            for target, write, cells in zip(self.targets, self.writes, parts, strict=True):
                with failing_to("write", target.path):
                    write(target.box(block), cells)

    def _block(self, number: int) -> Block:
        corner = np.multiply(np.unravel_index(number, self.grid), self.tile).tolist()
        parts = zip(corner, self.tile, self.plan.out_shape, strict=True)
        return self.plan.block([slice(at, min(at + size, end)) for at, size, end in parts])


def _portable(job: _Job) -> Callable[[range], str | None]:
    """`job` as a function that returns its complaint, if any, and travels without maxpool.

    The scheduler unpickles each task, and need not have maxpool; a worker that lacks it can say so.
    """
    pickled = pickle.dumps(job)
    files = job.targets[0].result.source.files
    # The input and any mask. A mosaic has too many files to try them all.
    ends = map(str, files[:1] + files[-1:])
    needed = {path: path for path in ends if os.path.isabs(path) and not path.startswith("/vsi")}
    needed[str(job.running)] = job.targets[0].path

    def check_files() -> None:
        """Zarr would read a missing store as its fill value, and write to a new one."""
        for path, name in needed.items():
            if not os.path.exists(path):
                raise OSError(f"it cannot see {name}; the workers must share the file system")

    def pool_tiles(tiles: range) -> str | None:
        try:
            check_files()  # first, because unpickling may open them
            pickle.loads(pickled)(tiles, check_files)
        except ImportError as error:
            return f"{error}; install the same maxpool[dask] on every worker"
        except Exception as error:
            return str(error) or type(error).__name__
        return None

    return pool_tiles
