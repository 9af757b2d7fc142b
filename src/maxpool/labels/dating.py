"""Find the dates of a file's layers, from its time coordinate or else from its path."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from . import dates, named_dates
from .coordinates import Coordinate
from .dates import Dates
from .description import Description


def is_named_time(dim: str) -> bool:
    return dim.lower() in ("t", "time")


def dates_of(
    array: Description, file: str, pattern: str | None = None, layers: np.ndarray | None = None
) -> Dates:
    """Return the dates of `layers`, or of all layers, from the file's times or else its path.

    `pattern` is a strftime pattern for the date in the path.
    """
    if own := dates.layer_dates(array, file, layers):
        return own
    if name := dates.time_name(array, file):
        raise named_dates.NoDateError(f"{name} runs along the rows or columns of {file}")
    for dim, size in array.layer_sizes.items():
        if is_named_time(dim) and size > 1:
            raise named_dates.NoDateError(
                f"the {size} steps of {file} along {dim} have no dates; "
                "give that axis units such as 'days since 2024-01-01'"
            )
    moment = Dates.of([named_dates.date_in_path(file, pattern)])
    return moment.taken(np.zeros(array.layer_count if layers is None else layers.shape, int))


def dated_by_names(array: Description, dims: Sequence[str], names: np.ndarray) -> Description:
    """Add a time coordinate made of the dates in the layer names `names`, which lie along `dims`.

    The array is returned unchanged if it already has times, or if any name has no date.
    """
    if any(
        dates.is_time(c)
        for n, c in array.coords.items()
        if n in array.layer_coords or not c.dims[1:]
    ):
        return array
    if not (moments := named_dates.dates_in_names(list(map(str, names.flat)))):
        return array
    attrs = {"standard_name": "time", "units": "seconds since 1970-01-01"}
    seconds = Dates.of(moments).ticks.reshape(names.shape) // dates.SECOND
    return array.with_coords({"time": Coordinate.of(dims, seconds, attrs)})
