"""`maxpool overviews`: a pyramid that keeps its hot spots when zoomed out."""

from __future__ import annotations

from typing import Any

import click

from . import file_options, jobs, options


@click.command("overviews")
@click.argument("paths", metavar="INPUT OUTPUT", nargs=-1, required=True)
@file_options.bbox
@file_options.reading
@file_options.into
@file_options.scheduler
@options.overwrite
@options.quiet
def command(paths: tuple[str, ...], into: str | None, **flags: Any) -> None:
    """Copy a raster, and add zoom levels that keep hot spots.

    OUTPUT is a Cloud Optimized GeoTIFF (.tif) or a Zarr store (.zarr). The full resolution is
    copied without loss. Each further level is half as wide as the one before and holds maxima, and
    the last has at most 256 pixels a side.

    \b
    Examples:
      maxpool overviews scene.tif scene_cog.tif
      maxpool overviews scenes/*.jp2 --into cogs
      maxpool overviews s3://archive/heat.zarr s3://maps/heat.zarr
    """
    inputs, output = jobs.input_and_output(paths, "--into") if into is None else (paths, None)
    jobs.run_job("overviews", "Building levels", inputs, output, into=into, **flags)
