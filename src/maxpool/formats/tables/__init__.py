"""Tables of numbers in text.

Reading goes bytes → `lines` → `separators` → `remarks` → `headers` → `cells`, with `spellings`
saying what a number looks like. `reader` joins the steps for files, and `task_inputs` for the three
text tasks.
"""

from .reader import read_table
from .writer import write_table

__all__ = ["read_table", "write_table"]
