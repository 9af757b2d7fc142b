"""`maxpool export`: write a pooling kernel as C source or as an object file."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from ..export import header, platforms, source
from ..export.function import C_TYPES, Function
from ..storage.publishing import Outputs
from . import notes, options
from .file_options import Number

# The largest window side, stride or channel count. The limit keeps their products from overflowing.
_MOST = 1 << 24


@click.command("export", short_help="Write a pooling function as C source or an object file.")
@click.argument("output", metavar="OUTPUT", type=click.Path(path_type=Path))
@click.option(
    "--target",
    "triple",
    metavar="TRIPLE",
    help=f"The platform of an object file: {', '.join(platforms.TRIPLES)}.",
)
@click.option(
    "--cpu",
    metavar="NAME",
    help="The processor, by LLVM's name for it.  [default: the target's baseline]",
)
@click.option(
    "--dtype",
    required=True,
    type=click.Choice(list(C_TYPES)),
    metavar="TYPE",
    help=f"The type of the pixels: {', '.join(C_TYPES)}.",
)
@options.window
@options.stride
@click.option(
    "--channels",
    type=click.IntRange(1, _MOST),
    default=1,
    metavar="C",
    help="The number of interleaved channels, such as 3 for RGB.  [default: 1]",
)
@click.option("--min", "minimum", is_flag=True, help="Keep each window's smallest cell.")
@click.option("--nodata", type=Number(), metavar="V", help="Skip this value, and NaN.")
@click.option("--partial", is_flag=True, help="Keep the partial windows at the edges.")
@click.option(
    "--argmax",
    is_flag=True,
    help="Also return each maximum's index in the whole image, in 8 bytes.",
)
@click.option(
    "--offsets",
    is_flag=True,
    help="Also return each maximum's position within its window, in 1 byte up to 16x16.",
)
@options.overwrite
@options.quiet
def command(
    output: Path,
    triple: str | None,
    cpu: str | None,
    dtype: str,
    window: int | tuple[int, ...],
    stride: int | tuple[int, ...] | None,
    channels: int,
    minimum: bool,
    nodata: float | None,
    partial: bool,
    argmax: bool,
    offsets: bool,
    overwrite: bool,
) -> None:
    """Write a pooling function as portable C source (.c) or an object file (.o), with a C header.

    The function takes its name from the file. No compiler is needed to export.

    \b
    Examples:
      maxpool export pool.c --dtype uint16 -k 8 --offsets
      maxpool export pool.o --target aarch64-linux-gnu --dtype uint16 -k 4 --argmax
      maxpool export pool.o --target armv7-none-eabihf --dtype uint16 -k 16 --partial --offsets
      maxpool export rgb.o --target x86_64-linux-gnu --cpu haswell --dtype uint8 -k 2 --channels 3
    """
    with _bad_usage():
        header.check_name(output.stem)
        if output.suffix.lower() == ".h":
            raise ValueError(
                f"{output} is the header's name; give {output.stem}.c or {output.stem}.o"
            )
        if argmax and offsets:
            raise ValueError("--argmax and --offsets are two forms of the positions; give one")
        function = Function(
            output.stem, dtype, _pair("-k", window), _pair("-s", stride or window), channels,
            "indices" if argmax else "offsets" if offsets else "", minimum, nodata, partial,
        )  # fmt: skip
        function.call_for()  # This raises ValueError if the type cannot hold the nodata value.
        if output.suffix.lower() == ".c":
            target = None
        elif triple is None:
            raise ValueError(
                f"an object needs --target, one of {', '.join(platforms.TRIPLES)}; "
                f"for any other processor, write {output.stem}.c"
            )
        else:
            target = platforms.target_for(triple, cpu)
    header_path = output.with_suffix(".h")
    with Outputs([], overwrite) as outputs:
        draft, header_draft = outputs.stage(output), outputs.stage(header_path)
        if target is None:
            draft.write_text(source.text(function), encoding="ascii")
        else:
            from ..export.objects import object_file  # Import late, since only objects need LLVM.

            draft.write_bytes(object_file(function, target))
        header_draft.write_text(header.text(function), encoding="ascii")
    if target is None and (triple or cpu):
        notes.note("--target and --cpu are ignored: C source suits any processor")
    made_for = "" if target is None else f" for {target.triple} ({target.cpu})"
    notes.note(f"wrote {output} and {header_path}{made_for}")


@contextmanager
def _bad_usage() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def _pair(flag: str, size: int | tuple[int, ...]) -> tuple[int, int]:
    sizes = (size, size) if isinstance(size, int) else size
    if len(sizes) != 2 or max(sizes) > _MOST:
        given = "x".join(map(str, sizes))
        raise ValueError(
            f"{flag} is {given}; give one size, or rows x columns, each at most {_MOST:,}"
        )
    return sizes[0], sizes[1]
