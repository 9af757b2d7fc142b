"""Read and write tables of numbers in text files, such as CSV.

The module `lines` reads the text, `separators` splits it into cells, `headers` and `remarks` drop
the words around the numbers, and `cells` makes the array. `spellings` defines what a number looks
like. `task_inputs` combines these modules for the commands `grid`, `sum` and `argmax`, whose
results must not change.

`reader` combines them for the commands that pool files. It also drops numbers that are not
measurements, such as row labels and totals. `layout` finds the measurements, with the help of the
modules `comments`, `keys`, `totals` and `thousands`.
"""
