"""`maxpool composite`: each pixel's maximum over layers."""

from __future__ import annotations

from typing import Any

import click

from . import file_options, jobs, options


@click.command("composite", short_help="Keep each pixel's largest value over time or across files.")
@click.argument("paths", metavar="INPUT...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="OUTPUT", required=True, help="The file to write.")
@click.option(
    "--over",
    metavar="AXIS,...",
    help="The axes to take the maximum over. 'input' means across the files.",
)
@click.option(
    "--every",
    type=click.Choice(["day", "month", "season", "year"]),
    help="Take the maximum over time within each such period.",
)
@file_options.year_start
@file_options.dates
@click.option(
    "--by",
    metavar="B[,B]",
    callback=file_options.parse_bands,
    help="Take all of a pixel's bands from the step in which band B is highest. "
    "With B1,B2, rank the steps by (B1-B2)/(B1+B2), as for NDVI.",
)
@click.option(
    "--mosaic", is_flag=True, help="Combine scenes that cover different areas of one pixel grid."
)
@click.option(
    "--which",
    metavar="FILE",
    help="Write which step held each maximum, counted from 0; -1 for none.",
)
@click.option(
    "--when", metavar="FILE", help="Write the date of each maximum, as CF time or YYYYMMDD[hhmmss]."
)
@click.option(
    "--count", metavar="FILE", help="Write how many steps had a valid value at each pixel."
)
@click.option(
    "--min-count",
    metavar="N",
    type=click.IntRange(0),
    default=1,
    help="Make a result missing where fewer than N steps have a valid value.",
)
@file_options.minimum
@file_options.bands
@file_options.band_each
@file_options.bbox
@file_options.masks
@file_options.reading
@file_options.scheduler
@options.overwrite
@options.quiet
def command(paths: tuple[str, ...], output: str, **flags: Any) -> None:
    """Keep each pixel's largest value over time, over other axes, or across files.

    Without --over, the maximum of one input is taken over a microscope's z, over time, or over the
    only axis besides rows and columns. Several inputs are joined along time if their times differ.
    Otherwise each band's maximum is taken across the files.

    A step, below, is one of the things compared: a time step, a z plane or a file.

    \b
    Examples:
      maxpool composite july/*.tif -o hottest.tif --which day.tif
      maxpool composite 20*.nc -o coldest.nc --min --every year --when day.nc
      maxpool composite scenes/*.tif -o greenest.tif --by 4,3 --mosaic
    """
    jobs.run_job("composite", "Compositing", paths, output, **flags)
