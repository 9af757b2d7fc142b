"""Which layers of a file `peaks` searches, and along which axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arguments import Axes, checked_axes, is_sequence
from ..labels import dates
from ..labels.axes import in_array_order
from ..labels.description import TAGS, Description, is_internal
from ..labels.layers import band_indices
from ..reporting import Note
from ..sources.source import Source
from ..sources.views import as_listed, band_dim, selected, with_plane_last


class Layers(NamedTuple):
    """The layers to search. Each item of the `table` is one layer, or one volume of several."""

    source: Source  # all of the file's array, with its rows and columns last
    table: np.ndarray  # the indices of layers: a row for each item, and then the further axes
    numbers: list[int]  # what the argument `band` calls each item
    axes: tuple[str, ...]  # the searched axes, in the order in which the user gave them
    further: dict[str, str]  # for each searched axis besides rows and columns, its column's name

    def cells_of(self, source: Source) -> Source:
        """Return these layers of the file, or of a view of it, as a list shows their values."""
        return _listed(source, self.table, self.further)

    def flat_cells_of(self, source: Source) -> Source:
        """Return the same cells with one axis of layers, as a preview draws them."""
        return _listed(source, self.table.ravel(), ())

    def in_axis_order(self, cells: Source, sizes: dict[str, Any]) -> dict[str, Any]:
        """Return `axes` as numbers of the axes of `cells`, and the `sizes` in that order."""
        return in_array_order(cells.description.dims, self.axes, **sizes)


def _listed(source: Source, table: np.ndarray, further: Sequence[str] | dict[str, str]) -> Source:
    array = with_plane_last(source).description
    items = "axis/item" if further else band_dim(array, array.dims[:-2])
    return as_listed(selected(source, table, [items, *further]))


def axis_list(axes: Any) -> list[Any]:
    return list(axes) if is_sequence(axes) else [axes]


def chosen_layers(
    source: Source, band: Sequence[int] | str | None, axes: Axes | None, note: Note
) -> Layers:
    """`band` is a list of numbers, "all", or None for the default."""
    array, plane = source.description, None
    searched: tuple[Any, ...] = ()
    if axes is not None:
        positions = in_array_order(array.dims, axes, what=source.name)["axes"]
        in_order = [array.dims[axis] for axis in checked_axes(positions, len(array.dims))]
        given = axis_list(axes)
        searched = tuple(given if isinstance(given[0], str) else in_order)
        plane = in_order[-2:] if in_order[1:] and not array.map_dims else None
    bands = _bands_dim(array)
    source = with_plane_last(source, plane)
    array = source.description
    searched, sizes = searched or array.plane_dims, array.layer_sizes
    further = [dim for dim in sizes if dim in searched]
    others = {dim: size for dim, size in sizes.items() if dim not in further}
    table = np.arange(array.layer_count).reshape(tuple(sizes.values()))
    table = table.transpose([array.dims.index(dim) for dim in (*others, *further)])
    table = table.reshape(-1, *(sizes[dim] for dim in further))
    numbers = range(1, len(table) + 1) if further else array.layer_numbers

    items: Any = np.arange(len(table))
    if band is None and others.get(bands, 1) > 1:
        note(f"{source.name} has {others[bands]} bands, and only the first is searched; see `band`")
        items = items.reshape(tuple(others.values())).take(0, list(others).index(bands)).ravel()
    elif band is not None and not isinstance(band, str):
        items = _volume_indices(band, len(table), source.name) if further else None
        items = items or band_indices(array, band, source.name)
    columns = {dim: dim.replace("/", "") if is_internal(dim) else dim for dim in further}
    return Layers(source, table[items], [numbers[item] for item in items], searched, columns)


def _volume_indices(numbers: Sequence[int], count: int, file: str) -> list[int]:
    if max(numbers) > count:
        held = f"volumes 1 to {count}" if count > 1 else "one volume"
        raise ValueError(
            f"`band={max(numbers)}` is too high; along these `axes`, {file} has {held}"
        )
    return [number - 1 for number in numbers]


def _bands_dim(array: Description) -> str:
    """Return the axis of a raster's bands or a photo's colours, or "" if there is none.

    Bands that are the time steps, levels or parameters of a variable do not count.
    """
    if not array.has_names and array.plane_dims == array.dims[:2] != array.dims:
        return array.dims[-1]
    labels = [c for name, c in array.layer_coords.items() if "band" in c.dims and name != "band"]
    are_fields = any(map(dates.is_time, labels)) or (labels and TAGS in array.coords)
    return "" if are_fields else "band"
