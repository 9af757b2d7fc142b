"""Recognise a kind of file by its first bytes, since its name need not say."""

from __future__ import annotations

import os
import re

from ..storage.location import Location

ZARR_METADATA_FILES = ("zarr.json", ".zarray", ".zgroup")
_HDF5 = b"\x89HDF\r\n\x1a\n"
_HDF5_STARTS = (0, 512, 1024, 2048)  # a block of the writer's own may come first
_UNREAD = {
    rb"SIMPLE  =": ("a FITS image", "save its array as .npy, with astropy.io.fits"),
    rb"\x0e\x03\x13\x01": ("an HDF4 file", "convert it with h4toh5 or gdal_translate"),
    rb".{128}DICM": ("a DICOM image", "save its pixels as .npy, with pydicom"),
    rb".{344}n[+i]1\0": ("a NIfTI image", "save its array as .npy, with nibabel"),
    rb"MATLAB": ("a MATLAB file before version 7.3", "save it with -v7.3, or as .npy"),
    rb"v/1\x01": ("an OpenEXR image", "convert it to TIFF"),
    rb".{4}ftyp": ("a HEIF or AVIF photo, or a video", "convert it to TIFF or PNG"),
    rb"PAR1|ARROW1": ("a Parquet or Arrow table", "save it as .csv"),
    rb"PK\x03\x04": ("a workbook or a zip archive", "save it as .csv, or unpack it"),
    rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd": ("a compressed file", "unpack it"),
    rb"\x93NUMPY": ("a NumPy array under another extension", "give it the extension .npy"),
}
_AFTER_NAME = (".aux.xml", ".msk", ".MSK", ".aux")
_AFTER_STEM = (".aux", ".RPB", ".rpb", "_RPC.TXT", "_rpc.txt")
_RARER_AFTER_STEM = (".wld", ".tab", ".hdr", ".prj")
_READ_SUFFIXES = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".nc", ".h5", ".hdf5")


def is_classic_netcdf(location: Location) -> bool:
    return location.head()[:4] in (b"CDF\1", b"CDF\2", b"CDF\5")


def is_hdf5(location: Location) -> bool:
    head = location.head()
    return any(head.startswith(_HDF5, start) for start in _HDF5_STARTS)


def is_zarr(location: Location) -> bool:
    folder = location.file
    is_folder = location.kind == "file" and folder.may_be_folder()
    return is_folder and any(folder.child(name).exists() for name in ZARR_METADATA_FILES)


def sidecar_names(file_name: str, *, every: bool = False) -> list[str]:
    """Return the names that GDAL always looks for beside a raster, or `every` one that it reads."""
    stem, suffix = os.path.splitext(file_name)
    names = [file_name + end for end in _AFTER_NAME] + [stem + end for end in _AFTER_STEM]
    rarer = (f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", f"{suffix}.hdr", *_RARER_AFTER_STEM)
    return names + [stem + ending for ending in rarer if every]


def refusal(location: Location) -> str:
    """Say why a file that no reader has recognised is not read, and what to do about it."""
    head = location.head()
    for signature, (kind, advice) in _UNREAD.items():
        if re.match(signature, head, re.DOTALL):
            return f"it is {kind}, a format that maxpool does not read; {advice}"
    if location.suffix in _READ_SUFFIXES:
        return f"it is damaged, or not a {location.suffix} file"
    return (
        "it is in no format that maxpool or GDAL reads; convert it to .tif, .nc or .npy, or, if it "
        "is a table, let its name end in .txt, .csv or .tsv"
    )
