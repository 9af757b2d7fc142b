"""The pages of a TIFF as a stack. tifffile finds them and their axes; GDAL decodes them."""

from __future__ import annotations

import logging
import os
from contextlib import closing
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .... import extras
from ...metadata import Band, Metadata
from ...reporting import FileError, Note, check_length, failing_to
from ...source import Box, Source, box_shape, contiguous_chunks
from ...views.bands import View
from ..containers.variables import chosen, reading
from ..npy import read_box
from .reading import RasterSource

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


def open_pages(name: str, variable: str | None, note: Note, *, is_paged: bool) -> Source:
    """`is_paged` says that GDAL has seen several pages."""
    path = os.path.abspath(name)
    tifffile = extras.require("tifffile", f"reading {name}")
    try:
        with reading(name), tifffile.TiffFile(path) as file:
            groups = _groups(file)
    except FileError:
        if is_paged or "ImageJ" in _head(path):
            raise
        return RasterSource(name, path, note)  # a single page is GDAL's to judge
    first_name = next(iter(groups))
    if variable is not None and not is_paged:
        raise FileError(f"{name} has no named variables")
    group = groups[chosen(name, variable or first_name, list(groups), [])]
    if variable is None and len(groups) > 1:
        others = ", ".join(list(groups)[1:])
        note(f"{name} has pages of another shape or place, which are not read: --variable {others}")
    is_first = group is groups[first_name]
    first = RasterSource(name, path if is_first else _page_name(group.pages[0], path), note)
    first.files = first.files if is_first else (path,)
    return _Stack(first, group, path) if group.axes else first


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


class _Stack(View):
    """The axes of the pages, then those of the first page, which says what the cells mean."""

    whole: RasterSource

    def __init__(self, first: RasterSource, group: _Pages, path: str) -> None:
        super().__init__(first)
        self._group, self._path = group, path
        leading, count = tuple(group.axes.values()), len(group.pages)
        self.shape, self.dims = (*leading, *first.shape), (*group.axes, *first.dims)
        self.map_axes = len(self.shape) - 2, len(self.shape) - 1
        self.layer_shape, self.band_numbers = (count, *first.shape[:-2]), ()
        if len(set(zip(first.scales, first.offsets, strict=True))) > 1:
            raise FileError(f"the bands of {self.name} differ in scale, so its pages do not stack")
        self.scales, self.offsets = first.scales[:1], first.offsets[:1]
        bands = [Band(None, band.unit, band.scale, band.offset) for band in first.metadata.layers]
        tags = {k: v for k, v in first.metadata.tags.get(None, {}).items() if "TIFFTAG" not in k}
        self.metadata = Metadata(tuple(bands) * count, {None: tags} if tags else {})
        self.storage = first.storage._replace(has_mask=False, masks_differ=first.masked)
        self._is_raw = not first.masked and all(page.start for page in group.pages)
        self.chunks = (*(1 for _ in leading), *(first.chunks or ()))
        if self._is_raw:
            *others, run = contiguous_chunks(self)
            samples = first.shape[:-2]
            self.chunks = (*others[: len(leading)], *samples, 1, run)

    def replace_nodata(self, value: float) -> None:
        self.whole.replace_nodata(value)
        self.nodata = self.whole.nodata

    def read(self, box: Box) -> np.ndarray:
        sizes = tuple(self._group.axes.values())
        outer, inner = box[: len(sizes)], box[len(sizes) :]
        numbers = np.ravel_multi_index(np.mgrid[outer], sizes).ravel()
        pages = [self._group.pages[number] for number in numbers]
        if self._is_raw:
            return self._read_raw(pages, inner).reshape(box_shape(box))
        join = np.ma.stack if self.masked else np.stack
        return join([self._decode(page, inner) for page in pages]).reshape(box_shape(box))

    def _read_raw(self, pages: list[_Page], box: Box) -> np.ndarray:
        shape, is_interleaved = self.whole.shape, self._group.is_interleaved
        if is_interleaved:
            shape, box = (*shape[1:], shape[0]), (*box[1:], box[0])
        cells = np.empty((len(pages), *box_shape(box)), self._group.dtype)
        with failing_to("read", self.name), open(self._path, "rb") as file:
            for page, plane in zip(pages, cells, strict=True):
                read_box(file, page.start or 0, shape, box, plane)
        cells = cells.astype(self.dtype, copy=False)
        return np.moveaxis(cells, -1, 1) if is_interleaved else cells

    def _decode(self, page: _Page, box: Box) -> np.ndarray:
        if page == self._group.pages[0]:
            return self.whole.read(box)
        with closing(self.whole.twin(_page_name(page, self._path))) as source:
            return source.read(box)

    def read_alpha(self, box: Box) -> None:
        return None

    def close(self) -> None:
        self.whole.close()
