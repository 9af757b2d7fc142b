"""The pages of a TIFF as a stack. tifffile finds them and their axes; GDAL decodes them."""

from __future__ import annotations

import logging
from contextlib import closing
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .... import extras
from ...boxes import Box, box_shape
from ...chunks import SharedChunks
from ...handles import Handle
from ...metadata import Band, Metadata
from ...reporting import FileError, check_length, failing_to
from ...source import Opening, Source, contiguous_chunks
from ..containers.variables import chosen, reading
from ..npy import read_box
from . import gdal
from .reading import Reader, handle_on, raster_source

# Pages that differ in these do not stack: place, GDAL's nodata value, and its scale and offset.
_MEANING_TAGS, _GDAL_METADATA = (33550, 33922, 34264, 42113), 42112
_AXIS_NAMES = {"T": "time", "Z": "z", "C": "channel"}
logging.getLogger("tifffile").addHandler(logging.NullHandler())  # it would print its remarks


class _Page(NamedTuple):
    directory: int  # where in the file it is described
    start: int | None  # where its cells are, if they can be read as they lie


class _Pages(NamedTuple):
    pages: list[_Page]
    dtype: np.dtype  # in the file's byte order
    is_interleaved: bool
    axes: dict[str, int]  # that the pages are laid along; empty for a single one


def open_pages(opening: Opening, path: str, handle: Handle, *, is_paged: bool) -> Source:
    """`handle` is GDAL's on the first page, and `is_paged` says that it has seen several."""
    name, variable, note = opening.location.name, opening.variable, opening.note
    tifffile = extras.require("tifffile", f"reading {name}")
    try:
        with reading(name), tifffile.TiffFile(path) as file:
            groups = _groups(file)
    except FileError:
        if is_paged or "ImageJ" in _head(path):
            raise
        return raster_source(opening, handle)[0]  # a single page is GDAL's to judge
    first_name = next(iter(groups))
    if variable is not None and not is_paged:
        raise FileError(f"{name} has no named variables")
    group = groups[chosen(name, variable or first_name, list(groups), [])]
    if variable is None and len(groups) > 1:
        others = ", ".join(list(groups)[1:])
        note(f"{name} has pages of another shape or place, which are not read: --variable {others}")
    if group is not groups[first_name]:
        handle = handle_on(opening, _page_name(group.pages[0], path))
    first, reader = raster_source(opening, handle)
    return _stack(opening, first, reader, group, path) if group.axes else first


def _head(path: str) -> str:
    with open(path, "rb") as file:
        return file.read(1024).decode("latin-1")


def _page_name(page: _Page, path: str) -> str:
    return f"GTIFF_DIR:off:{page.directory}:{path}"


