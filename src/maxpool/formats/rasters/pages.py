"""Use tifffile to find which pages of a TIFF form an array, and along which axes they lie."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Mapping
from itertools import accumulate
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ... import extras
from ...reporting import ChoiceError, FileError, check_length
from ...storage.files import File
from .. import ome
from ..containers.variables import chosen, reading
from ..interface import Opening
from ..ome import Microscopy
from .plugin import file_at
from .tiff import GDAL_METADATA, GDAL_NODATA

# Pages are stacked only if they agree in these tags: georeferencing, and GDAL's nodata, scale and
# offset.
_MEANING_TAGS = (33550, 33922, 34264, GDAL_NODATA)
_AXIS_NAMES = {"T": "time", "Z": "z", "C": "channel"}
_OME_AXIS_NAMES = {"A": "angle", "P": "phase", "R": "tile", "H": "lifetime", "E": "wavelength"}
_RESOLUTION_UNITS = {2: "inch", 3: "cm"}
_METADATA_FILE = re.compile(r'<(?:\w+:)?BinaryOnly\b[^>]*\bMetadataFile="([^"]+)"')
_COMPANION = re.compile(r'\b(?:FileName|MetadataFile)="([^"]+)"')
# This captures the name and the UUID of a file that holds planes.
_PLANE_FILE = re.compile(r'\bFileName="([^"]+)"[^>]*>([^<]*)')
_TIFF_SUFFIXES = (".tif", ".tiff", ".tf2", ".tf8", ".btf")


class Page(NamedTuple):
    path: str
    directory: int  # the offset of the page's directory in the file
    start: int | None  # the offset of the page's cells, or None if they need decoding


class Pages(NamedTuple):
    # An entry is None if the metadata declares an image plane that was never recorded.
    pages: list[Page | None]
    dtype: np.dtype  # the cells' dtype, in the file's byte order
    is_interleaved: bool
    # The name and size of each axis along which the pages are stacked, such as time or z. It is
    # empty for a single page.
    axes: dict[str, int]
    starts_the_file: bool = False
    # False if the metadata says that the samples of a pixel are a data axis, and not colours like
    # RGB.
    has_colours: bool = True
    microscopy: Microscopy | None = None
    # ImageJ's metadata, kept only if it has a function that maps stored values to calibrated ones.
    calibration: Mapping[str, Any] = {}
    # The dimension names of the whole array. They are given only if its y axis runs across pages,
    # and not down the rows of each page.
    dims: tuple[str, ...] = ()
    shape: tuple[int, ...] = ()  # the rows and columns of a page

    @property
    def first(self) -> Page:
        return next(filter(None, self.pages))


def chosen_pages(opening: Opening, path: str, is_paged: bool) -> Pages | None:
    """Return the pages of the TIFF that form the requested array.

    Return None for a single page that tifffile cannot read, which is then left to GDAL.
    """
    name, variable, note = opening.location.name, opening.options.variable, opening.note
    tifffile = extras.require("tifffile", f"reading {name}")
    logger, handler = logging.getLogger("tifffile"), logging.NullHandler()
    logger.addHandler(handler)  # Without any handler, Python would print tifffile's log messages.
    try:
        # `is_mmstack=False` makes tifffile ignore Micro-Manager's index. That index would merge all
        # microscope stage positions into one array, whereas the OME-XML has a series for each.
        with (
            reading(name),
            file_at(path).open() as raw,
            tifffile.TiffFile(raw, is_mmstack=False) as file,
        ):
            if file.is_ome and (found := _of_ome(opening, file, tifffile)):
                # tifffile and GDAL have different names for a remote file.
                named = {file.filehandle.path: path}
                pages = [p and p._replace(path=named.get(p.path, p.path)) for p in found.pages]
                return found._replace(pages=pages)
            groups = _groups(file, path)
    except FileError:
        with file_at(path).open() as raw:
            if is_paged or variable or re.search(rb"ImageJ|<OME", raw.read(1024)):
                raise
        return None
    finally:
        logger.removeHandler(handler)
    if variable is not None and not (is_paged or len(groups) > 1):
        raise FileError(f"{name} has no named variables")
    if variable is None and (main := _main_pages(groups)):
        if others := ", ".join(other for other in groups if other != main):
            note(f"{name} also has smaller pictures, which are not read: `variable` {others}")
        return groups[main]
    return groups[chosen(name, variable, list(groups), [])]


def _main_pages(groups: Mapping[str, Pages]) -> str | None:
    """Return the name of the group of TIFF pages with the largest images, or None if in doubt.

    That group is chosen only if all the others are small enough to be previews or overviews.
    """
    *others, main = sorted(groups, key=lambda name: prod(groups[name].shape))
    quarter = prod(side // 2 + side % 2 for side in groups[main].shape)
    are_small = all(prod(groups[other].shape) <= quarter for other in others)
    are_few = all(len(groups[other].pages) <= len(groups[main].pages) for other in others)
    return main if are_small and are_few else None


def companion_files(file: File, description: str) -> list[str]:
    """Return the names of the other files of an OME-TIFF that exist beside it."""
    elsewhere = _METADATA_FILE.search(description)
    if elsewhere and (other := file.sibling(Path(elsewhere[1]).name)).exists():
        with reading(other.name), other.open() as raw:
            if other.file_name.lower().endswith(_TIFF_SUFFIXES):
                description += extras.require("tifffile", "OME-TIFF").tiffcomment(raw) or ""
            else:
                description += raw.read().decode(errors="replace")
    names = {Path(name).name for name in _COMPANION.findall(description)} - {file.file_name}
    return [each.file_name for each in file.existing([file.sibling(name) for name in names])]


def _of_ome(opening: Opening, file: Any, tifffile: Any) -> Pages | None:
    """Return the pages of the requested OME series and level, or None if the XML does not match.

    The OME-XML may be in a companion file, or in another TIFF.
    """
    path = Path(file.filehandle.path)
    if not (elsewhere := _METADATA_FILE.search(file.ome_metadata)):
        return _of_series(opening, file)
    other = path.with_name(Path(elsewhere[1]).name)
    if not other.is_file():
        raise OSError(
            f"its OME-XML is in {other.name}, which is not there; put both files in one folder"
        )
    is_tiff = other.suffix.lower() in _TIFF_SUFFIXES
    options = {} if is_tiff else {"omexml": other.read_text("utf-8")}
    with tifffile.TiffFile(other if is_tiff else path, is_mmstack=False, **options) as whole:
        found = _of_series(opening, whole)
    return found and found._replace(starts_the_file=False)


def _of_series(opening: Opening, file: Any) -> Pages | None:
    name, every = opening.location.name, [found for found in file.series if found.kind == "ome"]
    if not every:
        opening.note(
            f"the OME-XML of {name} does not match its pages, so they are read as a plain stack"
        )
        return None
    number, depth = _chosen_level(opening, every)
    series, level = every[number], every[number].levels[depth]
    key, pages = level.keyframe, list(map(_ome_page, level.pages))
    leading = list(zip(level.axes, level.shape, strict=True))[: level.ndim - key.ndim]
    names = _AXIS_NAMES | _OME_AXIS_NAMES
    axes = {names.get(letter, f"axis{at}"): size for at, (letter, size) in enumerate(leading)}
    if prod(axes.values()) != len(pages):
        raise OSError(f"its OME-XML has the shape {level.shape}, which its pages do not fill")
    if absent := pages.count(None):
        _check_companions(file)
        opening.note(
            f"{absent:,} of the {len(pages):,} planes that {name} describes were never recorded, "
            "and are taken as missing"
        )
    images = ome.from_xml(file.ome_metadata)
    named = [image for title, image in images if title == series.name]
    image = (
        images[number][1] if len(images) == len(every) else named[0] if len(named) == 1 else None
    )
    image = (image or Microscopy({})).at_level(series.keyframe.shaped[2:4], key.shaped[2:4])
    dtype = np.dtype(key.dtype).newbyteorder(key.parent.byteorder)
    group = Pages(pages, dtype, key.shaped[-1] > 1, axes, microscopy=image)
    is_first = group.first[:2] == (file.filehandle.path, file.pages.first.offset)
    return group._replace(starts_the_file=is_first)


def _check_companions(file: Any) -> None:
    """Refuse an image whose OME-XML names a file of planes that is not in the same folder."""
    path = Path(file.filehandle.path)
    own = re.search(r'<(?:\w+:)?OME\b[^>]*\bUUID="([^"]+)"', file.ome_metadata)
    named = _PLANE_FILE.findall(file.ome_metadata)
    others = {name: None for name, uuid in named if not (own and uuid.strip() == own[1])}
    if absent := [n for n in others if not path.with_name(Path(n).name).is_file()]:
        more = f" and {len(absent) - 1:,} more files" * (len(absent) > 1)
        raise OSError(f"some of its planes are in {absent[0]}{more}, not found beside it")


def _chosen_level(opening: Opening, every: list[Any]) -> tuple[int, int]:
    """Return the (series, level) numbers that `variable` selects in an OME-TIFF.

    A series is given by name or number, as in "1", and a level of it after a slash, as in "1/2".
    """
    titles = [series.name for series in every]
    are_usable = len(set(titles)) == len(titles) and all(
        re.fullmatch(r"\D[\w.-]*", t) for t in titles
    )
    found: dict[str, tuple[int, int]] = {}
    offered: list[str] = []
    for number, series in enumerate(every):
        own = [str(number), *([series.name] if titles.count(series.name) == 1 else [])]
        offered.append(own[-1] if are_usable else own[0])
        found = {f"page{series.keyframe.index + 1}": (number, 0), **found}
        for title in reversed(own):
            found |= {f"{title}/{depth}": (number, depth) for depth in range(len(series.levels))}
            found[title] = number, 0
    if len(every) == 1:
        offered = [str(depth) for depth in range(len(every[0].levels))]
        found |= {title: (0, depth) for depth, title in enumerate(offered)}
    wanted = opening.options.variable or ("0" if len(every) == 1 else None)
    if wanted not in found:
        problem = f"holds {len(every)} series" if wanted is None else f"has no array {wanted!r}"
        raise ChoiceError(f"{opening.location.name} {problem}", offered)
    return found[wanted or ""]


def _ome_page(frame: Any) -> Page | None:
    if frame is None:
        return None
    starts, key = frame.dataoffsets, frame.keyframe
    is_whole = tuple(starts) == tuple(accumulate(frame.databytecounts[:-1], initial=starts[0]))
    is_raw = key.is_final and is_whole and frame.parent.byteorder == key.parent.byteorder
    return Page(
        os.fspath(frame.parent.filehandle.path), frame.offset, starts[0] if is_raw else None
    )


def _groups(file: Any, path: str) -> dict[str, Pages]:
    """Group the TIFF's pages that agree in shape, dtype, georeferencing, nodata, scale and palette.

    Each group is named after its first page, as in "page1". Overviews and masks are skipped.
    """
    alike: dict[tuple[Any, ...], tuple[str, Pages]] = {}
    meanings: dict[tuple[Any, ...], tuple[Any, ...]] = {}
    for number, page in enumerate(file.pages, 1):
        if number > 1 and (page.is_reduced or page.is_mask):
            continue
        page = page.aspage()
        shape = page.shaped, page.dtype
        # A page with no georeferencing, nodata, scale or palette is taken to share those of the
        # first page that has the same shape and dtype.
        meaning = _meaning(page)
        key = shape, meaning if any(meaning) else meanings.get(shape, meaning)
        meanings.setdefault(shape, meaning)
        dtype = np.dtype(page.dtype).newbyteorder(file.byteorder)
        new = Pages([], dtype, page.shaped[-1] > 1, {}, number == 1, shape=page.shaped[2:4])
        start, depth = page.dataoffsets[0] if page.is_final else None, page.imagedepth
        if start is None and depth > 1:
            raise OSError("its pages are compressed volumes; save it with one page for each plane")
        planes = _planes(path, page, start, depth, page.nbytes // depth)
        alike.setdefault(key, (f"page{number}", new))[1].pages.extend(planes)
    groups = dict(alike.values())
    for page in (file.pages.first.pages or ()) if file.pages.first.is_reduced else ():
        if not page.is_reduced:
            raise OSError(
                "its first page is a preview of a camera's raw image; convert that to TIFF"
            )
    for group in groups.values():
        group.axes.update({"page": len(group.pages)} if len(group.pages) > 1 else {})
    # Interpreting the ImageDescription tag makes tifffile scan the file again. If tifffile wrote
    # the tag, that is worthwhile only if it names axes, or says "truncated" (more planes than
    # pages).
    says_more = any(key in (file.pages.first.shaped_description or "") for key in ("axes", "trunc"))
    if file.is_imagej or file.is_stk or says_more:
        groups["page1"] = _as_described(file, path, groups["page1"])
    return groups


def _planes(path: str, page: Any, start: int | None, count: int, size: int) -> list[Page | None]:
    starts = [None] if start is None else range(start, start + count * size, size)
    return [Page(path, page.offset, at) for at in starts]


def _meaning(page: Any) -> tuple[Any, ...]:
    """Return a page's georeferencing, nodata, scale, offset and palette, for comparing pages."""
    items = page.tags.valueof(GDAL_METADATA, "").split("<Item")
    packing = tuple(item for item in items if 'role="scale"' in item or 'role="offset"' in item)
    palette = page.colormap.tobytes() if page.colormap is not None else None
    return *(page.tags.valueof(code) for code in _MEANING_TAGS), packing, palette


