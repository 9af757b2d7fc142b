"""Tables of numbers in text.

`lines` reads the text, `separators` splits it into cells, `headers` and `remarks` drop the words
around the numbers, and `cells` makes the array. `spellings` defines what a number looks like.
`reader` joins these steps for file jobs, and `task_inputs` joins them for the three text tasks.
"""

from .reader import read_table
from .writer import write_table

__all__ = ["read_table", "write_table"]
