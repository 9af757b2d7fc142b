"""Optional dependencies: import one when it is needed, or say which extra brings it."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

from .forking import library_call

_CLOUD = ("obstore", "certifi", "botocore")
# pyproject.toml installs h5py and h5netcdf only before Python 3.15. Keep this condition the same.
_H5PY = ("h5py", "h5netcdf") if sys.version_info < (3, 15) else ()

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
        *_CLOUD,
    ),
    "vector": ("pyogrio",),
    "dask": ("dask", "distributed", "xarray", "zarr"),
    "cloud": _CLOUD,
    "torch": ("torch",),
}


class MissingExtraError(ImportError):
    """A feature needs an extra that is not installed."""


_skipped: dict[str, tuple[str, ...]] = {}


def skip_unused_imports() -> None:
    """Keep rasterio and pyogrio from importing large packages for features that maxpool lacks.

    That saves up to half a second. Only the command may do it, since it has its process to itself.
    """
    _skipped.update(rasterio=("boto3",), pyogrio=("geopandas", "pandas", "pyarrow"))


@contextmanager
def _hidden(packages: Sequence[str]) -> Iterator[None]:
    absent: dict[str, Any] = {name: None for name in packages if name not in sys.modules}
    sys.modules.update(absent)
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]


def require(module: str, purpose: str) -> ModuleType:
    """Import the optional dependency `module`, or raise an error that says what to install.

    `purpose` begins that error's message, as in "reading a raster needs rasterio".
    """
    package = module.partition(".")[0]
    try:
        # A fork during the import would leave the child with half a module.
        with library_call(), _hidden(_skipped.pop(package, ())):
            return import_module(module)
    except ImportError as error:
        extra = next((name for name in reversed(EXTRAS) if package in EXTRAS[name]), None)
        what = f"the '{extra}' extra: maxpool[{extra}]" if extra else package
        raise MissingExtraError(f"{purpose} needs {package} ({error}); install {what}") from error
