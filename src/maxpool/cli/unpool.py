"""`maxpool unpool`: put pooled maxima back where they came from."""

from __future__ import annotations

from typing import Any

import click

from . import file_options, jobs, options


@click.command("unpool")
@click.argument("values")
@click.argument("offsets")
@click.argument("output")
@file_options.window
@options.stride
@click.option("--padding", type=options.Size(least=0), help="The padding that was used in pooling.")
@click.option(
    "--like", metavar="FILE", help="A file on the original grid. --variable applies to this file."
)
@file_options.reading
@options.overwrite
@options.quiet
def command(values: str, offsets: str, output: str, **flags: Any) -> None:
    """Put each maximum back into its own pixel; the rest are missing.

    VALUES is the result of `pool`, and OFFSETS is the file that its --offsets wrote. A GeoTIFF of
    offsets records the windows and the original grid. For a .npy file, give the window with -k and
    the grid with --like. Without --like, no window is taken to have overhung the edge.

    \b
    Examples:
      maxpool unpool values.tif offsets.tif scene.tif
      maxpool unpool values.npy offsets.npy scene.tif -k 16 --like earlier.tif --nodata 65535
    """
    jobs.run_job("unpool", "Unpooling", values, offsets, output, **flags)
