"""`maxpool peaks`: list the strongest local peaks of files."""

from __future__ import annotations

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
    "-o", "--output", metavar="FILE", help="Search every INPUT given, and write one list here."
)
@click.option(
    "--top",
    metavar="N",
    type=_Count(),
    default="auto",
    help="How many to list at most, or all.  "
    "[default: 100, but all with --threshold or --min-contrast]",
)
@click.option(
    "--threshold",
    type=file_options.Number(),
    help="The weakest value to list, with the band's scale and offset applied.",
)
@click.option(
    "--min-distance",
    type=options.Size(least=0),
    default=3,
    help="A peak beats every pixel within this many rows and columns.  [default: 3]",
)
@click.option(
    "--background",
    metavar="R",
    type=options.Size(),
    help="Rank peaks by their contrast with the pixels within R, excluding those within --guard.",
)
@click.option(
    "--guard",
    metavar="G",
    type=options.Size(least=0),
    help="Keep the pixels within G out of the background.  [default: the minimum distance]",
)
@click.option(
    "--min-contrast",
    metavar="C",
    type=file_options.Number(),
    help="The least contrast to list, in units of the background's noise.",
)
@click.option(
    "--smooth",
    metavar="K",
    type=options.Size(),
    default=1,
    help="Search the mean of the K x K pixels around each pixel. K is odd, and about a "
    "target's width.",
)
@click.option(
    "--flats",
    type=click.Choice(["tops", "first", "all"]),
    default="tops",
    help="Which equal pixels to list: one for each plateau that is a summit, the first in "
    "each window, or all.  "
    "[default: tops]",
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
    help="The layers to search, each alone, or all.  "
    "[default: every layer of a variable, or band 1 of a raster]",
)
@file_options.bbox
@file_options.masks
@file_options.dates
@click.option("--preview", metavar="FILE.png", help="Draw the band, the listed peaks numbered.")
@file_options.reading
@file_options.tables
@file_options.scheduler
@options.overwrite
@options.quiet
def command(paths: tuple[str, ...], output: str | None, **flags: Any) -> None:
    """List the strongest local peaks, and where they are on the map.

    Prints CSV, or writes a .csv, .geojson or .gpkg OUTPUT. The columns are row, col and value; then
    x, y, lon and lat of the pixel's centre as far as the file is georeferenced; then background
    and contrast with --background; file with -o; band and time with several layers; and
    smoothed with --smooth. With --axes, a column for each further axis comes first.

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
    jobs.run_job("peaks", "Searching", inputs, "-" if output is None else output, **flags)
