"""Options and parsers shared by the commands that work on files."""

from __future__ import annotations

from typing import Any

import click

from .options import Size


class Number(click.ParamType):
    """Parses a number as an int if possible, since a float cannot hold every 64-bit integer."""

    name = "number"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        for kind in (int, float):
            try:
                return kind(str(value).replace("−", "-"))
            except ValueError:
                continue
        self.fail(f"{value!r} is not a number", param, ctx)


def parse_bands(ctx: click.Context, param: click.Parameter, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of bands, such as 4,3,2") from None


def _parse_numbers(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> Any:
    """Parse comma-separated numbers from every use of a flag into one list, or return None."""
    return [
        Number().convert(part, param, ctx) for text in texts for part in text.split(",")
    ] or None


def _only_once(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> str | None:
    if len(texts) > 1:
        raise click.BadParameter("give it only once")
    return texts[0] if texts else None


def masks(command: Any) -> Any:
    """Add the options that hide cells to a command: --within and the --mask options."""
    text = "Use only the pixels inside these polygons, or non-zero in this raster. Repeatable."
    command = click.option("--within", metavar="FILE", multiple=True, help=text)(command)
    for name, metavar, callback, text in [
        (
            "-bits",
            "B,...",
            _parse_numbers,
            "Skip only pixels whose mask has one of these bits set, counted from 0.",
        ),
        (
            "-values",
            "V,...",
            _parse_numbers,
            "Skip only the pixels where the mask has one of these values.",
        ),
        (
            "-each",
            "OLD=NEW",
            None,
            "Find each input's own mask by replacing OLD with NEW in its path, as in B04=SCL. "
            "If repeated, all replacements are made in that one path.",
        ),
        (
            "",
            "FILE",
            None,
            "Skip the pixels inside these polygons, or non-zero in this raster. Repeatable.",
        ),
    ]:
        about: dict[str, Any] = {"metavar": metavar, "callback": callback, "help": text}
        command = click.option(f"--mask{name}", multiple=True, **about)(command)
    return command


def _parse_nodata(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    return "none" if text.lower() == "none" else Number().convert(text, param, ctx)


def reading(command: Any) -> Any:
    """Add the options that say how to read a file, which become the job's `ReadOptions`."""
    for option in reversed(_READING):
        command = option(command)
    return command


def tables(command: Any) -> Any:
    """Add the options for ambiguous text tables: --decimal, --skip-rows and --skip-columns."""
    text = "The decimal mark, for a table in which a number such as 1,234 is ambiguous."
    command = click.option("--decimal", type=click.Choice([".", ","]), help=text)(command)
    for name, unit in (("column", "columns"), ("row", "lines")):
        text = f"Ignore a table's first N {unit}. With 0, its first {name} of numbers is data."
        option = click.option(f"--skip-{name}s", metavar="N", type=click.IntRange(0), help=text)
        command = option(command)
    return command


_READING = [
    click.option(
        "--variable", metavar="NAME", help="Which array, GRIB parameter or radar quantity to read."
    ),
    click.option(
        "--nodata",
        metavar="V",
        callback=_parse_nodata,
        help="Treat this stored value as missing, in place of the file's nodata value. "
        "'none' ignores the file's nodata value.",
    ),
    click.option(
        "--scale",
        metavar="S",
        type=Number(),
        help="Use this scale in place of the file's: physical value = stored value * S + O.",
    ),
    click.option(
        "--offset",
        metavar="O",
        type=Number(),
        help="Use this offset in place of the file's. If the file has a scale too, give both.",
    ),
    click.option(
        "--stored",
        is_flag=True,
        help="Write the values as they are stored, without scale and offset, to a table, a list "
        "or a .npy file. A .npy file also keeps the nodata value.",
    ),
]
window = click.option(
    "-k", "--window", type=Size(), help="The window's size: 8, or 8x4 for 8 rows and 4 columns."
)
minimum = click.option("--min", is_flag=True, help="Keep the smallest value instead.")
bands = click.option(
    "--band", metavar="B,...", callback=parse_bands, help="The bands to use, counted from 1."
)
band_each = click.option(
    "--band-each",
    metavar="OLD=NEW",
    multiple=True,
    help="Read further bands from the file whose path is the input's with OLD replaced by NEW, "
    "as in B4=B5. Repeatable.",
)
bbox = click.option(
    "--bbox",
    metavar="W,S,E,N",
    multiple=True,
    callback=_only_once,
    help="Work only on this box: its west, south, east and north edges in degrees.",
)
into = click.option(
    "--into", metavar="FOLDER", help="Take several inputs, and write an output for each here."
)
scheduler = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Run on the Dask cluster at this address. A raster output has to be .zarr.",
)
dates = click.option(
    "--dates",
    metavar="PATTERN",
    help="Read each file's date from its path by this strptime pattern, such as tmax_%Y-%m.",
)
year_start = click.option(
    "--year-start",
    metavar="MONTH",
    type=click.IntRange(1, 12),
    help="With --every year, the month in which a year begins.",
)