def _groups(file: Any) -> dict[str, _Pages]:
    """The pages that are alike, each set named after its first. Overviews and masks are none."""
    alike: dict[tuple[Any, ...], tuple[str, _Pages]] = {}
    meanings: dict[tuple[Any, ...], tuple[Any, ...]] = {}
    for number, page in enumerate(file.pages, 1):
        if number > 1 and (page.is_reduced or page.is_mask):
            continue
        shape = page.shaped, page.dtype
        meaning = _meaning(page)  # a page that says nothing means what the first of its shape does
        key = shape, meaning if any(meaning) else meanings.get(shape, meaning)
        meanings.setdefault(shape, meaning)
        dtype = np.dtype(page.dtype).newbyteorder(file.byteorder)
        new = f"page{number}", _Pages([], dtype, page.shaped[-1] > 1, {})
        start, depth = page.dataoffsets[0] if page.is_final else None, page.imagedepth
        if start is None and depth > 1:
            raise OSError("its pages are compressed volumes; save it with one page for each plane")
        alike.setdefault(key, new)[1].pages.extend(
            _planes(page, start, depth, page.nbytes // depth)
        )
    groups = dict(alike.values())
    for group in groups.values():
        group.axes.update({"page": len(group.pages)} if len(group.pages) > 1 else {})
    # Following a description takes a second pass, and tifffile's own mostly has nothing to add.
    says_more = any(key in (file.pages.first.shaped_description or "") for key in ("axes", "trunc"))
    if file.is_imagej or file.is_ome or file.is_stk or says_more:
        _follow_description(file, groups["page1"])
    return groups


def _planes(page: Any, start: int | None, count: int, plane_bytes: int) -> list[_Page]:
    starts = [None] if start is None else range(start, start + count * plane_bytes, plane_bytes)
    return [_Page(page.offset, at) for at in starts]


def _meaning(page: Any) -> tuple[Any, ...]:
    items = page.tags.valueof(_GDAL_METADATA, "").split("<Item")
    packing = tuple(item for item in items if 'role="scale"' in item or 'role="offset"' in item)
    return *(page.tags.valueof(code) for code in _MEANING_TAGS), packing


def _follow_description(file: Any, group: _Pages) -> None:
    """Take the axes of a hyperstack, and the planes that lie behind a single page."""
    page = file.pages.first
    planes = (file.imagej_metadata or {}).get("images", 1) if len(group.pages) == 1 else 0
    if planes > 1 and page.is_final and page.samplesperpixel == 1:
        check_length(file.filehandle.path, page.dataoffsets[0] + planes * page.nbytes)
    series = file.series[0]
    if series.is_truncated:
        group.pages[:] = _planes(page, series.dataoffset, series.size // page.size, page.nbytes)
        group.axes.update(page=len(group.pages))
    leading = series.ndim - page.ndim
    letters, sizes = series.axes[:leading], series.shape[:leading]
    if leading > 0 and prod(sizes) == len(group.pages) and set(letters) <= _AXIS_NAMES.keys():
        group.axes.clear()
        group.axes.update(zip(map(_AXIS_NAMES.__getitem__, letters), sizes, strict=True))


def _stack(opening: Opening, first: Source, reader: Reader, group: _Pages, path: str) -> Source:
    """The axes of the pages, then those of the first page, which says what the cells mean."""
    if first.scales_differ:
        raise FileError(f"the bands of {first.name} differ in scale, so its pages do not stack")
    assert first.metadata and first.chunks
    leading, count = tuple(group.axes.values()), len(group.pages)
    shape, ones = (*leading, *first.shape), (1,) * len(leading)
    bands = [Band(None, band.unit, band.scale, band.offset) for band in first.metadata.layers]
    tags = {k: v for k, v in first.metadata.tags.get(None, {}).items() if "TIFFTAG" not in k}
    read: Any = partial(_read_raw, first, group, path)
    chunks = (*ones, *first.shape[:-2], *contiguous_chunks(2, first.dtype))
    if first.masked or not all(page.start for page in group.pages):
        chunks = (*ones, *first.chunks)
        read = SharedChunks(partial(_decode, reader, group, path), shape, chunks)
        opening.cleanup.callback(read.close)
    return first._replace(
        shape=shape,
        read=read,
        chunks=chunks,
        read_alpha=None,
        packing=first.packing[:1],
        dims=(*group.axes, *first.dims),
        map_axes=(len(shape) - 2, len(shape) - 1),
        band_numbers=(),
        layer_shape=(count, *first.shape[:-2]),
        metadata=Metadata(tuple(bands) * count, {None: tags} if tags else {}),
        storage=first.storage._replace(has_mask=False, masks_differ=first.masked),
    )


def _pages_in(group: _Pages, box: Box) -> tuple[list[_Page], Box]:
    """And the box within each of them."""
    sizes = tuple(group.axes.values())
    numbers = np.ravel_multi_index(np.mgrid[box[: len(sizes)]], sizes).ravel()
    return [group.pages[number] for number in numbers], box[len(sizes) :]


def _read_raw(first: Source, group: _Pages, path: str, box: Box) -> np.ndarray:
    (pages, inner), shape = _pages_in(group, box), first.shape
    if group.is_interleaved:
        shape, inner = (*shape[1:], shape[0]), (*inner[1:], inner[0])
    cells = np.empty((len(pages), *box_shape(inner)), group.dtype)
    with failing_to("read", first.name), open(path, "rb") as file:
        for page, plane in zip(pages, cells, strict=True):
            read_box(file, page.start or 0, shape, inner, plane)
    cells = cells.astype(first.dtype, copy=False)
    return (np.moveaxis(cells, -1, 1) if group.is_interleaved else cells).reshape(box_shape(box))


def _decode(reader: Reader, group: _Pages, path: str, box: Box) -> np.ndarray:
    (pages, inner), planes = _pages_in(group, box), []
    for page in pages:
        with closing(Handle(partial(gdal.open_raster, _page_name(page, path)))) as handle:
            planes.append(
                (reader if page == group.pages[0] else replace(reader, handle=handle))(inner)
            )
    join = np.ma.stack if any(map(np.ma.isMaskedArray, planes)) else np.stack
    return join(planes).reshape(box_shape(box))
