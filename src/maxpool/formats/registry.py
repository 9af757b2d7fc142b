"""List the formats, with how each is recognised, opened and created, and what it can hold."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .. import extras
from ..arguments import Ints
from ..forking import library_call
from ..labels.description import Description
from ..reporting import FileError, Note, UsageError, ignore
from ..sources.source import Source, check_cells, is_complex
from ..storage.disk import LocalFile
from ..storage.files import File
from ..storage.location import STANDARD_STREAM, Location, files_within, unpacked_name
from ..storage.packed import is_packed, unpacked
from ..storage.publishing import Outputs
from ..storage.scope import note_inputs
from . import signatures
from .declarations import settled
from .interface import Opening, Write, Writer
from .nodata import Holds
from .options import ReadOptions
from .reopening import reopening

_AS_DECLARED = ReadOptions()


def _lazy(module: str, function: str, *needs: str) -> Callable[..., Any]:
    """Return a function that imports `formats.<module>` when called, and calls its `function`.

    If the module needs an optional dependency, `needs` holds two strings: the package to import,
    and the feature to name in the error if it is not installed, as in "rasterio", "a raster".
    """

    def call(*arguments: Any) -> Any:
        if needs:
            extras.require(*needs)
        with library_call():  # A fork during the import would leave the child with half a module.
            found = getattr(import_module(f"{__package__}.{module}"), function)
        return found(*arguments)

    return call


def _stage_file(location: Location, outputs: Outputs, _: Description) -> Path:
    return outputs.stage(location.name)


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    open: Callable[[Opening], Source] | None = None
    # This tests whether a file has this format. If it is None, the suffix decides.
    recognises: Callable[[Location], bool] | None = None
    has_one_array: bool = False  # if True, the option `variable` is refused

    create: Writer | None = None
    # This creates a file with several zoom levels. It takes the description of each level's array,
    # and yields one function per level that writes cells to it.
    create_pyramid: Callable[..., AbstractContextManager[list[Write]]] | None = None
    # This returns the temporary place to write an output to. It also registers the output with
    # `Outputs`, which moves it to its final name once all the writing has succeeded.
    stage: Callable[[Location, Outputs, Description], Any] = _stage_file
    # This takes the description of an output array, and returns it with the axes in the order in
    # which this format should store them.
    arranged: Callable[[Description], Description] | None = None
    holds: Holds = Holds()
    # This is true if the format can store where each maximum came from, as the output options
    # `coords`, `offsets` and `which` require.
    holds_positions: bool = False
    is_raster: bool = False  # whether the format is limited to three axes: bands, rows and columns
    # This is true if the format stores named axes, coordinates and attributes, as NetCDF does.
    has_variables: bool = False
    is_text: bool = False  # whether it is a text table, which is read whole from a local copy
    # This is true if the format stores independent chunks, so that several threads or Dask workers
    # can write to one output at once.
    is_chunked: bool = False


def _is_zarr(location: Location) -> bool:
    """Recognise a Zarr store. Without the zarr package, one not named .zarr is left to GDAL."""
    return location.suffix == ".zarr" or bool(signatures.is_zarr(location) and find_spec("zarr"))


def _hdf5_dialect(location: Location) -> str | None:
    """Return "netcdf" or "hdf5", or None if the file is not HDF5 or is better read by GDAL."""
    if not signatures.is_hdf5(location):
        return None
    return _lazy("hdf5.reading", "dialect", "h5py", f"reading {location.name}")(location)


def _is_netcdf(location: Location) -> bool:
    return signatures.is_classic_netcdf(location) or _hdf5_dialect(location) == "netcdf"


def _is_plain_hdf5(location: Location) -> bool:
    return _hdf5_dialect(location) == "hdf5"


def _is_unnamed_table(location: Location) -> bool:
    """Recognise a table with another extension, such as .dat, unless GDAL reads it as a raster."""
    return signatures.may_be_table(location) and not _raster("opening", "is_raster")(location)


def _table(
    suffix: str, recognises: Callable[[Location], bool] = signatures.is_named_table
) -> Format:
    create = partial(_lazy("tables.files", "table_writer"), suffix)
    opener = _lazy("tables.files", "open_table")
    # A text table can represent masked cells, which it writes as "nan".
    holds = Holds(mask=True)
    return Format((suffix,), opener, recognises, True, create, holds=holds, is_text=True)


def _raster(module: str, function: str) -> Callable[..., Any]:
    return _lazy(f"rasters.{module}", function, "rasterio", "a raster")


_RASTER_HOLDS = Holds(
    nodata=True,
    mask=True,
    packing=True,
    band_packing=True,
    largest_nodata=2**53 - 1,  # rasterio passes nodata as a float.
    is_tolerant=True,
)
PNG = Format(
    (".png",),
    create=_raster("writing", "png_writer"),
    stage=_raster("sidecars", "stage_map"),
    holds=_RASTER_HOLDS._replace(widest_integer=2),
    is_raster=True,
)

# An input is read by the first format in this list that recognises it.
FORMATS = [
    *map(_table, (STANDARD_STREAM, ".txt", ".csv", ".tsv")),
    Format(
        (".npy",),
        _lazy("npy", "open_npy"),
        signatures.is_npy,
        has_one_array=True,
        create=_lazy("npy", "npy_writer"),
        holds_positions=True,
    ),
    Format((".npz",), _lazy("npy", "open_npz"), signatures.is_npz),
    Format(
        (".zarr",),
        _lazy("zarr.reading", "open_zarr", "zarr", "a Zarr store"),
        _is_zarr,
        create=_lazy("zarr.writing", "zarr_writer", "zarr", "a Zarr store"),
        create_pyramid=_lazy("zarr.pyramids", "pyramid_writer", "zarr", "a Zarr store"),
        stage=_lazy("zarr.writing", "stage_store", "zarr", "a Zarr store"),
        arranged=_lazy("zarr.writing", "arranged", "zarr", "a Zarr store"),
        holds=Holds(nodata=True, packing=True),
        holds_positions=True,
        has_variables=True,
        is_chunked=True,
    ),
    Format(
        (".nc",),
        _lazy("netcdf.reading", "open_netcdf", "netCDF4", "a NetCDF file"),
        _is_netcdf,
        create=_lazy("netcdf.writing", "netcdf_writer", "netCDF4", "a NetCDF file"),
        stage=_lazy("rasters.sidecars", "stage_raster"),
        holds=Holds(
            nodata=True,
            packing=True,
            default_fill=_lazy("netcdf.reading", "default_fill", "netCDF4", "a NetCDF file"),
        ),
        holds_positions=True,
        has_variables=True,
    ),
    Format((), _lazy("hdf5.reading", "open_hdf5", "h5py", "an HDF5 file"), _is_plain_hdf5),
    Format(
        (".tif", ".tiff"),
        create=_raster("writing", "geotiff_writer"),
        create_pyramid=_raster("writing", "cog_writer"),
        stage=_raster("sidecars", "stage_map"),
        holds=_RASTER_HOLDS,
        holds_positions=True,
        is_raster=True,
    ),
    PNG,
    _table(".txt", _is_unnamed_table)._replace(suffixes=(), create=None),
    Format((), _raster("opening", "open_raster"), lambda _: True),
]


def input_format(location: Location) -> Format:
    return next(
        row
        for row in FORMATS
        if row.open
        and (row.recognises(location) if row.recognises else location.suffix in row.suffixes)
    )


def format_named(location: Location, serves: Callable[[Format], object]) -> Format | None:
    """Return the format that has the file's extension, or None.

    Only the formats for which the predicate `serves` is true are considered.
    """
    return next((row for row in filter(serves, FORMATS) if location.suffix in row.suffixes), None)


def output_format(argument: str, location: Location, serves: Callable[[Format], object]) -> Format:
    """Return the format that has the output's extension and satisfies the predicate `serves`.

    If there is none, raise an error that lists the allowed extensions. `argument` is the name of
    the user's option, for that message.
    """
    rows = list(filter(serves, FORMATS))
    return rows[location.choose(argument, [row.suffixes for row in rows])]


@contextmanager
def open_source(
    name: str | Location,
    note: Note,
    options: ReadOptions = _AS_DECLARED,
    *,
    bands: Ints | None = None,
    any_size: bool = False,
) -> Iterator[Source]:
    """Open a file by the first format that recognises it. Its axes stay as they are stored.

    `bands` are the numbers of the bands that the job will use. An alpha band among them is read as
    data. With `any_size`, the limit on the number of cells is not checked.
    """
    given = name if isinstance(name, Location) else Location.parse(name)
    name = given.name
    with ExitStack() as cleanup, closing(given.file), given.file.checked():
        location, row = _readable(given, cleanup, note)
        if options.variable is not None and row.has_one_array:
            raise UsageError(f"`variable` does not apply to {name}, which holds one array")
        for option, value in options.of_tables.items():
            if value and not row.is_text:
                raise UsageError(f"`{option}` applies to tables, and {name} is not one")
        assert row.open
        own = options._replace(variable=location.variable or options.variable)
        named = [] if bands is None else np.ravel(bands).tolist()
        opening = Opening(location, note, cleanup, own, named)
        try:
            source = row.open(opening)
        except TypeError as error:  # An unsupported cell type is bad data here, not a usage error.
            raise ValueError(str(error)) from None
        if not any_size:
            check_cells(f"{name} claims", source.shape)
        if not source.shape or 0 in source.shape:
            raise FileError(f"{name} has shape {source.shape}, so there is nothing to pool")
        source = settled(source, options)
        if is_complex(source.dtype):
            note(f"{name} holds complex samples, which are compared by magnitude")
        # Raise any network error that occurred while the file was opened. A library such as GDAL
        # may have swallowed it, and concluded that a sidecar file does not exist.
        with given.file.checked():
            source = source._replace(files=_files(location, source.files))
        note_inputs([*source.files, *(f for file in source.files for f in files_within(file))])
        if location.original or not all(file.path for file in source.files):
            source = reopening(
                source, partial(open_source, given, ignore, options, bands=bands, any_size=True)
            )
        yield source


def _readable(location: Location, cleanup: ExitStack, note: Note) -> tuple[Location, Format]:
    """Find the input's format, and unpack or copy the file if its reader needs that."""
    file = location.file
    is_downloaded = location.suffix != ".zarr" and location.is_file and file.is_downloaded()
    if is_downloaded and not file.may_be_folder():
        note(f"{location.name} is downloaded whole, because its server cannot send byte ranges")
    if is_packed(location):
        sidecars = signatures.sidecar_names(unpacked_name(file.file_name), every=True)
        location = unpacked(location.local_copy(cleanup, note, sidecars), cleanup)
    row = input_format(location)
    return location.local_copy(cleanup, note) if row.is_text else location, row


def _files(location: Location, listed: Sequence[File]) -> tuple[File, ...]:
    """Return the files that make up an input: those of `location`, and the `listed` ones.

    If the input was downloaded or unpacked, the files in its temporary folder are left out.
    """
    if location.original:
        folder = Path(location.path).parent.resolve()
        paths = (Path(file.name).resolve() for file in listed)
        listed = [LocalFile(str(path)) for path in paths if folder not in path.parents]
    return tuple(dict.fromkeys([*location.files, *listed]))
