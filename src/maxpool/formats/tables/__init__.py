"""Tables of numbers in text.

`lines` reads the text, `separators` splits it into cells, `headers` and `remarks` drop the words
around the numbers, and `cells` makes the array. `spellings` defines what a number looks like.
`task_inputs` joins these steps for the three text tasks, whose results are fixed.

`reader` joins them for file jobs, which also leave out the numbers that are not measurements:
`layout` finds the data, with the help of `comments`, `keys`, `totals` and `thousands`.
"""
