"""Choose which layers of a file `peaks` searches, and along which axes."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..arguments import Axes, checked_axes, is_sequence
from ..labels import dates
from ..labels.axes import in_array_order
from ..labels.description import TAGS, Description, check_layers, is_internal
from ..labels.layers import band_indices
from ..reporting import Note
from ..sources.source import Source
from ..sources.views import as_listed, band_dim, renumbered, selected, with_plane_last


class Layers(NamedTuple):
    """The layers (2-D slices) of a file that are searched for peaks.

    Each search covers one layer, or a volume of layers if an axis such as depth is searched too.
    """

    source: Source  # all the layers of the file, transposed to put rows and columns last
    # The indices of the layers to search. The first axis lists the separate searches. Any other
    # axes are those that are searched besides rows and columns, such as depth.
    table: np.ndarray
    # The number, counted from 1, by which the user's `band` argument selects each searched layer or
    # volume.
    numbers: np.ndarray
    axes: tuple[str, ...]  # the searched axes, in the order in which the user gave them
    # For each axis that is searched besides rows and columns, such as depth, this gives the name of
    # its column in the table of peaks.
    further: dict[str, str]

    def cells_of(self, source: Source) -> Source:
        """Return a view of the searched layers of `source`, with the values to report."""
        return _listed(source, self.table, self.further)

    def flat_cells_of(self, source: Source) -> Source:
        """Return a view of the searched layers of `source` with the axes (layers, rows, columns).

        The preview image is drawn from this view.
        """
        return _listed(source, self.table.ravel(), ())


def _listed(source: Source, table: np.ndarray, further: Sequence[str] | dict[str, str]) -> Source:
    array = with_plane_last(source).description
    items = "axis/item" if further else band_dim(array, array.dims[:-2])
    return as_listed(selected(source, table, [items, *further]))


def axis_list(axes: Any) -> list[Any]:
    return list(axes) if is_sequence(axes) else [axes]


def chosen_layers(
    source: Source, band: Sequence[int] | str | None, axes: Axes | None, note: Note
) -> Layers:
    """Choose the layers and axes of `source` to search for peaks.

    `band` is a list of numbers, "all", or None for the default.
    """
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
    if band is None and others.get(bands, 1) > 1:
        note(f"{source.name} has {others[bands]} bands, and only the first is searched; see `band`")
    counts = others | {bands: 1} if band is None and bands in others else others
    volume = {dim: sizes[dim] for dim in further}
    if band is None or isinstance(band, str):
        check_layers(prod(counts.values()) * prod(volume.values()))
        items = renumbered(np.arange(prod(counts.values())), counts, others)
    elif further:
        check_layers(len(band) * prod(volume.values()))
        items = np.array(_volume_indices(band, prod(others.values()), source.name))
    else:
        items = np.array(band_indices(array, band, source.name))
    in_volume = renumbered(np.arange(prod(volume.values())), volume, sizes)
    table = np.add.outer(
        renumbered(items, others, sizes), in_volume.reshape(tuple(volume.values()))
    )
    known = array.layer_numbers
    numbers = items + 1 if further or isinstance(known, range) else np.take(known, items)
    columns = {dim: dim.replace("/", "") if is_internal(dim) else dim for dim in further}
    return Layers(source, table, numbers, searched, columns)


def _volume_indices(numbers: Sequence[int], count: int, file: str) -> list[int]:
    if max(numbers) > count:
        held = f"volumes 1 to {count}" if count > 1 else "one volume"
        raise ValueError(
            f"`band={max(numbers)}` is too high; along these `axes`, {file} has {held}"
        )
    return [number - 1 for number in numbers]


def _bands_dim(array: Description) -> str:
    """Return the name of the axis of a raster's bands or a photo's colours, or "" if there is none.

    The result is also "" if the bands stand for time steps, levels or parameters, as in a GRIB
    file.
    """
    if not array.has_names and array.plane_dims == array.dims[:2] != array.dims:
        return array.dims[-1]
    labels = [c for name, c in array.layer_coords.items() if "band" in c.dims and name != "band"]
    are_fields = any(map(dates.is_time, labels)) or (labels and TAGS in array.coords)
    return "" if are_fields else "band"
