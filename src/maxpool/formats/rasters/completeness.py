"""Refuse a raster that GDAL would read only in part, and without reporting an error."""

from __future__ import annotations

import json
import os
import re
from typing import Any

import numpy as np

from ...reporting import check_length
from ...urls import GDAL_URL, Url
from . import gdal, tiff
from .plugin import file_at


def files_of(dataset: Any) -> list[str]:
    """Return all the files that a raster reads, including the sources of nested VRTs."""
    files = list(dataset.files)
    for file in files if dataset.driver == "VRT" else ():  # the list grows as it is walked
        if file.lower().endswith(".vrt") and file != files[0] and os.path.isfile(file):
            with gdal.open_raster(file) as inner:
                known = set(map(os.path.realpath, files))
                files += [other for other in inner.files if os.path.realpath(other) not in known]
    if any(Url.parse(file) or GDAL_URL.search(file) for file in files):
        raise OSError("it names a URL within another file; only the outermost VRT may name URLs")
    return files


def check_complete(dataset: Any, numbers: Any) -> None:
    """Raise OSError if a file of the raster is truncated, or a band in `numbers` has no file."""
    # Check every file of the raster for truncated TIFF data, whatever the raster's own format: its
    # mask file or the sources of a VRT may be TIFFs.
    for file in map(file_at, files_of(dataset)):
        if (dataset.driver == "GTiff" or not file.has_latency) and file.exists():
            with file.open() as opened:
                tiff.check_complete(opened)
    if dataset.driver == "ENVI":
        _check_envi(dataset)
    elif dataset.driver == "SENTINEL2":
        _check_band_files(dataset, numbers)


def check_one_item(dataset: Any) -> None:
    """Refuse a STAC collection of several items, which GDAL would paint over one another."""
    if dataset.driver != "STACIT":
        return
    with file_at(
        re.sub(r'^STACIT:"?|"?:(asset|collection|crs)=.*|"$', "", dataset.name)
    ).open() as file:
        items = json.load(file).get("features", ())
    if len(items) > 1:
        raise OSError(
            f"it is a STAC collection of {len(items)} items, of which GDAL shows only the topmost; "
            "give the files or URLs of their assets as inputs, or list them in an @FILE"
        )


def _check_envi(dataset: Any) -> None:
    header, file = dataset.tags(ns="ENVI"), file_at(dataset.files[0])
    if header.get("file_compression", "0") == "0" and file.exists():
        cell_bytes = np.dtype(dataset.dtypes[0]).itemsize
        pixel_bytes = dataset.count * dataset.height * dataset.width * cell_bytes
        check_length(file.size(), int(header.get("header_offset", 0)) + pixel_bytes)


def _check_band_files(dataset: Any, numbers: Any) -> None:
    """Refuse a Sentinel-2 product that lacks a band's file, which GDAL would read as zeros."""
    images = [os.path.basename(file) for file in dataset.files if file.endswith(".jp2")]
    for number in numbers:
        band = dataset.tags(number).get("BANDNAME", "")
        part = re.sub(r"^B(\d)$", r"B0\1", band)  # Spell the band as its file name does.
        is_image = re.fullmatch(r"B\d+A?|AOT|CLD|SCL|SNW|WVP", band)
        if is_image and not any(f"_{part}" in image or "_TCI" in image for image in images):
            raise OSError(
                f"the file of its band {band} is not there; copy the whole product, or choose "
                "other bands with `band`"
            )
