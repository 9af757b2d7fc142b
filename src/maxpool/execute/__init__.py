"""Run a tile job, on threads or on Dask, and either gather its results or write them."""

from .job import Job, Reduction
from .pieces import in_pieces
from .runs import Destination, Pyramid, Run, gather, write

__all__ = ["Destination", "Job", "Pyramid", "Reduction", "Run", "gather", "in_pieces", "write"]
