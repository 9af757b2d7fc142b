"""Run a tile job, on threads or on Dask, and either gather its results or write them."""

from .job import Fold, Job
from .runs import Destination, Pyramid, Run, gather, write

__all__ = ["Destination", "Fold", "Job", "Pyramid", "Run", "gather", "write"]
