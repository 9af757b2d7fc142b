"""Process files from Python. Each function does what the `maxpool` command of its name does.

Paths come first, then the command's long flags as keywords. Functions that write files also take:

    variable: Which array to read, of a file that has several. It may also name a GRIB parameter
        or an ODIM quantity.
    nodata: A stored value to skip, in place of the declared ones. "none" skips no value.
    scale, offset: Use these in place of the scale and offset that the input declares. A physical
        value is the stored value * scale + offset.
    stored: Give the values as they are stored, unscaled, even in an output that cannot record the
        scale, offset or nodata.
    overwrite: Replace existing outputs.
    quiet: Suppress the informational messages, which otherwise come as a `UserWarning` each.
    progress: Called with the fraction of the job done since the last call. These add up to 1.

The functions print nothing, raise `ValueError` or `OSError`, and never leave a partial output. If
several inputs are processed one by one, a bad one does not stop the others. One error is raised at
the end, and its attribute `failures` maps each bad input to the error that it caused.
"""

from .compositing import composite
from .peak_search import peaks
from .pooling import pool
from .pyramid import overviews
from .summary import info
from .unpooling import unpool
from .zoning import zones

__all__ = ["composite", "info", "overviews", "peaks", "pool", "unpool", "zones"]
