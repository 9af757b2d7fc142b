"""The strategies. Of each kind, the first that applies to a call and pays off is used."""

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
    # These are the horizontal strategies. The last one takes every remaining call.
    Segmenting,
    Shifting,
    Scanning,
    Quadrupling,
    Condensing,
    # These are the vertical strategies. The last one takes every remaining call.
    Packing,
    Rolling,
    Sliding,
    Accumulating,
    Direct,
    Staged,
]
