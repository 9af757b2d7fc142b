"""Model a file's variables: find the data arrays, their coordinates and their grid mappings."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...boxes import Box, Read, assembled, box_shape, chunks_in, chunks_meeting, overlap, within
from ...geometry import ceil_div
from ...labels import grid_mapping
from ...labels.attributes import Attributes, text
from ...labels.axes import geographic_direction
from ...labels.coordinates import Coordinate, decoded
from ...reporting import ChoiceError, FileError, failing_to
from ...sources.source import check_block

# HDF5 allocates 6 kB for each chunk in a read, however small the chunk is.
_MOST_CHUNKS_A_READ = 2048


class Variable(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Read  # reads a box, which must consist of whole chunks
    dims: tuple[str, ...]
    attrs: Attributes
    chunks: tuple[int, ...] | None
    compressed: bool = False
    lon_lat: tuple[str, ...] = ()  # the paths of its longitudes and latitudes, once they are found

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.dims, self.shape, strict=False))

    def read_chunks(self, box: Box) -> np.ndarray:
        """Call `read` for a limited number of chunks at a time, since each chunk costs memory."""
        if not self.chunks or not all(self.shape):
            return self.read(box)
        group, room = list(self.chunks), _MOST_CHUNKS_A_READ
        counts = list(map(ceil_div, box_shape(box), self.chunks))
        if prod(counts) <= room:
            return self.read(box)
        for axis in reversed(range(len(box))):
            group[axis] *= min(counts[axis], room)
            room = max(room // counts[axis], 1)
        parts = (overlap(part, box) for part in chunks_in(box, group, self.shape))
        return assembled(box, ((part, self.read(part)) for part in parts))

    def along(self, dims: Mapping[int, str]) -> Variable:
        """Keep and name the axes in `dims`. The other axes must have length 1, and are dropped."""
        return self._replace(
            shape=tuple(self.shape[axis] for axis in dims),
            read=partial(_read_squeezed, self.read, len(self.shape), tuple(dims)),
            dims=tuple(dims.values()),
            chunks=self.chunks and tuple(self.chunks[axis] for axis in dims),
        )


def _read_squeezed(read: Read, ndim: int, axes: tuple[int, ...], box: Box) -> np.ndarray:
    sides = dict(zip(axes, box, strict=True))
    return read(tuple(sides.get(at, slice(0, 1)) for at in range(ndim))).reshape(box_shape(box))


def _read_text(read: Read, length: int, box: Box) -> np.ndarray:
    characters = np.ascontiguousarray(read((*box, slice(0, length))))
    return np.char.decode(characters.view(f"S{length}")[..., 0], errors="replace")


def groups_above(path: str) -> list[str]:
    """Return the paths of the groups that hold `path`, from its own group to the root, ""."""
    parts = path.split("/")
    return ["/".join(parts[:depth]) for depth in reversed(range(len(parts)))]


class Container(NamedTuple):
    variables: Mapping[str, Variable]  # keyed by path, such as "forecast/heat"
    groups: Mapping[str, Attributes]  # each group's attributes by path; the root's path is ""

    def with_text_joined(self) -> Container:
        """Turn 2-D character arrays, such as classic NetCDF's station names, into 1-D strings."""
        joined = {
            path: Variable(
                v.shape[:1],
                np.dtype(str),
                partial(_read_text, v.read_chunks, v.shape[1]),
                v.dims[:1],
                v.attrs,
                None,
            )
            for path, v in self.variables.items()
            if v.dtype == "S1" and len(v.dims) == 2 and all(v.shape)
        }
        return self._replace(variables={**self.variables, **joined})

    def find(self, name: str, user: str) -> str | None:
        """Return the path of the variable that the one at path `user` calls `name`, or None.

        The search starts in the group of `user` and goes up to the root.
        """
        for group in groups_above(user):
            path = posixpath.normpath(posixpath.join(group, name)).strip("/")
            if path in self.variables:
                return path
        return None

    def inherited(self, path: str) -> dict[Any, Any]:
        """Merge the attributes of all groups above a variable. Nearer groups take precedence."""
        above = (self.groups.get(group, {}) for group in reversed(groups_above(path)))
        return {key: value for attrs in above for key, value in attrs.items()}

    def nearby(self, path: str) -> dict[Any, Any]:
        """Merge the attributes of the groups that enclose a variable, and of metadata groups.

        A metadata group is one that has the same parent as the variable, and holds no arrays.
        """
        home, attrs = posixpath.dirname(path), self.inherited(path)
        for group, own in self.groups.items():
            is_beside = group and posixpath.dirname(group) == home
            if is_beside and not any(other.startswith(f"{group}/") for other in self.variables):
                attrs |= own
        return attrs

    def named_by(self, path: str) -> list[str]:
        """List the variables that this one names, as its dimensions or in `coordinates`."""
        variable, group = self.variables[path], posixpath.dirname(path)
        names = [*variable.dims, *text(variable.attrs, "coordinates").split()]
        names += text(self.groups.get(group, {}), "coordinates").split()
        found = dict.fromkeys(self.find(name, path) for name in names)
        return [other for other in found if other and other != path]

    def coordinates(self, path: str) -> list[str]:
        """Return the paths of the coordinate variables of the variable at `path`."""
        variable = self.variables[path]
        sizes = set(zip(variable.dims, variable.shape, strict=False))

        def fits(other: Variable) -> bool:
            named = set(zip(other.dims, other.shape, strict=False))
            return len(named) == len(other.shape) and named <= sizes

        found = dict.fromkeys([*self.named_by(path), *variable.lon_lat])
        return [other for other in found if fits(self.variables[other])]

    def grid_mappings(self, path: str) -> list[str]:
        """Return the paths of the variable's grid mappings.

        These are the mappings that the variable names, or else those that its coordinates name, or
        else a scalar with a usual name such as `crs`.
        """
        users = [self.variables[user].attrs for user in (path, *self.coordinates(path))]
        if names := next(filter(None, map(grid_mapping.names, users)), None):
            return [found for name in names if (found := self.find(name, path))]
        usual = filter(None, (self.find(name, path) for name in grid_mapping.USUAL_NAMES))
        return [found for found in usual if prod(self.variables[found].shape) == 1][:1]

    def data_paths(self) -> list[str]:
        """Return the paths of the numeric arrays that are data, and not coordinates or bounds."""
        describing: set[str | None] = set()
        for path, variable in self.variables.items():
            named = (text(variable.attrs, key) for key in ("bounds", "climatology", "coordinates"))
            describing.update(self.find(name, path) for name in " ".join(named).split())
            describing.update(self.find(dim, path) for dim in variable.dims)
            describing.update(self.grid_mappings(path))
            describing.update(self.coordinates(path) if variable.dims else ())
        paths = sorted(
            path
            for path, variable in self.variables.items()
            if variable.shape and variable.dtype.kind in "biufc" and path not in describing
        )
        return [
            path
            for path in paths
            if not geographic_direction(posixpath.basename(path), self.variables[path].attrs)
        ] or paths


