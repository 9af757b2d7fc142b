"""Optional dependencies: import one when it is needed, or say which extra brings it."""

from __future__ import annotations

import sys
from importlib import import_module
from types import ModuleType

from .forking import library_call

_H5PY = ("h5py",) if sys.version_info < (3, 15) else ()  # as in pyproject.toml

EXTRAS = {
    "raster": (
        "rasterio",
        "cftime",
        "imagecodecs",
        "isal",
        "msgspec",
        "netCDF4",
        "PIL",
        "pyproj",
        "shapely",
        "tifffile",
        *_H5PY,
    ),
    "vector": ("pyogrio",),
    "dask": ("dask", "distributed", "xarray", "zarr"),
    "cloud": ("obstore",),
    "torch": ("torch",),
}


class MissingExtraError(ImportError):
    """A feature needs an extra that is not installed."""


def require(module: str, purpose: str) -> ModuleType:
    """Import `module`, which `purpose` (such as "reading a raster") needs."""
    package = module.partition(".")[0]
    try:
        with library_call():  # a fork in mid-import would leave the child half a module
            return import_module(module)
    except ImportError as error:
        extra = next((name for name, packages in EXTRAS.items() if package in packages), None)
        what = f"the '{extra}' extra: maxpool[{extra}]" if extra else package
        raise MissingExtraError(f"{purpose} needs {package} ({error}); install {what}") from error
