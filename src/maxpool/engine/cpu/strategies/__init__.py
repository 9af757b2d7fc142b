"""The algorithms (strategies) for the horizontal and the vertical pass of a pooling kernel.

For each pass, a kernel uses the first strategy in `REGISTRY` that supports the call and expects to
be faster than the later ones.
"""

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
    # These strategies pool along a row. The last one is the fallback.
    Segmenting,
    Shifting,
    Scanning,
    Quadrupling,
    Condensing,
    # These strategies pool across rows. The last one is the fallback.
    Packing,
    Rolling,
    Sliding,
    Accumulating,
    Direct,
    Staged,
]
