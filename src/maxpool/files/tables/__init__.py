"""Tables of numbers in text."""

from .reader import read_table
from .writer import SUFFIXES, write_table

__all__ = ["SUFFIXES", "read_table", "write_table"]
