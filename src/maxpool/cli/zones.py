"""`maxpool zones`: the maximum of each polygon or label, with where and when it happened."""

from __future__ import annotations

from typing import Any

import click

from . import file_options, jobs, options


@click.command("zones")
@click.argument("paths", metavar="INPUT...", nargs=-1, required=True)
@click.option(
    "--zones",
    metavar="FILE",
    required=True,
    help="The zones: a vector file, or a raster in which each value other than 0 is a zone.",
)
@click.option(
    "-o", "--output", metavar="OUTPUT", default="-", help="A .csv, .geojson or .gpkg file to write."
)
@click.option(
    "--every",
    type=click.Choice(["day", "month", "season", "year"]),
    help="Give a row for each zone and such period.",
)
@file_options.year_start
@file_options.dates
@file_options.minimum
@click.option(
    "--all-touched",
    is_flag=True,
    help="Count every pixel that a zone touches, not only those whose centres are inside it.",
)
@file_options.bands
@file_options.band_each
@file_options.bbox
@file_options.masks
@file_options.reading
@file_options.scheduler
@options.overwrite
@options.quiet
def command(paths: tuple[str, ...], output: str, **flags: Any) -> None:
    """List each zone's largest value, where it is, and when.

    Prints CSV unless -o names a file. The columns are zone, the zone's attributes, period and
    band where they apply; then value, row, col, x, y, lon, lat and time, as far as they are known;
    then count, the number of valid cells. Several inputs are joined along time.

    \b
    Examples:
      maxpool zones dem.tif --zones districts.shp
      maxpool zones tmax_*.nc --zones countries.gpkg --every season -o hottest.gpkg
      maxpool zones depth.tif --zones buildings.gpkg --all-touched -o flooded.csv
    """
    jobs.run_job("zones", "Searching", paths, output, **flags)
