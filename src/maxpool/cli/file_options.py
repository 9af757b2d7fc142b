"""What the commands that work on files share."""

from __future__ import annotations

from typing import Any

import click

from .options import Size


class Number(click.ParamType):
    """An int where the text is one, since a float cannot hold every 64-bit integer."""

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
    """A repeated flag adds to its list."""
    return [
        Number().convert(part, param, ctx) for text in texts for part in text.split(",")
    ] or None


def _only_once(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> str | None:
    if len(texts) > 1:
        raise click.BadParameter("give it only once")
    return texts[0] if texts else None


def masks(command: Any) -> Any:
    """The options that hide cells."""
    text = "Work only inside polygons, or a raster's non-zero cells. Repeatable."
    command = click.option("--within", metavar="FILE", multiple=True, help=text)(command)
    for name, metavar, callback, text in [
        ("-bits", "B,...", _parse_numbers, "Only cells with any of these bits, from 0, are marks."),
        ("-values", "V,...", _parse_numbers, "Only cells of these values are marks."),
        (
            "-each",
            "OLD=NEW",
            None,
            "Each input's own mask: its path, with NEW for OLD. Repeatable.",
        ),
        ("", "FILE", None, "Skip what polygons or a raster's non-zero cells mark. Repeatable."),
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
    """Add the options that settle what a table leaves unclear."""
    text = "The decimal mark of a table whose cells do not show it."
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
        help="A stored value to skip, or none, in place of what the file declares.",
    ),
    click.option("--scale", metavar="S", type=Number(), help="Multiply the stored values by this."),
    click.option(
        "--offset", metavar="O", type=Number(), help="Then add this. Both replace the file's own."
    ),
    click.option(
        "--stored", is_flag=True, help="Give stored values, without a scale or NaN for nodata."
    ),
]
window = click.option("-k", "--window", type=Size(), help="Window: 8, or 8x4 (rows first).")
minimum = click.option("--min", is_flag=True, help="Keep the smallest value instead.")
bands = click.option(
    "--band", metavar="B,...", callback=parse_bands, help="The bands to use, counted from 1."
)
band_each = click.option(
    "--band-each",
    metavar="OLD=NEW",
    multiple=True,
    help="Add the bands of each input's path with NEW for OLD. Repeatable.",
)
bbox = click.option(
    "--bbox",
    metavar="W,S,E,N",
    multiple=True,
    callback=_only_once,
    help="Work only on this box, in degrees of longitude and latitude.",
)
into = click.option(
    "--into", metavar="FOLDER", help="Take every path as an input, and write the outputs here."
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers. They write .zarr."
)
dates = click.option(
    "--dates", metavar="PATTERN", help="Where the date stands in each path, as in tmax_%Y-%m."
)
year_start = click.option(
    "--year-start",
    metavar="MONTH",
    type=click.IntRange(1, 12),
    help="With --every year, the month in which a year begins.",
)
