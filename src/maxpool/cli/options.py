"""Options that mean the same in every command."""

from __future__ import annotations

import re
from typing import Any

import click

from . import notes


class Size(click.ParamType):
    """Parses `8` as an int, and `8x4` as a tuple of rows and columns."""

    name = "size"

    def __init__(self, least: int = 1) -> None:
        self.least = least

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> int | tuple[int, ...]:
        if not isinstance(value, str):
            return value
        parts = re.split("[xX×]", value)
        if not all(re.fullmatch(r"\s*[+-]?[0-9]{1,100}\s*", part) for part in parts):
            self.fail(f"{value!r} is not a size; give one like 8, or 8x4 (rows first)", param, ctx)
        sizes = tuple(map(int, parts))
        if min(sizes) < self.least:
            self.fail(f"{value!r} is too small; give at least {self.least}", param, ctx)
        return sizes if len(sizes) > 1 else sizes[0]


def parse_axes(
    ctx: click.Context, param: click.Parameter, text: str | None
) -> list[int | str] | None:
    if text is None:
        return None
    parts = [part.strip() for part in text.split(",")]
    return [int(part) if re.fullmatch("[+-]?[0-9]{1,9}", part) else part for part in parts]


def _silence(ctx: click.Context, param: click.Parameter, given: bool) -> None:
    if given:
        notes.set_quiet(True)


quiet = click.option(
    "-q",
    "--quiet",
    is_flag=True,
    expose_value=False,
    callback=_silence,
    help="Print no notes and no progress.",
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace an existing output.")
window = click.option(
    "-k",
    "--window",
    type=Size(),
    required=True,
    help="The window's size: 8, or 8x4 for 8 rows and 4 columns.",
)
stride = click.option(
    "-s",
    "--stride",
    type=Size(),
    help="The distance from one window to the next.  [default: the window's size]",
)
text_input = click.argument("file", default="-")
