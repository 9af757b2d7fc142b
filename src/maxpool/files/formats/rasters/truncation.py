"""Catch truncated ENVI files, whose missing end GDAL reads as zeros."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from ...reporting import check_length


def check_complete(dataset: Any) -> None:
    if dataset.driver != "ENVI" or not os.path.isfile(dataset.files[0]):
        return
    header = dataset.tags(ns="ENVI")
    if header.get("file_compression", "0") == "0":
        cell_bytes = np.dtype(dataset.dtypes[0]).itemsize
        pixel_bytes = dataset.count * dataset.height * dataset.width * cell_bytes
        check_length(dataset.files[0], int(header.get("header_offset", 0)) + pixel_bytes)
