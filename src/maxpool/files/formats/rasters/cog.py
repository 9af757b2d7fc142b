"""A Cloud Optimized GeoTIFF whose zoomed-out levels hold maxima."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.shutil

from .... import settings
from ....arguments import adaptive_plan, window_plan
from ....geometry import Block, ceil_div
from ....scenes.execute.tiling import stream
from ....scenes.winners import Winners, pool_block
from ...alignment import is_placed
from ...atomic import Outputs
from ...registry import stage
from ...reporting import Note, Progress, failing_to
from ...source import Result, Source
from . import gdal, geotiff
from .profile import layout_of
from .reading import RasterSource
from .sidecars import note_world_file
from .writing import as_bands, note_if_unplaced, scratch_folder, write_result

_COMPRESSING_SHARE = 0.5  # of the time, roughly; GDAL reports no progress through rasterio


def write_overviews(
    source: Source, output: str, *, overwrite: bool, note: Note, progress: Progress
) -> None:
    if len(source.shape) < 2:
        raise ValueError(f"{source.name} has shape {source.shape}; a raster has two or three axes")
    unchanged = Result(source, window_plan(source.shape, 1, axes=sorted(source.plane)))
    note_if_unplaced(source, note)
    levels = _level_shapes(unchanged.plan.pooled_shape)
    if not levels:
        note(f"{source.name} already fits {geotiff.BLOCK} pixels, so it needs no smaller level")

    def advance(share: float) -> None:
        progress(share * (1 - _COMPRESSING_SHARE) / (1 + len(levels)))

    with Outputs(source.files, overwrite) as outputs, failing_to("write", output):
        draft = stage(output, outputs)
        with scratch_folder(draft) as folder:
            full = folder / "full.tif"
            _copy(unchanged, full, advance)
            # GDAL takes NAME.ovr for the next level of NAME. Each level is pooled from the full
            # resolution: the windows of two levels nest only where the sizes halve exactly.
            with closing(RasterSource(str(full), None, note=lambda _: None)) as copy:
                for depth, shape in enumerate(levels, 1):
                    _pool_level(copy, shape, Path(f"{full}{'.ovr' * depth}"), advance)
            _compress(full, draft)
    progress(_COMPRESSING_SHARE)
    if not is_placed(source):
        note_world_file(output, note)


def _level_shapes(shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    levels = [shape]
    while max(levels[-1]) > geotiff.BLOCK:
        levels.append(tuple(ceil_div(size, 2) for size in levels[-1]))
    return levels[1:]


def _copy(result: Result, path: Path, progress: Progress) -> None:
    """Every sample as it is stored, also those that are hidden or half transparent."""
    source = result.source
    layout = layout_of(result)._replace(compressed=False)

    def read(block: Block, **_: Any) -> tuple[np.ndarray, np.ndarray | None]:
        return source.read(block.source), source.read_alpha(block.source)

    with geotiff.create(path, layout) as file:

        def take(block: Block, cells: tuple[np.ndarray, np.ndarray | None]) -> None:
            for bands in as_bands(result, layout, block.target, cells[0]):
                file.write(*bands, cells[1])

        stream(source, result.plan, read, take, progress)


def _pool_level(source: Source, shape: tuple[int, ...], path: Path, progress: Progress) -> None:
    result = Result(source, adaptive_plan(source.shape, shape, (-2, -1)))
    with geotiff.create(path, layout_of(result)) as file:

        def take(block: Block, pooled: Winners) -> None:
            write_result(file, result, block.target, pooled.values)

        stream(source, result.plan, partial(pool_block, source), take, progress)


def _compress(full: Path, path: Path) -> None:
    """One long call of GDAL's. On this thread it would put Ctrl-C off until its end."""

    def copy() -> None:
        with gdal.writing():
            rasterio.shutil.copy(
                full,
                path,
                driver="COG",
                overviews="FORCE_USE_EXISTING",
                blocksize=geotiff.BLOCK,
                compress="deflate",
                bigtiff="if_safer",
                num_threads=settings.default_threads(),
            )

    with ThreadPoolExecutor(1) as executor:
        try:
            executor.submit(copy).result()
        except KeyboardInterrupt:
            for part in full.parent.iterdir():
                os.truncate(part, 0)  # rasterio cannot cancel a copy, but a failed read ends it
            raise
