"""Recognise a file's format by its first bytes, since its extension may be wrong or absent."""

from __future__ import annotations

import os
import re

from ..storage.files import ZARR_NODE_FILES
from ..storage.location import STANDARD_STREAM, Location

_HDF5 = b"\x89HDF\r\n\x1a\n"
_SMALLEST_USER_BLOCK = 512
# This matches the first bytes of TIFF, PNG, JPEG, GIF, WebP, JPEG 2000, GRIB and classic NetCDF.
_BINARY = re.compile(
    rb"II[*+]\0|MM\0[*+]|\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF|\0\0\0\x0cjP|GRIB...[\1\2]|CDF[\1\2\5]",
    re.DOTALL,
)
# This matches the headers of Esri's, GRASS's and Surfer's text grids, and of a VRT.
_TEXT_GRID = re.compile(
    rb"\s*((ncols|nrows|north:|south:)\s+\S+\s+(nrows|ncols|south:|north:)\s|DSAA\s|<VRTDataset)",
    re.IGNORECASE,
)
_NPY, _NPZ = b"\x93NUMPY", re.compile(rb"PK\x03\x04.{26}[^\0]{1,200}?\.npy", re.DOTALL)
# This maps the first bytes of unsupported formats to the format's name and a way to convert it.
_UNREAD = {
    rb"SIMPLE  =": ("a FITS image", "save its array as .npy, with astropy.io.fits"),
    rb"\x0e\x03\x13\x01": ("an HDF4 file", "convert it with h4toh5 or gdal_translate"),
    rb"ZISRAWFILE": ("a Zeiss CZI image", "convert it to OME-TIFF with Bio-Formats' bfconvert"),
    rb"\xda\xce\xbe\x0a": (
        "a Nikon ND2 image",
        "convert it to OME-TIFF with Bio-Formats' bfconvert",
    ),
    rb".{128}DICM": ("a DICOM image", "save its pixels as .npy, with pydicom"),
    rb".{344}n[+i]1\0": ("a NIfTI image", "save its array as .npy, with nibabel"),
    rb"MATLAB": ("a MATLAB file before version 7.3", "save it with -v7.3, or as .npy"),
    rb"v/1\x01": ("an OpenEXR image", "convert it to TIFF"),
    rb".{4}ftyp": ("a HEIF or AVIF photo, or a video", "convert it to TIFF or PNG"),
    rb"PAR1|ARROW1": ("a Parquet or Arrow table", "save it as .csv"),
    rb"PK\x03\x04": ("a workbook or a zip archive", "save it as .csv, or unpack it"),
    rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd": ("a compressed file", "unpack it"),
}
# The name of a sidecar is the raster's full name, or its stem, followed by one of these endings.
_AFTER_NAME = (".aux.xml", ".msk", ".MSK", ".aux")
_AFTER_STEM = (".aux", ".RPB", ".rpb", "_RPC.TXT", "_rpc.txt", ".XML")
_RARER_AFTER_STEM = (".wld", ".tab", ".hdr", ".prj")
_READ_SUFFIXES = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".nc", ".h5", ".hdf5")
_RASTER_SUFFIXES = (*_READ_SUFFIXES, ".xyz", ".hdr", ".grib", ".grib2", ".grb", ".grb2")


def is_classic_netcdf(location: Location) -> bool:
    return location.head()[:4] in (b"CDF\1", b"CDF\2", b"CDF\5")


def is_hdf5(location: Location) -> bool:
    """Return whether a file has HDF5's signature: at its start, or at a power of two from 512."""
    head, start = location.head(), _SMALLEST_USER_BLOCK
    if head.startswith(_HDF5) or not head or _BINARY.match(head):
        return head.startswith(_HDF5)
    with location.file.open() as file:
        size = file.seek(0, os.SEEK_END)
        while start < size and (file.seek(start), file.read(len(_HDF5)))[1] != _HDF5:
            start *= 2
    return start < size


def is_npy(location: Location) -> bool:
    return location.head().startswith(_NPY) or _is_only_named(location, (".npy",))


def is_npz(location: Location) -> bool:
    return bool(_NPZ.match(location.head())) or _is_only_named(location, (".npz",))


def is_named_table(location: Location) -> bool:
    return _is_only_named(location, (STANDARD_STREAM, ".txt", ".csv", ".tsv"))


def _is_only_named(location: Location, suffixes: tuple[str, ...]) -> bool:
    """Return True if a file has one of these suffixes, and its content shows no known format."""
    if location.suffix not in suffixes:
        return False
    head = location.head()
    is_known = _BINARY.match(head) or _TEXT_GRID.match(head) or _NPZ.match(head)
    return not (is_known or head.startswith((_HDF5, _NPY)))


def may_be_table(location: Location) -> bool:
    """Return True for text with numbers, unless its name or its header says that it is a raster."""
    head = location.head()
    is_text = re.search(rb"\d", head) and not re.search(rb"^\s*[<{]|[\0-\x08\x0e-\x1a]", head)
    is_known = _TEXT_GRID.match(head) or _unread_kind(head)
    return bool(is_text and not is_known and location.suffix not in _RASTER_SUFFIXES)


def is_zarr(location: Location) -> bool:
    folder = location.file
    is_folder = location.kind == "file" and folder.may_be_folder()
    return is_folder and any(folder.child(name).exists() for name in ZARR_NODE_FILES)


def sidecar_names(file_name: str, *, every: bool = False) -> list[str]:
    """Return the sidecar names that GDAL always looks for. With `every`, add the rarer ones."""
    stem, suffix = os.path.splitext(file_name)
    names = [file_name + end for end in _AFTER_NAME] + [stem + end for end in _AFTER_STEM]
    rarer = (*world_endings(suffix), f"{suffix}.hdr", *_RARER_AFTER_STEM)
    return names + [stem + ending for ending in rarer if every]


def world_endings(suffix: str) -> tuple[str, str]:
    """Return the extensions that a raster's world file can have, such as .tfw and .tifw."""
    return f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w"


def _unread_kind(head: bytes) -> tuple[str, str] | None:
    """Return the name of an unsupported format with this header and how to convert it, or None."""
    return next((kind for start, kind in _UNREAD.items() if re.match(start, head, re.DOTALL)), None)


def refusal(location: Location) -> str:
    """Say why a file that no reader has recognised is not read, and what to do about it."""
    if kind := _unread_kind(location.head()):
        return "it is {}, a format that maxpool does not read; {}".format(*kind)
    if location.file.path and os.path.isdir(location.file.path):
        return (
            "it is a folder, and not a Zarr store; name the files in it, or for a Sentinel-2 "
            "product its MTD_MSIL1C.xml or MTD_MSIL2A.xml"
        )
    if location.suffix in _READ_SUFFIXES:
        return f"it is damaged, or not a {location.suffix} file"
    return "it is in no format that maxpool or GDAL reads; convert it to .tif, .nc, .npy or .csv"
