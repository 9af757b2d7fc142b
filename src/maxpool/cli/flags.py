"""Rewrite the argument names in the library's messages as command-line flags.

A message of the library names an argument in backticks, as in "give `over`" or "pass `top='all'`".
The command shows those as --over and --top all.
"""

from __future__ import annotations

import re
from contextlib import suppress

import click

_ARGUMENT = re.compile(r"`(\w+)(?:=([^`]+))?`")

# Maps argument names to flags. It is global because worker threads cannot see Click's context.
_flags: dict[str, str] = {}
# The names of the options that take a size, which the command line writes as 8x4 and not as 8,4.
_sizes: set[str] = set()


def use_flags_of(command: click.Command) -> None:
    _flags.clear()
    _sizes.clear()
    _flags.update(inputs="INPUT", output="OUTPUT")
    for parameter in command.params:
        if isinstance(parameter, click.Option) and parameter.name:
            _flags[parameter.name] = "/".join(sorted(parameter.opts, key=len))
            if parameter.type.name == "size":
                _sizes.add(parameter.name)


def with_flags(message: str) -> str:
    return _ARGUMENT.sub(_spelled, message)


def _spelled(match: re.Match[str]) -> str:
    from ast import literal_eval

    name, text = match.groups()
    if name not in _flags:
        return match[0]
    if text in (None, "True"):
        return _flags[name]
    with suppress(ValueError, SyntaxError):
        value = literal_eval(text)
        separator = "x" if name in _sizes else ","
        text = separator.join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    return f"{_flags[name].rpartition('/')[2]} {text}"
