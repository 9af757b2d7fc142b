"""Match a file of pooled maxima with its file of argmax offsets, in order to unpool them.

An offset is the position of a maximum within its window.
"""

from __future__ import annotations

from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..arguments import Ints, is_sequence, per_axis
from ..boxes import Box, box_shape
from ..geometry import Axis, row_major_steps
from ..labels.alignment import place_difference, spelled
from ..labels.georeferencing import Georeferencing
from ..reporting import Note, UsageError, bad_usage
from ..sources import samples, views
from ..sources.source import Source
from .offsets import Record, are_of_different_runs, read_record


class Pair(NamedTuple):
    values: Source
    offsets: Source  # has the same shape as `values`
    # Maps each pooled axis's number to its window size, stride and padding. On a map, y comes
    # first.
    windows: dict[int, Axis]
    georeferencing: Georeferencing  # the georeferencing of the original, unpooled grid
    is_recorded: bool = False  # True if the windows come from the tags of the offsets file

    def mismatch(self, cause: str) -> ValueError:
        return _mismatch(self.values, self.offsets, cause)

    def located(self, box: Box) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """Return the positions and values of the pooled maxima that came from within `box`.

        `box` is a region of the grid before pooling, and the positions are relative to its corner.
        """
        near = list(box)
        for at, axis in self.windows.items():
            start, stop = box[at].start, box[at].stop
            near[at] = axis._replace(size=stop - start, before=axis.before + start).occupied()
        if not all(box_shape(tuple(near))):  # the box is in a gap between windows
            return (np.empty(0, np.int64),) * len(box), np.empty(0, self.values.dtype)
        values, offsets = self.values.read(tuple(near)), np.asarray(self.offsets.read(tuple(near)))
        cells = list(np.ogrid[tuple(near)])
        # An offset is a flat index into its window. If the offsets file's tags describe the
        # windows, it is in (y, x) order however the axes are stored. Otherwise it follows the
        # array's axis order.
        windows = list(self.windows.items()) if self.is_recorded else sorted(self.windows.items())
        sizes = tuple(axis.window for _, axis in windows)
        scene = tuple(axis.size for axis in self.windows.values())
        outside = (offsets < 0) | (offsets >= prod(sizes))
        self._refuse(outside, near, offsets, f"its window of {spelled(sizes)}")
        wanted = found = ~samples.missing(values, self.values.nodata)
        for (at, axis), step in zip(windows, row_major_steps(sizes), strict=True):
            tap = offsets.astype(np.int64) // step % axis.window
            cells[at] = cells[at] * axis.stride - axis.before + tap
            outside = found & ((cells[at] < 0) | (cells[at] >= axis.size))
            self._refuse(outside, near, offsets, f"the scene of {spelled(scene)}")
            wanted = wanted & (cells[at] >= box[at].start) & (cells[at] < box[at].stop)
        where = (
            np.broadcast_to(at, wanted.shape)[wanted] - part.start
            for at, part in zip(cells, box, strict=True)
        )
        return tuple(where), np.asarray(values)[wanted]

    def _refuse(self, bad: np.ndarray, box: list[slice], offsets: np.ndarray, limit: str) -> None:
        if bad.any():
            first = np.unravel_index(bad.argmax(), bad.shape)
            place = tuple(int(at + part.start) for at, part in zip(first, box, strict=True))
            raise ValueError(
                f"the offset {offsets[first]} at {place} of {self.offsets.name} points outside "
                f"{limit} pixels; the file is damaged, or was pooled with other windows "
                "or from another grid"
            )


def matched(
    values: Source,
    offsets: Source,
    like: Source | None,
    window: Ints | None,
    stride: Ints | None,
    padding: Ints | None,
    note: Note,
) -> Pair:
    """Check that `values` and `offsets` belong together, and work out their windows.

    The windows come from the tags of the offsets file, or else from the arguments.
    """
    record = read_record(offsets)
    if record is None and read_record(values) is not None:
        raise ValueError(f"{values.name} holds offsets; give the values first, then the offsets")
    if record is None and window is None:
        raise UsageError(f"{offsets.name} does not record its windows; give `window`")
    if offsets.dtype.kind not in "iu":
        raise ValueError(f"{offsets.name} holds {offsets.dtype}, and offsets are whole numbers")
    if like is not None:
        like = views.same_way_up(like, values.grid, only_if_equal=False)
    if values.shape != offsets.shape:
        shapes = f"their shapes are {values.shape} and {offsets.shape}"
        if values.grid.shape != offsets.grid.shape:
            raise _mismatch(values, offsets, shapes)
        # The same layers may be (time, level) axes in one file format and a list of bands in
        # another. So reshape both arrays to (bands, rows, columns) before comparing their shapes.
        values, offsets = views.bands(values, None), views.bands(offsets, None)
        if values.shape != offsets.shape:
            raise _mismatch(values, offsets, shapes)
    if difference := place_difference(
        offsets.grid.georeferencing, values.grid.georeferencing, values.grid.shape
    ):
        raise _mismatch(values, offsets, f"the second is on another grid: {difference}")
    if are_of_different_runs(values, offsets):
        raise _mismatch(values, offsets, "they were pooled from different inputs, or differently")
    if record is not None:
        _check_given(record, offsets.name, window=window, stride=stride, padding=padding)
        return _as_recorded(values, offsets, record, like)
    windows = _as_given(values, like, window, window if stride is None else stride, padding or 0)
    if like is None and list(windows) == [0, 1] and len(values.shape) == 3:
        note(f"{values.name} has shape {values.shape}, and is taken as rows, columns and channels")
    return Pair(values, offsets, windows, _georeferencing(values, like, windows))


