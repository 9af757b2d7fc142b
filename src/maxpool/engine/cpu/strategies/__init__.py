"""The ways to fold windows. Of each kind, the first here that can do a job and pays gets it."""

from ..strategy import Strategy
from .accumulating import Accumulating
from .condensing import Condensing
from .direct import Direct
from .packing import Packing
from .quadrupling import Quadrupling
from .rolling import Rolling
from .scanning import Scanning
from .segmenting import Segmenting
from .shifting import Shifting
from .sliding import Sliding
from .staged import Staged

REGISTRY: list[type[Strategy]] = [
    # Along the row. The last can do anything.
    Segmenting,
    Shifting,
    Scanning,
    Quadrupling,
    Condensing,
    # Down the rows, and likewise.
    Packing,
    Rolling,
    Sliding,
    Accumulating,
    Direct,
    Staged,
]
