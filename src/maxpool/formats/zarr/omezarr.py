"""Open the images of an OME-Zarr store, each at full resolution unless a level is named."""

from __future__ import annotations

import posixpath

from ...boxes import whole_box
from ...labels.attributes import NotUnderstood, without
from ...sources.source import Source
from .. import ome
from ..containers.source import variable_source
from ..containers.variables import Container, chosen
from ..interface import Opening


def images(container: Container) -> dict[str, list[str]]:
    """Map the path of each OME-Zarr image to the paths of its pyramid's arrays, finest first."""
    found = {
        group: [posixpath.join(group, level) for level in ome.levels(attrs)]
        for group, attrs in sorted(container.groups.items())
    }
    return {
        group: paths for group, paths in found.items() if paths and paths[0] in container.variables
    }


def image_source(opening: Opening, container: Container, levels: dict[str, list[str]]) -> Source:
    """Open the requested image of an OME-Zarr store, by default at full resolution.

    Label images, and arrays that belong to no image, are read only if `variable` names them.
    """
    name, wanted = opening.location.name, opening.options.variable
    pictures = [group for group in levels if "labels" not in group.split("/")] or list(levels)
    offered = pictures if pictures[1:] else levels[pictures[0]][: None if wanted else 1]
    path = chosen(name, wanted, offered, [*filter(None, levels), *container.variables])
    path = levels[path][0] if path in levels else path
    owners = {level: group for group, paths in levels.items() for level in paths}
    others = [p for p in container.data_paths() if p not in owners] + sorted(
        levels.keys() - pictures
    )
    if wanted is None and others:
        opening.note(f"{name} has more parts, which are not read: `variable` {', '.join(others)}")
    if path not in owners:
        return variable_source(opening, container, path)
    variable, group = container.variables[path], owners[path]
    try:
        level = path.removeprefix(f"{group}/") if group else path
        dims, image = ome.from_multiscales(container.groups[group], level, len(variable.shape))
    except NotUnderstood as error:
        opening.note(f"{name} has {error}, so they are not used")
        return variable_source(opening, container, path)
    groups = {at: without(attrs, ome.GROUP_ATTRIBUTES) for at, attrs in container.groups.items()}
    image = image._replace(channels=image.channels or _channel_names(container, group))
    source = variable_source(opening, Container({path: variable._replace(dims=dims)}, groups), path)
    names = [dim.lower() for dim in dims]
    plane = tuple(dims[names.index(way)] for way in "yx" if way in names)
    array = source.description._replace(map_dims=plane if len(plane) == 2 else dims[-2:])
    return source._replace(description=ome.with_image(array, image))


def _channel_names(container: Container, group: str) -> tuple[str, ...]:
    """Return the names in the image's coordinate array `channel`, as maxpool writes it."""
    names = container.variables.get(posixpath.join(group, "channel"))
    if names is None or len(names.shape) != 1 or names.dtype.kind not in "OTU":
        return ()
    return tuple(map(str, names.read_chunks(whole_box(names.shape))))