def _mismatch(values: Source, offsets: Source, cause: str) -> ValueError:
    return ValueError(f"{values.name} and {offsets.name} do not belong together: {cause}")


def _planes(values: Source, count: int) -> list[tuple[int, ...]]:
    """List the choices of `count` axes that may have been pooled, the likeliest first."""
    ndim = len(values.shape)
    last = tuple(range(ndim))[-count:]
    if count == 2 and values.description.map_dims:
        return [values.description.plane]
    return [values.description.plane, last, (0, 1)] if (count, ndim) == (2, 3) else [last]


def _check_given(record: Record, name: str, **given: Ints | None) -> None:
    for (option, value), field in zip(given.items(), ("window", "stride", "before"), strict=True):
        recorded = tuple(getattr(axis, field) for axis in record.windows)
        with bad_usage():
            agrees = value is None or per_axis(option, value, 2, 0) == recorded
        if not agrees:
            raise ValueError(f"{name} records a {option} of {spelled(recorded)}, not {value}")


def _as_recorded(values: Source, offsets: Source, record: Record, like: Source | None) -> Pair:
    size, lengths = zip(*(axis[:2] for axis in record.windows), strict=True)
    fitting = [p for p in _planes(values, 2) if tuple(values.shape[at] for at in p) == lengths]
    if not fitting:
        raise ValueError(
            f"{offsets.name} records {spelled(lengths)} windows, and has shape {offsets.shape}; "
            "it was cut or resampled"
        )
    place = record.georeferencing
    if difference := place_difference(
        values.description.georeferencing, place.pooled(*record.windows), lengths
    ):
        raise _mismatch(values, offsets, f"the first is not on the recorded grid: {difference}")
    if like is not None:
        difference = place_difference(like.grid.georeferencing, place, size)
        if like.grid.shape != size:
            difference = f"its size is {spelled(like.grid.shape)} pixels, not {spelled(size)}"
        if difference:
            raise ValueError(f"{like.name} is not on the grid of {offsets.name}: {difference}")
        place = like.description.georeferencing if like.description.is_georeferenced else place
    return Pair(values, offsets, dict(zip(fitting[0], record.windows, strict=True)), place, True)


def _as_given(
    values: Source, like: Source | None, window: Any, stride: Any, padding: Ints
) -> dict[int, Axis]:
    count = len(window) if is_sequence(window) else min(len(values.shape), 2)
    with bad_usage():
        if not 1 <= count <= len(values.shape):
            raise ValueError(
                f"`window` has {count} entries, and {values.name} has shape {values.shape}"
            )
        windows, strides = (
            per_axis("window", window, count, 1),
            per_axis("stride", stride, count, 1),
        )
        options = list(zip(windows, strides, per_axis("padding", padding, count, 0), strict=True))
    planes = _planes(values, count)
    if (
        like
        and count == 2
        and len(like.shape) == len(values.shape)
        and not values.description.map_dims
    ):
        planes.insert(0, like.description.plane)
    if like is None:
        lengths = [values.shape[at] for at in planes[0]]
        sizes = [(n - 1) * s + k - 2 * p for n, (k, s, p) in zip(lengths, options, strict=True)]
    else:
        sizes = list(like.grid.shape if count == 2 else like.shape[-count:])
    for keeps_partial in (True, False) if min(sizes) > 0 and len(sizes) == count else ():
        axes = [
            Axis.padded(size, k, s, 1, (p, p), keeps_partial)
            for size, (k, s, p) in zip(sizes, options, strict=True)
        ]
        for plane in planes:
            if [values.shape[at] for at in plane] == [axis.length for axis in axes]:
                return dict(zip(plane, axes, strict=True))
    raise ValueError(
        f"{values.name} has shape {values.shape}, which is not the result of pooling "
        f"{like.name if like else 'a scene'} ({spelled(tuple(sizes))} pixels) with windows of "
        f"{spelled(windows)} and a stride of {spelled(strides)}"
    )


def _georeferencing(
    values: Source, like: Source | None, windows: dict[int, Axis]
) -> Georeferencing:
    """Georeference the unpooled grid by `like`, or else by undoing the pooling of `values`."""
    if len(windows) != 2:
        return Georeferencing()
    if like is None or not like.description.is_georeferenced:
        return values.description.georeferencing.pooled(*map(inverse, windows.values()))
    pooled = like.description.georeferencing.pooled(*windows.values())
    if difference := place_difference(values.description.georeferencing, pooled, values.grid.shape):
        raise ValueError(
            f"{values.name} was not pooled from {like.name} with these windows: {difference}"
        )
    return like.description.georeferencing


def inverse(axis: Axis) -> Axis:
    """Return the pooling geometry that maps the pooled grid back to the original along `axis`.

    Its window and stride are fractions of a cell: a stride of 4 becomes 1/4. It serves to compute
    the original grid's georeferencing.
    """
    cell: Any = 1 / axis.stride
    return Axis(axis.length, axis.size, cell, cell, 1, axis.centre_offset * cell)
