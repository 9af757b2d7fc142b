"""Draw a preview, with stretched contrast, transparent missing cells and rings around peaks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ...arguments import window_plan
from ...boxes import Box
from ...engine import dispatch
from ...engine.call import Call
from ...formats.interface import Write
from ...formats.rasters.photos import ORIENTATION
from ...formats.rasters.profile import profile_of
from ...formats.rasters.writing import is_upside_down
from ...formats.registry import PNG, Format
from ...geometry import ceil_div
from ...labels import operations
from ...labels.description import Description, unnamed_dims
from ...labels.layers import MOST_BANDS, as_bands
from ...peaks import local_peaks
from ...sources.samples import physical
from ...storage.location import Location
from ...storage.publishing import Outputs
from . import marks

_LONGEST_SIDE = 2048  # A larger result is max-pooled again, down to this many pixels a side.
# A smaller result is enlarged to at least this many pixels on its long side.
_SHORTEST_LONG_SIDE = 512
_STRETCH_PERCENTILES = (2, 98)
# Shadows are brightened until the lowest quartile is at least this bright, from 0 to 1.
_DARKEST_QUARTILE = 0.15
# The colours run from dark blue through purple and orange to pale yellow, and get steadily lighter.
_RAMP = np.array([(8, 8, 40), (72, 24, 112), (168, 48, 104), (240, 120, 48), (255, 244, 176)])
# Masked cells are drawn in this range of greys, which the colour ramp does not contain.
_GREYS = (0.3, 0.75)
_RINGS = 10  # A preview of a pooled result rings this many of its strongest peaks.


Patch = tuple[Box, np.ndarray]  # a box of the canvas, and the cells for it


class Shrinking(NamedTuple):
    """Downsamples a piece of a raster to the preview's resolution, by max (or min) pooling.

    It is separate from `Canvas`, so that it can run on a worker that has no access to the canvas.
    """

    step: int
    minimum: bool

    def __call__(self, array: Description, box: Box, stored: np.ndarray) -> Patch:
        cells, step = physical(array, box, stored), self.step
        padding = [(side.start % step, 0) for side in box[1:]]
        plan = window_plan(cells.shape, step, padding=padding, ceil_mode=True, axes=(1, 2))
        call = Call.of(cells, plan, nodata=np.nan, extreme="min" if self.minimum else "max")
        small, _ = dispatch.run(cells, call)
        sides = zip(
            (box[0].start, *(side.start // step for side in box[1:])), small.shape, strict=True
        )
        return tuple(slice(start, start + size) for start, size in sides), small


class Canvas:
    """The pixels of a preview, with one band or three (RGB), which are added piece by piece.

    A large raster is downsampled by max (or min) pooling to fit.
    """

    def __init__(self, bands: int, array: Description, minimum: bool = False) -> None:
        shape, palette = array.plane_shape, profile_of(array).palette
        self._minimum, self._orientation = minimum, array.encoding.get("orientation")
        self._step, self._palette = ceil_div(max(shape), _LONGEST_SIDE), palette
        self._cells = np.full((bands, *(ceil_div(size, self._step) for size in shape)), np.nan)
        # This slice flips the rows if that is needed to draw north up.
        self._rows = slice(None, None, -1 if is_upside_down(array) else 1)
        self._zoom = ceil_div(_SHORTEST_LONG_SIDE, max(self._cells.shape[1:]))
        self.shrinking = Shrinking(self._step, minimum)

    def add(self, patch: Patch) -> None:
        area = self._cells[:, self._rows][patch[0]]
        (np.fmin if self._minimum else np.fmax)(area, patch[1], out=area)

    def save(
        self, path: Path, listed: Sequence[np.ndarray] | None = None, unmasked: Canvas | None = None
    ) -> None:
        """Save the preview as a PNG, with numbered rings at the `listed` rows and columns.

        Without `listed`, the highest local peaks get rings. `unmasked` is the same picture made
        without the user's masks. Cells that are missing here but present there are drawn in grey,
        so that the user can see whether a mask covers the right area.
        """
        picture, zoom = np.empty((4, *self._cells.shape[1:]), np.uint8), self._zoom
        spots = [] if listed is None else [at // self._step for at in listed]
        spots[:1] = [np.arange(picture.shape[1])[self._rows][rows] for rows in spots[:1]]
        picture[:3] = self._colours(spots)
        picture[3] = np.uint8(255) * ~np.isnan(self._cells).all(0)
        if unmasked is not None:
            band = np.fmax.reduce(unmasked._cells)
            hidden = (picture[3] == 0) & ~np.isnan(band)
            picture[:3, hidden] = _bytes(np.interp(_stretched(band)[hidden], (0, 1), _GREYS))
            picture[3, hidden] = 255
        image = Image.fromarray(np.dstack(list(picture)).repeat(zoom, axis=0).repeat(zoom, axis=1))
        if listed is None:
            apart = ceil_div(2 * marks.RING_RADIUS, zoom)
            strength = np.fmax.reduce(-self._cells if self._minimum else self._cells)
            strongest = local_peaks(strength, apart, top=_RINGS).coords
            alpha = image.getchannel("A")
            marks.draw_rings(image, _centres(strongest, zoom))
            image.putalpha(alpha)  # missing cells stay transparent
        else:
            centres = _centres(spots, zoom)
            marks.draw_numbers(image, centres)
            marks.draw_rings(image, centres)
        exif = Image.Exif()
        exif.update({ORIENTATION: self._orientation} if self._orientation else {})
        image.save(path, "PNG", exif=exif or None)

    def _colours(self, spots: Sequence[np.ndarray]) -> np.ndarray:
        cells, palette = self._cells, self._palette
        if palette:
            table = np.array([palette[index][:3] for index in range(len(palette))], np.uint8)
            return table.T.take(np.nan_to_num(cells[0]).astype(int), axis=1, mode="clip")
        if len(cells) == 3:
            return np.stack([_bytes(_stretched(band)) for band in cells])
        levels = _lifted(_stretched(cells[0]))
        _stretch_around(levels, cells[0], spots, marks.RING_RADIUS // self._zoom)
        # Enlarge each peak to 3 × 3 pixels, since a single pixel is too small to see.
        if self._zoom == 1:
            for row, col in zip(*spots, strict=True):
                levels[max(row - 1, 0) : row + 2, max(col - 1, 0) : col + 2] = levels[row, col]
        stops, shades = np.linspace(0, 255, len(_RAMP)), _bytes(levels)
        tables = (np.rint(np.interp(range(256), stops, channel)) for channel in _RAMP.T)
        return np.stack([table.astype(np.uint8)[shades] for table in tables])


def preview_format(write_unmasked: Callable[[Write], None] | None, minimum: bool) -> Format:
    """Return an output `Format` whose writer draws the pooled array as a PNG preview.

    `write_unmasked`, if given, pools the input again without the user's masks, and passes the cells
    to the function that it is given. The preview uses those to draw the masked areas in grey.
    """
    return Format(PNG.suffixes, create=partial(_writer, write_unmasked, minimum), stage=stage)


def stage(location: Location, outputs: Outputs, *_: object) -> Path:
    """Stage a preview as a PNG without georeferencing.

    The sidecars of a PNG that it replaces are then removed, and it is refused if GDAL would locate
    it by another raster's world file.
    """
    return PNG.stage(location, outputs, Description(unnamed_dims(2), (1, 1), np.dtype(np.uint8)))


@contextmanager
def _writer(
    write_unmasked: Callable[[Write], None] | None,
    minimum: bool,
    path: Path,
    array: Description,
    *_: object,
) -> Iterator[Write]:
    count = 3 if array.layer_count < MOST_BANDS and profile_of(array).is_rgb else 1
    layers = operations.selected(array, np.arange(count), ["axis/band"])
    blank = partial(Canvas, count, array, minimum)

    def write(canvas: Canvas, box: Box, values: np.ndarray) -> None:
        for (bands, *area), cells in as_bands(array, box, values):
            if shown := len(range(count)[bands]):  # Only the first one or three layers are drawn.
                part = (slice(bands.start, bands.start + shown), *area)
                canvas.add(canvas.shrinking(layers, part, cells[:shown]))

    canvas, unmasked = blank(), None
    yield partial(write, canvas)
    if write_unmasked:
        write_unmasked(partial(write, unmasked := blank()))
    canvas.save(path, unmasked=unmasked)


def _centres(cells: Sequence[np.ndarray], zoom: int) -> list[tuple[int, int]]:
    rows, cols = ((at * zoom + zoom // 2).tolist() for at in cells)
    return list(zip(rows, cols, strict=True))


def _stretched(band: np.ndarray) -> np.ndarray:
    """Scale a band to 0..1 between two percentiles, or between its extremes if those are equal."""
    finite = band[np.isfinite(band)]
    if not finite.size:
        return (band > 0).astype(np.float32)
    finite /= 2  # Halve the values, so that no difference between them overflows.
    low, high = np.percentile(finite, _STRETCH_PERCENTILES, overwrite_input=True)
    if low == high:
        low, high = finite.min(), finite.max()
    del finite
    return _between(band, low, high) if low < high else np.full(band.shape, 0.5, np.float32)


def _between(cells: np.ndarray, half_low: float, half_high: float) -> np.ndarray:
    levels = cells / 2
    # `fmax` turns NaN into the lowest level.
    np.fmin(np.fmax(levels, half_low, out=levels), half_high, out=levels)
    levels -= half_low
    levels /= half_high - half_low
    return levels.astype(np.float32)


def _lifted(levels: np.ndarray) -> np.ndarray:
    """Brighten the shadows of a scene whose dark parts, such as water, would all be black."""
    lit = levels[levels > 0]
    dark = np.percentile(lit, 25, overwrite_input=True) if lit.size else 1
    if dark < _DARKEST_QUARTILE:
        levels **= np.log(_DARKEST_QUARTILE) / np.log(dark)
    return levels


def _bytes(levels: np.ndarray) -> np.ndarray:
    return (255 * levels + 0.5).astype(np.uint8)


def _stretch_around(
    levels: np.ndarray, band: np.ndarray, spots: Sequence[np.ndarray], radius: int
) -> None:
    """Stretch the contrast in a disc around each peak, so that it shows on sea and land alike."""
    around = np.indices((2 * radius + 1,) * 2).reshape(2, -1) - radius
    around = around[:, np.hypot(*around) <= radius]
    for spot in np.transpose(spots)[::-1]:
        disc = around + spot[:, None]
        rows, cols = disc[:, ((disc >= 0) & (disc < np.reshape(band.shape, (2, 1)))).all(0)]
        cells = band[rows, cols]
        low, high = np.fmin.reduce(cells) / 2, band[tuple(spot)] / 2
        if -np.inf < low < high < np.inf:
            levels[rows, cols] = _between(cells, low, high) ** 2
