"""Read a table that is written as a JSON list of rows."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from ...tasks import exact_array
from .lines import Lines
from .problems import check_cells, quoted

_EXPECTED = "expected a list of rows of numbers, such as [[1, 2], [3, 4]]"


def parse_json(lines: Lines) -> np.ndarray:
    text = "\n".join(lines.texts).replace("−", "-").replace("\xa0", " ")
    check_cells("the JSON", text.count(","))
    rows = _load(text, lines)
    if not isinstance(rows, list) or not all(isinstance(row, list) for row in rows):
        raise ValueError(f"the JSON is not a list of lists; {_EXPECTED}")
    for i, row in enumerate(rows):
        if not set(map(type, row)) <= {int, float}:
            j = next(j for j, cell in enumerate(row) if type(cell) not in (int, float))
            raise ValueError(f"cell [{i}][{j}] is {_named(row[j])}; {_EXPECTED}")
    values = exact_array(rows)
    if "Infinity" not in text and np.isinf(values).any():
        i, j = np.argwhere(np.isinf(values))[0]
        raise ValueError(f"cell [{i}][{j}] is too large for a 64-bit float")
    return values


def _load(text: str, lines: Lines) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        where = f"line {lines.numbers[error.lineno - 1]}, column {error.colno}"
        raise ValueError(f"{where}: not valid JSON ({error.msg}); {_EXPECTED}") from None
    except RecursionError:
        raise ValueError(f"the JSON nests past the limit of 2 levels; {_EXPECTED}") from None
    except ValueError:  # Python refuses to parse an integer with thousands of digits
        raise ValueError("the JSON holds an integer far beyond 64 bits") from None


def _named(cell: Any) -> str:
    if isinstance(cell, list | dict):
        return "nested past the limit of 2 levels"
    if isinstance(cell, str):
        return f"the text {quoted(cell)}"
    return "empty (null)" if cell is None else json.dumps(cell)