def _as_described(file: Any, path: str, group: Pages) -> Pages:
    """Return the pages `group` with the axes and pixel size that the TIFF's metadata gives them.

    The metadata is ImageJ's, MetaMorph STK's or tifffile's. It may also declare further image
    planes that are stored after the first page and have no page of their own; these are added.
    """
    page = file.pages.first
    planes = (file.imagej_metadata or {}).get("images", 1) if len(group.pages) == 1 else 0
    if planes > 1 and page.is_final and page.samplesperpixel == 1:
        check_length(file.filehandle.size, page.dataoffsets[0] + planes * page.nbytes)
    series = file.series[0]
    if series.is_truncated:
        pages = _planes(path, page, series.dataoffset, series.size // page.size, page.nbytes)
        group = group._replace(pages=pages, axes={"page": len(pages)})
    leading = series.ndim - page.ndim
    letters, sizes = series.axes[:leading], series.shape[:leading]
    if leading > 0 and prod(sizes) == len(group.pages) and set(letters) <= _AXIS_NAMES.keys():
        group = group._replace(
            axes=dict(zip(map(_AXIS_NAMES.__getitem__, letters), sizes, strict=True))
        )
    if "Y" in series.axes and series.axes.find("Y", max(leading, 0)) < 0:
        if page.ndim > 2 or "X" not in series.axes or prod(sizes) != len(group.pages):
            raise OSError(
                f"its pages are not planes of its axes {series.axes}; save it with YX last"
            )
        names = _AXIS_NAMES | {"Y": "y", "X": "x"}
        dims = tuple(names.get(letter, f"axis{at}") for at, letter in enumerate(series.axes))
        group = group._replace(axes={f"page{at}": size for at, size in enumerate(sizes)}, dims=dims)
    if file.is_imagej:
        has_resolution = "XResolution" in page.tags
        unit = _RESOLUTION_UNITS.get(page.tags.valueof("ResolutionUnit"), "")
        described = {"unit": unit, **file.imagej_metadata}
        image = ome.from_imagej(described, page.resolution if has_resolution else None)
        calibration = described if "cf" in described else {}
        group = group._replace(microscopy=image, calibration=calibration)
    return group._replace(has_colours="S" in series.axes or "Y" not in series.axes)
