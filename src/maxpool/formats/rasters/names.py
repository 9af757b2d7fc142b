"""Work out the path to give GDAL so that it can open an input file.

Remote files are read through maxpool's own GDAL virtual file system, in `plugin.py`. GDAL's HTTP
client is not used, since it mistakes a failed request for an absent sidecar, and does not notice
when a file is replaced during a job.
"""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path

from ...storage.files import File
from ...storage.location import Location
from ...urls import GDAL_URL, Url
from ..interface import Opening
from ..signatures import sidecar_names
from . import gdal, plugin, tiff

# These are the first bytes of TIFF, PNG, JPEG and JPEG 2000.
_PICTURES = (*tiff.SIGNATURES, b"\x89PNG", b"\xff\xd8\xff", b"\0\0\0\x0cjP")
_REMOTE_SOURCE = re.compile(rb"<Source(?:Filename|Dataset)[^<]*(?:/vsi(?:curl|s3|gs|az)|://)")


def gdal_path(opening: Opening) -> str:
    location, file = opening.location, opening.location.file
    if file.path:
        name = location.utf8_path(opening.cleanup)
    elif location.kind == "gdal":
        name = plugin.serve(file, opening.cleanup).join(location.around)
    else:
        file.size()  # This raises an error that gives the cause if the file is not there.
        sidecars = file.existing([file.sibling(name) for name in sidecar_names(file.file_name)])
        if location.head().startswith(_PICTURES):
            return _served_picture(opening, {file, *sidecars})
        name = plugin.serve(file, opening.cleanup)
    return _with_served_sources(opening, name) if b"<VRTDataset" in location.head() else name


def _served_picture(opening: Opening, known: set[File]) -> str:
    """Return the path by which GDAL can open a remote TIFF, PNG or JPEG with few requests.

    GDAL would probe for dozens of sidecar files one after another, so it is told that only the
    `known` files exist. If the image then has no geotransform, a world file or a vendor's metadata
    file may supply one, so all the names that GDAL asked for are looked up on the server in
    parallel.
    """
    file, tried, requested = opening.location.file, set[File](), set[File]()

    def finds(other: File) -> bool:
        tried.add(other)
        return other in known

    name = plugin.serve(file, opening.cleanup, finds)
    while True:
        with gdal.open_raster(name) as dataset:
            # Reading `files` makes GDAL search for sidecars.
            if not (dataset.transform.is_identity and dataset.files):
                return name
        if not (more := file.existing(list(tried - requested - known))):
            return name
        requested |= tried
        known.update(more)


def _with_served_sources(opening: Opening, name: str) -> str:
    """Return the path of a copy of the VRT `name` that reads its URLs through maxpool's client.

    The copy names each remote source by a path in maxpool's GDAL virtual file system. If the VRT
    has no remote sources, `name` itself is returned.
    """
    from xml.etree import ElementTree

    def served(url: str) -> str:
        return plugin.serve(Location.parse(url).file, opening.cleanup)

    with (file := opening.location.file).open() as opened:
        if not _REMOTE_SOURCE.search(content := opened.read()):
            return name
    try:
        root = ElementTree.fromstring(content)
    except ElementTree.ParseError as error:
        raise OSError(f"its XML is malformed: {error}") from None
    for source in (*root.iter("SourceFilename"), *root.iter("SourceDataset")):
        text = (source.text or "").strip()
        text = served(text) if Url.parse(text) else GDAL_URL.sub(lambda url: served(url[0]), text)
        if source.get("relativeToVRT") == "1":
            text = os.path.join(os.path.dirname(name), text)
        source.text, source.attrib["relativeToVRT"] = text, "0"
    folder = opening.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="maxpool-"))
    ElementTree.ElementTree(root).write(copy := Path(folder, "sources.vrt"), "utf-8", False)
    if (mask := file.sibling(f"{file.file_name}.msk")).exists():
        with mask.open() as opened:
            Path(f"{copy}.msk").write_bytes(opened.read())
    return str(copy)
