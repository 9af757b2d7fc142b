"""Detect truncated classic NetCDF files, whose missing end netCDF4 reads as zeros.

netCDF4 does notice truncation in a file that it is given as a memory map. But it then also refuses
half of all small, complete files, with the same error. So the header is parsed here.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from math import prod
from typing import Any, BinaryIO

from ...reporting import check_length

_NETCDF_TYPE_BYTES = (0, 1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8)


def check_complete(path: str) -> None:
    with open(path, "rb") as file:
        check_length(os.path.getsize(path), _netcdf_bytes(file))


def _netcdf_bytes(file: BinaryIO) -> int:
    """Return the offset at which the last variable ends."""
    magic = file.read(4)
    count_bytes, offset_bytes = 8 if magic[3] == 5 else 4, 4 if magic[3] == 1 else 8

    def number(size: int = count_bytes) -> int:
        if len(digits := file.read(size)) < size:
            raise OSError("it is truncated within its header")
        return int.from_bytes(digits, "big")

    def skip(item_bytes: int = 1) -> None:
        file.seek(_padded(number() * item_bytes), os.SEEK_CUR)

    def named_list(item: Callable[[], Any]) -> list[Any]:
        number(4)  # Skip the tag that says what kind of list this is.
        items = []
        for _ in range(number()):
            skip()
            items.append(item())
        return items

    def attribute() -> None:
        skip(_NETCDF_TYPE_BYTES[number(4)])

    def variable() -> tuple[int, int, bool]:
        # The header gives the unlimited ("record") dimension the length 0.
        shape = [dimensions[number()] for _ in range(number())]
        named_list(attribute)
        size = _NETCDF_TYPE_BYTES[number(4)] * prod(filter(None, shape))
        number()  # Skip the stored size, which overflows for large variables.
        return number(offset_bytes), size, 0 in shape

    records = number()
    dimensions = named_list(number)
    named_list(attribute)
    variables = named_list(variable)
    sizes = [size for _, size, in_records in variables if in_records]
    record_bytes = sum(map(_padded, sizes)) if len(sizes) > 1 else sum(sizes)
    later_records = (records - 1) * record_bytes
    return max((at + size + later_records * repeats for at, size, repeats in variables), default=0)


def _padded(size: int) -> int:
    return size + -size % 4
