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
    # Strategies for the horizontal pass. The last of these is used if no earlier one is chosen.
    Segmenting,
    Shifting,
    Scanning,
    Quadrupling,
    Condensing,
    # Strategies for the vertical pass. The last of these is used if no earlier one is chosen.
    Packing,
    Rolling,
    Sliding,
    Accumulating,
    Direct,
    Staged,
]
