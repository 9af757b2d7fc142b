"""Whole jobs on files. Each function is what the command of the same name does.

Paths come first, then the command's long flags as keywords. Those that write also take:

    variable: Which array to read, of a file that has several. It may also name a GRIB parameter
        or an ODIM quantity.
    nodata: A stored value to skip, in place of the declared ones. "none" skips no value.
    scale, offset: The packing of the input, in place of the declared one. A physical value is
        the stored value * scale + offset.
    stored: Give stored values, even in an output that cannot record the packing or nodata.
    overwrite: Replace existing outputs.
    quiet: Give no notes, which otherwise come as a `UserWarning` each.
    progress: Called with each share of the job as it is done. The shares add up to 1.

They print nothing, raise `ValueError` or `OSError`, and never leave half of an output. Of several
inputs that are worked on one by one, a bad one does not stop the others: the error comes at the
end, and its `failures` map each such input to its own.
"""

from .compositing import composite
from .peak_search import peaks
from .pooling import pool
from .pyramid import overviews
from .summary import info
from .unpooling import unpool
from .zoning import zones

__all__ = ["composite", "info", "overviews", "peaks", "pool", "unpool", "zones"]
