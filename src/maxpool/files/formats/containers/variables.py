"""The variables of a container: which hold data, which was asked for, and what describes it."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ....conventions import grid_mapping
from ....conventions.attributes import Attributes, text
from ....conventions.axes import geographic_direction
from ...reporting import FileError, failing_to
from ...source import Read


class Variable(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Read
    dims: tuple[str, ...]
    attrs: Attributes
    chunks: tuple[int, ...] | None
    compressed: bool = False


class Container(NamedTuple):
    variables: Mapping[str, Variable]  # by their paths, such as "forecast/heat"
    groups: Mapping[str, Attributes]  # the root is ""

    def find(self, name: str, user: str) -> str | None:
        """The path of what `user` calls `name`: CF looks in its group, then in those above."""
        group = posixpath.dirname(user)
        while True:
            path = posixpath.normpath(posixpath.join(group, name)).strip("/")
            if path in self.variables:
                return path
            if not group:
                return None
            group = posixpath.dirname(group)

    def coordinates(self, path: str) -> list[str]:
        """The paths of the variables that say where the cells of this one are."""
        variable, group = self.variables[path], posixpath.dirname(path)
        names = [*variable.dims, *text(variable.attrs, "coordinates").split()]
        names += text(self.groups.get(group, {}), "coordinates").split()
        found = [self.find(name, path) for name in names]
        sizes = set(zip(variable.dims, variable.shape, strict=False))
        found += [
            other
            for other, candidate in self.variables.items()
            if text(candidate.attrs, "units").startswith("degree")
            and posixpath.dirname(other) == group
            and geographic_direction(posixpath.basename(other), candidate.attrs)
            and not geographic_direction(posixpath.basename(path), variable.attrs)
        ]

        def fits(other: Variable) -> bool:
            named = set(zip(other.dims, other.shape, strict=False))
            return len(named) == len(other.shape) and named <= sizes

        return [p for p in dict.fromkeys(found) if p and p != path and fits(self.variables[p])]

    def grid_mappings(self, path: str) -> list[str]:
        names = grid_mapping.names(self.variables[path].attrs) or [grid_mapping.USUAL_NAME]
        return [found for name in names if (found := self.find(name, path))]

    def data_paths(self) -> list[str]:
        """The arrays of numbers that do not merely describe another one."""
        describing: set[str | None] = set()
        for path, variable in self.variables.items():
            named = (text(variable.attrs, key) for key in ("bounds", "climatology", "coordinates"))
            describing.update(self.find(name, path) for name in " ".join(named).split())
            describing.update(self.find(dim, path) for dim in variable.dims)
            describing.update(self.grid_mappings(path))
            if variable.dims:
                describing.update(self.coordinates(path))
        return sorted(
            path
            for path, variable in self.variables.items()
            if variable.shape and variable.dtype.kind in "biufc" and path not in describing
        )


def chosen(name: str, wanted: str | None, offered: list[str], others: list[str]) -> str:
    """Which of the arrays `offered` in the file `name` to read. The `others` can be named too."""
    if wanted is None and len(offered) == 1:
        return offered[0]
    if wanted is not None:
        for spell in (str, lambda path: path.replace(" ", "_"), posixpath.basename):
            matches = {path for path in (*offered, *others) if spell(path) == wanted.strip("/")}
            if len(matches) == 1:
                return matches.pop()
    if not offered:
        raise FileError(f"{name} holds no data array")
    problem = "holds several arrays" if wanted is None else f"has no array {wanted!r}"
    raise FileError(f"{name} {problem}; choose with --variable from {', '.join(offered)}")


@contextmanager
def reading(name: str, suspicion: str = "") -> Iterator[None]:
    """The libraries and their codecs report what they cannot read with errors of every type."""
    with failing_to("read", name):
        try:
            yield
        except (OSError, MemoryError, ImportError):
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise OSError(f"{suspicion} ({cause})" if suspicion else cause) from error
