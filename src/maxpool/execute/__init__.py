"""Compute a result tile by tile, on threads or on Dask, into memory or into output files."""

from .job import Job, Reduction
from .pieces import in_pieces
from .runs import Destination, Pyramid, Run, gather, write

__all__ = ["Destination", "Job", "Pyramid", "Reduction", "Run", "gather", "in_pieces", "write"]
