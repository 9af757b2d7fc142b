"""Open a TIFF's pages as a source. The module `pages` finds them, and GDAL decodes them."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from ...boxes import Box, box_shape
from ...handles import Handle
from ...labels.attributes import number
from ...labels.coordinates import Coordinate
from ...labels.description import ALPHA, NAME, NUMBER, OFFSET, SCALE, TAGS, Description
from ...labels.doubts import Doubts
from ...reporting import failing_to
from ...sources.chunks import SharedChunks
from ...sources.source import Source, contiguous_chunks
from .. import ome
from ..interface import Opening
from ..npy import read_box
from . import gdal
from .pages import Page, Pages, chosen_pages
from .plugin import file_at
from .reading import Reader, handle_on, raster_source


def open_pages(opening: Opening, path: str, handle: Handle, *, is_paged: bool) -> Source:
    """Open a TIFF's pages as one array.

    `handle` opens the first page in GDAL, and `is_paged` says that GDAL has seen more than one.
    """
    group = chosen_pages(opening, path, is_paged)
    if group is None:
        return raster_source(opening, handle)[0]
    if not group.starts_the_file:
        handle = handle_on(opening, _page_name(group.first))
    if not group.has_colours:  # Ask for every band, so that none is mistaken for alpha.
        opening = opening._replace(bands=range(1, 1 << 16))
    source, reader = raster_source(opening, handle)
    paths = dict.fromkeys(page.path for page in group.pages if page)
    files = dict.fromkeys([*source.files, *map(file_at, paths)])
    source, colours = source._replace(files=tuple(files)), source.description.encoding["colours"]
    source = _stack(opening, source, reader, group) if group.axes else source
    array, image = _calibrated(source, group.calibration), group.microscopy
    if group.dims:
        array = array._replace(dims=group.dims, map_dims=("y", "x"))
    source = source._replace(description=array)
    if image is None or array.is_georeferenced:
        return source
    if "band" in array.dims:
        is_rgb = [colour for _, colour in colours[:3]] == ["red", "green", "blue"]
        image = image._replace(samples="rgb" if is_rgb else "minisblack")
    return source._replace(description=ome.with_image(array, image))


def _calibrated(source: Source, calibration: Mapping[str, Any]) -> Description:
    """Add the scale and offset from ImageJ's pixel value calibration to the source's description.

    Only the linear calibration, c0 + c1 * x, is supported. Any other is recorded as not applied.
    """
    array = source.description
    if not calibration or array.is_scaled:
        return array
    if calibration["cf"] == 0:
        factors = {OFFSET: number(calibration, "c0", 0), SCALE: number(calibration, "c1", 1)}
        return array.with_coords({name: Coordinate.of((), float(n)) for name, n in factors.items()})
    quoted = {"ImageJ's calibration function": calibration["cf"]}
    doubts = Doubts(source.name, quoted, ("scale", "offset"), can_be_carried=False)
    return array._replace(doubts=doubts)


def _page_name(page: Page) -> str:
    return f"GTIFF_DIR:off:{page.directory}:{page.path}"


def _stack(opening: Opening, first: Source, reader: Reader, group: Pages) -> Source:
    """Return a source that reads all the TIFF pages in `group` as one array.

    `first` reads the first page alone. The axes that run across pages, such as time and z, come
    before the axes of a page.
    """
    assert first.chunks
    page, ones = first.description, (1,) * len(group.axes)
    array = page.without_coords(ALPHA, NAME, NUMBER, TAGS)._replace(
        dims=(*group.axes, *page.dims),
        shape=(*group.axes.values(), *page.shape),
        global_attrs={k: text for k, text in page.global_attrs.items() if "TIFFTAG" not in k},
        encoding={k: v for k, v in page.encoding.items() if k not in ("domains", "palette")},
        mask="each" if page.mask or None in group.pages else "",
    )
    if not (array.mask or reader.tolerant or reader.greys is not None) and all(
        page and page.start for page in group.pages
    ):
        chunks = (*ones, *first.shape[:-2], *contiguous_chunks(2, first.dtype))
        return first._replace(
            description=array, read=partial(_read_raw, first, group), chunks=chunks
        )
    chunks = (*ones, *first.chunks)
    read = SharedChunks(partial(_decode, reader, group), array.shape, chunks)
    opening.cleanup.callback(read.close)
    return first._replace(description=array, read=read, chunks=chunks)


def _pages_in(group: Pages, box: Box) -> tuple[list[Any], Box]:
    """Split `box`, which has a slice for each axis of a multi-page TIFF, into two parts.

    Return the pages that its leading slices select, and the remaining slices, which index a page.
    """
    sizes = tuple(group.axes.values())
    numbers = np.ravel_multi_index(np.mgrid[box[: len(sizes)]], sizes).ravel()
    return [group.pages[at] for at in numbers], box[len(sizes) :]


def _read_raw(first: Source, group: Pages, box: Box) -> np.ndarray:
    (pages, inner), shape = _pages_in(group, box), first.shape
    if group.is_interleaved:
        shape, inner = (*shape[1:], shape[0]), (*inner[1:], inner[0])
    cells = np.empty((len(pages), *box_shape(inner)), group.dtype)
    for path, planes in groupby(zip(pages, cells, strict=True), lambda pair: pair[0].path):
        with failing_to("read", first.name), file_at(path).open() as file:
            for page, plane in planes:
                read_box(file, page.start, shape, inner, plane)
    cells = cells.astype(first.dtype, copy=False)
    return (np.moveaxis(cells, -1, 1) if group.is_interleaved else cells).reshape(box_shape(box))


def _decode(reader: Reader, group: Pages, box: Box) -> np.ndarray:
    pages, inner = _pages_in(group, box)

    def plane(page: Page | None) -> np.ndarray:
        if page is None:
            return np.ma.MaskedArray(np.zeros(box_shape(inner), reader.dtype), True)
        if page == group.first:
            return reader(inner)
        with closing(Handle(partial(gdal.open_raster, _page_name(page)))) as handle:
            return replace(reader, handle=handle)(inner)

    planes = list(map(plane, pages))
    join = np.ma.stack if any(map(np.ma.isMaskedArray, planes)) else np.stack
    return join(planes).reshape(box_shape(box))
