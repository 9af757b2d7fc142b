"""`maxpool peaks`: list the strongest local peaks of files."""

from __future__ import annotations

import os
from typing import Any

import click

from . import file_options, jobs, options


class _Count(click.ParamType):
    name = "count"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> int | str:
        if value not in ("all", "auto") and not str(value).strip().removeprefix("+").isdecimal():
            self.fail(f"{value!r} is neither a number from 0 up, nor all", param, ctx)
        return value if value in ("all", "auto") else int(value)


def _parse_bands(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
    return text if text == "all" else file_options.parse_bands(ctx, param, text)


@click.command("peaks")
@click.argument("paths", metavar="INPUT [OUTPUT]", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="Search several inputs, and write one list for them all here. - prints it.",
)
@click.option(
    "--top",
    metavar="N",
    type=_Count(),
    default="auto",
    help="The most peaks to list, or 'all'.  "
    "[default: 100, but all with --threshold or --min-contrast]",
)
@click.option(
    "--threshold",
    type=file_options.Number(),
    help="List only peaks of at least this value, after the file's scale and offset.",
)
@click.option(
    "--min-distance",
    type=options.Size(least=0),
    default=3,
    help="A peak has no higher pixel within this many rows and columns.  [default: 3]",
)
@click.option(
    "--background",
    metavar="R",
    type=options.Size(),
    help="Rank each peak by its contrast with its background: the pixels within R rows and "
    "columns of it, but beyond --guard.",
)
@click.option(
    "--guard",
    metavar="G",
    type=options.Size(least=0),
    help="Leave the pixels within G of a peak out of its background.  [default: --min-distance]",
)
@click.option(
    "--min-contrast",
    metavar="C",
    type=file_options.Number(),
    help="List only peaks that lie at least C times the background's noise above its mean. "
    "It needs --background.",
)
@click.option(
    "--smooth",
    metavar="K",
    type=options.Size(),
    default=1,
    help="Search the mean of the K x K pixels around each pixel. K is odd; about half the "
    "width of the smallest target works well.",
)
@click.option(
    "--flats",
    type=click.Choice(["tops", "first", "all"]),
    default="tops",
    help="What to list where neighbouring pixels are equal: one pixel of each plateau with "
    "nothing higher near it, the first in each window, or all of them.  [default: tops]",
)
@click.option(
    "--axes",
    metavar="A,...",
    callback=options.parse_axes,
    help="The axes to search along, by name or counted from 0.  [default: rows and columns]",
)
@click.option(
    "--band",
    metavar="B,...",
    callback=_parse_bands,
    help="The bands to search, counted from 1, or 'all'. Each is searched separately.  "
    "[default: every layer of a variable, or band 1 of a raster]",
)
@file_options.bbox
@file_options.masks
@file_options.dates
@click.option("--preview", metavar="FILE.png", help="Draw the band, and number the listed peaks.")
@file_options.reading
@file_options.tables
@file_options.scheduler
@options.overwrite
@options.quiet
def command(paths: tuple[str, ...], output: str | None, **flags: Any) -> None:
    """List the strongest local peaks, and where they are on the map.

    Prints CSV, or writes a .csv, .geojson or .gpkg OUTPUT, with these columns:

    \b
      z, ...                any other axis that --axes searches
      row, col, value       the pixel, counted from 0, and its value
      x, y, lon, lat        the pixel's centre, if the file is georeferenced
      background, contrast  with --background
      file                  with -o
      band, time            with several bands of one file, or --band all
      smoothed              with --smooth

    \b
    Examples:
      maxpool peaks scene.tif --top 10
      maxpool peaks radar.tif --smooth 11 --min-distance 30 --guard 15 --background 75 --top 20
      maxpool peaks */B12.tif -o fires.csv --threshold 1 --mask-each B12=SCL --mask-values 8,9
      maxpool peaks year.nc storms.geojson --bbox 160,-50,-170,-10
      maxpool peaks cells.ome.tif --axes z,y,x --min-distance 2x5x5 --band 2
    """
    inputs: str | tuple[str, ...] = paths
    if output is None:
        inputs, output = jobs.input_and_output(paths, "-o")
        if output and os.path.exists(output) and not output.lower().endswith(_list_suffixes()):
            raise click.UsageError(
                f"{output} cannot hold a list of peaks; to search several inputs, "
                "name the list with -o, or give -o - to print it"
            )
    jobs.run_job("peaks", "Searching", inputs, "-" if output is None else output, **flags)


def _list_suffixes() -> tuple[str, ...]:
    from ..formats.points import SUFFIXES  # Import late, so that --help starts quickly.

    return SUFFIXES
