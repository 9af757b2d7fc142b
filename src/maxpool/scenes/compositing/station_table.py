"""Write a composite of stations or mesh faces as a table: a row for each station and period."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from ... import limits
from ...boxes import Box
from ...execute import Destination
from ...formats import points
from ...formats.interface import Write
from ...formats.registry import Format
from ...labels import dates
from ...labels.coordinates import Coordinate
from ...labels.description import Description, is_internal
from ...sources import samples
from ...storage.location import Location
from ..arguments import Output
from .axes import station_dim
from .stack import Stack

_BYTES_A_ROW = 400


def is_wanted(output: Output, stored: Description, result: Description) -> bool:
    """Return whether a composite should be written as a table with a row for each station.

    It should if the output is a CSV file and the input holds stations or mesh faces, not a grid.
    """
    is_csv = output.format.is_text and points.is_csv(output.location)
    return is_csv and stored.has_names and not stored.map_dims and bool(station_dim(result))


class StationTable:
    """Collects each station's maxima and their time steps, and writes both in one CSV table."""

    def __init__(self, stack: Stack, result: Description) -> None:
        limits.check_fits(result.shape, _BYTES_A_ROW, "name a .nc or .zarr file as the output")
        self._stack, self._result = stack, result
        self._values = np.full(result.shape, np.nan, object)  # objects keep integers exact
        self._steps = np.full(result.shape, -1)

    def destinations(self, output: Output, steps: Description) -> list[Destination]:
        """Return the job's two outputs: the table of maxima, and an array that stays in memory.

        That array, which `steps` describes, records which time step each maximum came from.
        """
        table = output.format._replace(create=partial(self._table, output.location))
        nowhere = output.location._replace(name="the winning steps", kind="stream")
        dims = self._result.dims
        return [
            Destination(output.location, table, self._result, dims),
            Destination(nowhere, Format((), create=self._step_numbers), steps, dims),
        ]

    @contextmanager
    def _step_numbers(self, *_: object) -> Iterator[Write]:
        yield self._steps.__setitem__

    @contextmanager
    def _table(
        self, location: Location, path: Path | None, array: Description, *_: object
    ) -> Iterator[Write]:
        def write(box: Box, x: np.ndarray) -> None:
            is_valid = ~samples.missing(x, array.nodata)
            self._values[box][is_valid] = np.fromiter(samples.magnitudes(x)[is_valid], object)

        yield write
        points.write(self._rows(), location, path, "stations")

    def _rows(self) -> np.ndarray:
        """Build the table's rows, ordered by station, then by period, then along any other axes."""
        array, stack = self._result, self._stack
        period = array.dims[0] if stack.periods else None
        station, labels = array.dims.index(station_dim(array) or ""), dict[str, Coordinate]()
        for dim in dict.fromkeys([array.dims[station], *array.dims]):
            if not is_internal(dim) and dim != period:
                labels |= self._labels(dim)
        if stack.periods and period:
            labels["period"] = Coordinate.of((period,), stack.periods.starts.as_text())
        columns = {name: c.broadcast(array.sizes).values for name, c in labels.items()}
        columns["value"] = self._values
        if stack.dates:
            texts = np.reshape(stack.dates.as_text(), stack.dates.ticks.shape)
            sizes = (*array.shape[bool(period) : -2], 1, 1)
            bands = np.arange(stack.parts[0].band_count).reshape(sizes)
            columns["time"] = np.where(self._steps < 0, "", texts[self._steps, bands])
        flat = [np.moveaxis(column, station, 0).ravel() for column in columns.values()]
        return np.rec.fromarrays(flat, dtype=[(n, c.dtype) for n, c in columns.items()])

    def _labels(self, dim: str) -> dict[str, Coordinate]:
        """Return the table's label columns for `dim`: its coordinates, or else a count from 0."""
        coords = {dim: Coordinate.of((dim,), np.arange(self._result.sizes[dim]))}
        coords |= {n: c for n, c in self._result.coords.items() if c.dims == (dim,)}
        labels = {}
        for name, coordinate in coords.items():
            values = coordinate.values
            if dates.is_time(coordinate):
                values = np.array(dates.decoded(coordinate, name).as_text())
            # The column "time" is reserved for the time of the maximum.
            if not is_internal(name) and name != "time":
                key = f"{dim}_{name}" if name in ("period", "value") else name
                labels[key] = Coordinate.of(
                    (dim,), values if values.dtype.kind in "iuf" else values.astype(str)
                )
        return labels