def chosen(name: str, wanted: str | None, offered: list[str], others: list[str]) -> str:
    """Return the path of the array to read from the file `name`.

    `wanted` is the name that the user gave. It may match one of the file's data arrays (`offered`),
    or one of its `others`. If it is None, the file must have exactly one data array. If no array
    can be chosen, a `ChoiceError` lists the data arrays.
    """
    if wanted is None and len(offered) == 1:
        return offered[0]
    if wanted is not None:
        exact = posixpath.normpath(wanted).strip("/")
        for spell in (str, _as_gdal, posixpath.basename, lambda p: _as_gdal(posixpath.basename(p))):
            matches = {path for path in (*offered, *others) if spell(path) == exact}
            if len(matches) == 1:
                return matches.pop()
    if not offered:
        raise FileError(f"{name} holds no data array")
    problem = "holds several arrays" if wanted is None else f"has no array {wanted!r}"
    raise ChoiceError(f"{name} {problem}", offered)


def as_coordinate(file: str, path: str, variable: Variable) -> Coordinate:
    read = partial(_read_coordinate, file, posixpath.basename(path), variable)
    is_numeric = variable.dtype.kind in "iufmM"
    return Coordinate(variable.dims, variable.shape, read, variable.attrs, is_numeric)


def _read_coordinate(file: str, name: str, variable: Variable, box: Box) -> np.ndarray:
    """Read any `box` of a coordinate variable, unpacked and with NaN for missing values."""
    outer = box
    if variable.chunks and all(variable.shape):
        sides = map(chunks_meeting, box, variable.chunks, variable.shape)
        outer = tuple(slice(side[0].start, side[-1].stop) for side in sides)
    with reading(file):
        check_block(variable.chunks or (), variable.dtype)
        # The ellipsis makes a scalar come back as a 0-D array.
        inner: Any = (*within(box, outer), ...)
        stored = np.asarray(variable.read_chunks(outer))[inner]
        return decoded(name, stored, variable.attrs)


def _as_gdal(path: str) -> str:
    return path.replace(" ", "_")


@contextmanager
def reading(name: str, suspicion: str = "") -> Iterator[None]:
    """Turn any error that a format library raises into "cannot read NAME: cause".

    The libraries and their codecs use exceptions of every type. `suspicion` is a likely cause to
    put first.
    """
    with failing_to("read", name):
        try:
            yield
        except (OSError, MemoryError, ImportError):
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise OSError(f"{suspicion} ({cause})" if suspicion else cause) from error
