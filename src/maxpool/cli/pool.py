"""`maxpool pool`: shrink a table, an array or a raster."""

from __future__ import annotations

import re
from typing import Any

import click

from . import file_options, jobs, options


def _parse_resolution(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        lengths = tuple(map(float, re.split("[xX×]", text)))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a length; give one like 30, or 30x60") from None
    return lengths if len(lengths) > 1 else lengths[0]


@click.command("pool", short_help="Shrink a table, array or raster to each window's maximum.")
@click.argument("paths", metavar="INPUT [OUTPUT]", nargs=-1, required=True)
@file_options.window
@click.option(
    "--size", metavar="HxW", type=options.Size(), help="The size of the result, in place of -k."
)
@click.option(
    "--resolution",
    metavar="R",
    callback=_parse_resolution,
    help="The result's pixel size in map units, in place of -k.",
)
@options.stride
@click.option(
    "--padding",
    type=options.Size(least=0),
    default=0,
    help="Add this many missing cells at each edge before pooling.",
)
@click.option("--trim", is_flag=True, help="Drop the partial windows at the edges.")
@click.option(
    "--axes",
    metavar="A,B",
    callback=options.parse_axes,
    help="The axes to pool, by name or counted from 0.  "
    "[default: the north-south and east-west axes, or else the last two]",
)
@file_options.minimum
@file_options.bands
@file_options.bbox
@file_options.masks
@file_options.reading
@click.option("--coords", metavar="FILE", help="Write each maximum's row and column in the input.")
@click.option(
    "--offsets", metavar="FILE", help="Write each maximum's position within its window, for unpool."
)
@click.option(
    "--preview", metavar="FILE.png", help="Draw the result, and circle its strongest peaks."
)
@file_options.tables
@file_options.into
@file_options.scheduler
@options.overwrite
@options.quiet
def command(paths: tuple[str, ...], into: str | None, **flags: Any) -> None:
    """Keep the largest value of each window of a table, array or raster.

    Give one of -k, --size and --resolution. Missing cells are skipped.

    INPUT is a text table, a NumPy, NetCDF, HDF5 or Zarr file, any raster that GDAL reads, or - for
    standard input. The extension of OUTPUT picks its format: .txt, .csv, .tsv, .npy, .nc, .zarr,
    .tif or .png. Without OUTPUT, the result is printed as a table.

    \b
    Examples:
      maxpool pool scene.tif small.tif -k 8 --preview small.png
      maxpool pool scene.tif small.tif -k 8 --coords where.tif
      maxpool pool scenes/*.tif --into small --resolution 300 --mask land.tif
      maxpool pool table.csv -k 3 -s 1 --padding 1
      maxpool pool photo.npy small.npy -k 2 --axes 0,1
    """
    if into is None:
        path, output = jobs.input_and_output(paths, "--into")
        jobs.run_job("pool", "Pooling", path, "-" if output is None else output, **flags)
    else:
        jobs.run_job("pool", "Pooling", paths, into=into, **flags)
