"""Copies of rasters that keep their hot spots when zoomed out."""

from __future__ import annotations

from .. import extras
from ..files import registry as formats
from ..files.reporting import Note, Progress
from . import batches
from .arguments import Paths, StrPath, ignore, notes, open_input, path_list


def overviews(
    inputs: Paths,
    output: StrPath | None = None,
    *,
    nodata: float | None = None,
    variable: str | None = None,
    into: StrPath | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    progress: Progress = ignore,
) -> None:
    """Write a lossless Cloud Optimized GeoTIFF whose levels 2, 4, ... hold maxima.

    Args:
        inputs: A path, or with `into` any number of them.
        output: The GeoTIFF to write.
        nodata: A stored value to skip, in place of the declared one.
        variable: Which array to read, of a file that has several.
        into: Instead of `output`, a folder for one GeoTIFF for each input, of the same stem.
    """

    def write(path: str, output: str, note: Note, progress: Progress) -> None:
        extras.require("rasterio", "writing overviews")
        from ..files.formats.rasters.cog import write_overviews

        with open_input(path, note, nodata=nodata, variable=variable) as source:
            write_overviews(source, output, overwrite=overwrite, note=note, progress=progress)

    paths = path_list(inputs)
    batches.write_each(paths, output, into, formats.GEOTIFFS, write, notes(quiet), progress)
