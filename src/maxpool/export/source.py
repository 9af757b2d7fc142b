"""Export a pooling kernel as portable C99 source, from the template `kernel.c.in`, without LLVM.

Every cell is mapped to an unsigned integer that sorts in the same order, its rank. So one
comparison serves all types and options.

In the template, `@if FEATURES`, `@else` and `@end` select blocks, a trailing `@FEATURE` selects one
line, and `!` negates a feature. The prefixes `pool_` and `POOL_` are replaced by the exported
function's name.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from importlib import resources
from string import Template

from .. import dtypes
from . import header
from .function import C_TYPES, Function

_BLOCK_BYTES = 1024  # bytes of each input row pooled at once; half or twice this is as fast
_MOST_STACK_BYTES = 4096
# If windows do not overlap and their sides are at most this long, the C code visits each window in
# turn. That is faster than pooling one axis and then the other.
_SMALL_WINDOW, _SMALL_FLOAT_WINDOW = 4, 2


def text(function: Function) -> str:
    name, is_float = function.name, dtypes.is_float(function.dtype)
    block, copied = _block(function), is_float and function.positions
    features = {
        "float": is_float, "min": function.minimum, "nodata": function.nodata_bits,
        "partial": function.partial, "positions": function.positions,
        "indices": function.positions == "indices", "offsets": function.positions == "offsets",
        "copied": copied, "located": function.positions == "indices" or (copied and block),
        "two_pass": block,
    }  # fmt: skip
    template = resources.files(__package__).joinpath("kernel.c.in").read_text("ascii")
    code = "".join(_chosen_lines(template, features))
    prefixes = {"pool": name, "POOL": name.upper()}
    code = re.sub(r"\b(pool|POOL)(?=_)", lambda match: prefixes[match[0]], code)
    return Template(code).substitute(
        _bit_patterns(function),
        name=name,
        pooling="Min" if function.minimum else "Max",
        sizes=header.size_macros(function),
        block=block,
        span=_span(function, block),
        cell_type=C_TYPES[function.type_name].replace("bool", "_Bool"),
        rank_type=f"uint{8 * function.dtype.itemsize}_t",
        offset_type=C_TYPES[function.offset_dtype.name],
        rows="rows" if function.partial else f"{name.upper()}_WINDOW_HEIGHT",
        positions=function.positions,
    )


def _chosen_lines(template: str, features: dict[str, object]) -> Iterator[str]:
    def holds(words: list[str]) -> bool:
        return all(bool(features[word.lstrip("!")]) != word.startswith("!") for word in words)

    branches: list[bool] = []
    for line in template.splitlines():
        if line.startswith("@if "):
            branches.append(holds(line.split()[1:]))
        elif line == "@else":
            branches[-1] = not branches[-1]
        elif line == "@end":
            branches.pop()
        else:
            code, *words = line.split(" @")
            if all(branches) and holds(words):
                yield code + "\n"


def _span(function: Function, windows: int) -> int:
    return (windows - 1) * function.stride[1] + function.window[1]


def _block(function: Function) -> int:
    """Return how many adjacent windows the generated C code pools together as one block.

    A block is pooled in two passes, one for each axis. The result 0 means one plain loop instead.
    """
    small = _SMALL_FLOAT_WINDOW if dtypes.is_float(function.dtype) else _SMALL_WINDOW
    is_small = all(
        k <= min(s, small) for k, s in zip(function.window, function.stride, strict=True)
    )
    if is_small and function.channels == 1 and not function.partial:
        return 0
    cell_bytes = function.dtype.itemsize
    fitting = _BLOCK_BYTES // (function.stride[1] * function.channels * cell_bytes)
    block = 1 << max(fitting.bit_length() - 1, 0)  # a power of two fills whole vectors
    cell_bytes += function.offset_dtype.itemsize * bool(function.positions)
    fits = _span(function, block) * function.channels * cell_bytes <= _MOST_STACK_BYTES
    return block if fits else 0


def _bit_patterns(function: Function) -> dict[str, str]:
    """Return the C literals that the template needs to map cells to sortable unsigned integers."""
    width = 8 * function.dtype.itemsize
    sign, ones = 1 << width - 1, (1 << width) - 1
    nodata = int.from_bytes(function.nodata_bits, sys.byteorder)

    def literal(bits: int) -> str:
        return f"0x{bits:0{width // 4}X}u"

    if dtypes.is_float(function.dtype):
        flip, magnitude = sign * function.minimum, nodata & ~sign
        infinity = int.from_bytes(dtypes.highest(function.dtype).tobytes(), sys.byteorder)
        test = f" || word.bits == {literal(nodata)}" if magnitude else " || magnitude == 0"
        own = {"infinity": literal(infinity), "or_nodata": test if magnitude <= infinity else ""}
    else:
        flip = (sign if function.dtype.kind == "i" else 0) ^ (ones if function.minimum else 0)
        own = {"nodata_order": literal(nodata ^ flip)}
    return own | {
        "sign": literal(sign), "sign_shift": str(width - 1), "magnitude": literal(sign - 1),
        "ones": literal(ones), "nodata": literal(nodata),
        "flip": f" ^ {literal(flip)}" if flip else "",
    }  # fmt: skip
