"""The writer of every suite's Markdown tables."""

from collections.abc import Iterable
from statistics import geometric_mean


class Table:
    """A table that prints each row as soon as it is measured. A float gets two decimals."""

    def __init__(self, *titles: str) -> None:
        self.width = len(titles)
        print()
        self.row(*titles)
        self.row(*["---"] * self.width)

    def row(self, *cells: object) -> None:
        if len(cells) != self.width:
            raise ValueError(f"the table has {self.width} columns, but the row has {len(cells)}")
        texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
        print("|", " | ".join(texts), "|", flush=True)


def factor(ratio: float, decimals: int = 2) -> str:
    """Write a ratio as in `1.50×`."""
    return f"{ratio:.{decimals}f}×"


def mean_factor(ratios: Iterable[float], decimals: int = 2) -> str:
    """Write the geometric mean of the ratios in bold, or a dash if there are none."""
    ratios = list(ratios)
    return f"**{factor(geometric_mean(ratios), decimals)}**" if ratios else "–"
