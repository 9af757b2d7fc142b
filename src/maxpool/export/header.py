"""The C header of an exported kernel."""

from __future__ import annotations

import re

from .. import dtypes
from .function import C_TYPES, Function

# The keywords of C and C++, and names that compilers or the standard headers define.
_TAKEN = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return
co_yield compl concept const const_cast consteval constexpr constinit continue decltype default
delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline
int linux long main memcpy memset mutable namespace new noexcept not not_eq NULL nullptr offsetof
operator or or_eq private protected public register reinterpret_cast requires restrict return short
signed sizeof static static_assert static_cast std struct switch template this thread_local throw
true try typedef typeid typename typeof typeof_unqual union unix unsigned using virtual void
volatile while xor xor_eq
"""


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        problem = "is not a C identifier"
    elif name in _TAKEN.split() or re.fullmatch(
        r"_[A-Z_].*|(u?int|char|wchar|size|ptrdiff)\w*_t", name
    ):
        problem = "is reserved in C or C++"
    else:
        return
    raise ValueError(
        f"the function takes its name from the file, and {name!r} {problem}; "
        "use letters, digits and underscores, as in pool_2x2.o"
    )


def size_macros(function: Function) -> str:
    """Return the C macros for the window, stride and output size.

    The exported C source repeats these macros, so that it compiles without the header.
    """
    macro = function.name.upper()
    least_height, least_width = (
        function.least_frame
        if function.partial
        else (f"{macro}_WINDOW_HEIGHT", f"{macro}_WINDOW_WIDTH")
    )
    edges = "kept" if function.partial else "dropped"
    return f"""\
#define {macro}_WINDOW_HEIGHT {function.window[0]}
#define {macro}_WINDOW_WIDTH {function.window[1]}
#define {macro}_STRIDE_HEIGHT {function.stride[0]}
#define {macro}_STRIDE_WIDTH {function.stride[1]}
#define {macro}_CHANNELS {function.channels}

/* The output's rows and columns. There is no padding, and partial windows are {edges}. */
#define {macro}_OUT_HEIGHT(height) \\
    ((height) < {least_height} ? 0 \\
        : ((height) - {least_height}) / {macro}_STRIDE_HEIGHT + 1)
#define {macro}_OUT_WIDTH(width) \\
    ((width) < {least_width} ? 0 \\
        : ((width) - {least_width}) / {macro}_STRIDE_WIDTH + 1)"""


def text(function: Function) -> str:
    name, cell = function.name, C_TYPES[function.type_name]
    pooling, extreme = ("Min", "smallest") if function.minimum else ("Max", "largest")
    parameter, positions = _positions(function)
    return f"""\
/* {pooling} pooling, written by `maxpool export`.
 * {_cell_comment(function)}
 * The code allocates nothing, keeps no state and starts no thread. */
#ifndef MAXPOOL_{name}_H
#define MAXPOOL_{name}_H

{"#include <stdbool.h>" * (cell == "bool")}
#include <stdint.h>

{size_macros(function)}

#ifdef __cplusplus
extern "C" {{
#endif

/* Keep the {extreme} cell of each window, channel by channel.
 *
 * src         height x width x channels cells.
 * row_stride  cells from the start of one row to the next; at least width * channels.
 * values      out_height x out_width x channels cells, dense.{positions}
 * scratch     {name}_scratch_bytes(height, width) bytes, at any alignment; one for each
 *             concurrent call. It may be NULL where that size is 0.
 *
 * No two of these may overlap. Returns 0; where no window fits, there is nothing to write.
 * Returns 1, without touching memory, if height or width is below 1, row_stride is too
 * small, the frame has over 2^56 cells, or an array would exceed PTRDIFF_MAX bytes. */
int {name}(const {cell} *src, int64_t height, int64_t width, int64_t row_stride,
    {cell} *values, {parameter}void *scratch);

int64_t {name}_scratch_bytes(int64_t height, int64_t width);

#ifdef __cplusplus
}}
#endif

#endif
""".replace("\n\n\n", "\n\n")


def _cell_comment(function: Function) -> str:
    is_float, skips = dtypes.is_float(function.dtype), bool(function.nodata_bits)
    as_bits = is_float and function.dtype.itemsize == 2
    sentence = f"Cells are {function.type_name}" + ", passed as their 16 bits" * as_bits
    if not skips:
        return sentence + "; NaN wins" * is_float + "."
    skipped = f"{function.nodata}" + " or NaN" * (is_float and function.nodata == function.nodata)
    return (
        f"{sentence}. Those that are {skipped} are skipped,\n"
        f" * and a window of only such cells gets the value {function.nodata}."
    )


def _positions(function: Function) -> tuple[str, str]:
    """Return the C parameter that receives the positions, and its lines of documentation."""
    if not function.positions:
        return "", ""
    name = function.positions
    if name == "indices":
        c_type, meaning, empty = "int64_t", "row * width + column", -1
    else:
        c_type, empty = C_TYPES[function.offset_dtype.name], 0
        meaning = f"row * {function.window[1]} + column within its window"
    lines = f"""
 * {name}     laid out like values: each winner's {meaning}.
 *             Of equal cells the first in row-major order wins."""
    return f"{c_type} *{name}, ", lines + f" With no winner: {empty}." * bool(function.nodata_bits)
