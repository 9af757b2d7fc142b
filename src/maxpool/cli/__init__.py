"""The `maxpool` program. Each name in `_COMMANDS` is a module that defines a Click `command`."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

from .. import __version__, extras
from . import errors, flags, notes, options

_FILE_COMMANDS = ("pool", "peaks", "composite", "zones", "overviews", "unpool")
_COMMANDS = (*_FILE_COMMANDS, "sum", "grid", "argmax", "export", "info")


class _LazyGroup(click.Group):
    """A Click group that imports only the module of the command that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command = import_module(f".{cmd_name}", __name__).command
        flags.use_flags_of(command)
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "--version", message="maxpool %(version)s")
@options.quiet
def program() -> None:
    """Exact, fast max pooling that says where every maximum is.

    \b
    Examples:
      maxpool pool scene.tif small.tif -k 8     shrink a scene, keep its hot spots
      maxpool peaks scene.tif --top 10          list the ten strongest
      maxpool pool table.csv -k 2x4             pool a table and print it
      echo '[[1, 3], [4, 2]]' | maxpool argmax -k 2

    Exit status: 0 done, 1 bad data or a failed read or write, 2 bad usage.
    """


def _expanded(word: str) -> list[str]:
    """Expand `~`, `*` and `?`, which the shells of Windows leave to the program.

    Click's own expansion also takes brackets for a pattern, and so would read or replace `s1.tif`
    in place of `s[1].tif`. No name on Windows can hold a `*` or a `?`.
    """
    import glob

    if word.startswith(("~/", "~\\")):
        word = os.path.expanduser(word)
    is_pattern = ("*" in word or "?" in word) and "://" not in word
    return (is_pattern and sorted(glob.glob(word.replace("[", "[[]"), recursive=True))) or [word]


def main(args: Sequence[str] | None = None) -> NoReturn:
    """Run the program on `args`, by default the process's own, and exit."""
    notes.set_quiet(False)
    if args is None:
        extras.skip_unused_imports()
        # Collect garbage less often. Imports and polygons create many long-lived objects, and by
        # default Python would scan for garbage after every 700 new ones.
        gc.set_threshold(50_000)
    words = sys.argv[1:] if args is None else args
    if args is None and sys.platform == "win32":
        words = [name for word in words for name in _expanded(word)]
    status = errors.exit_status(lambda: program.main(words, "maxpool", standalone_mode=False))
    if args is None:
        gc.freeze()  # Skip garbage collection at exit, which would take a fifth of a short run.
    sys.exit(status)
