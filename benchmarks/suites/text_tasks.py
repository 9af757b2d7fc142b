"""Time the jobs on text.

    grid      whole `maxpool grid` commands, beside a plain NumPy script
    tables    the table reader, beside `numpy.loadtxt`

With --against, `tables` times whole `maxpool pool` commands on the same tables.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np

from ..inputs import kept, workspace
from ..options import add_file_options, is_chosen, scaled
from ..tables import Table
from ..timing import maxpool_command, python_command, race, race_commands
from ..versions import compare_versions

SIDE = 1000

PLAIN_SCRIPT = """
import sys
import numpy as np
with open(sys.argv[1]) as stream:
    n, f = map(int, stream.readline().split())
    grid = np.loadtxt(stream, ndmin=2)
np.savetxt(sys.stdout, grid.reshape(n // f, f, n // f, f).max(axis=(1, 3)), fmt="%.2f")
"""


def grid(values, options):
    side, paths = len(values), {}
    for decimals, window in [(2, 1), (2, 2), (2, 10), (2, side), (6, 2), (6, side)]:
        name = f"{decimals} decimals, F = {window}"
        if side % window == 0 and is_chosen(name, options):
            layout = {"fmt": f"%.{decimals}f", "header": f"{side} {window}", "comments": ""}
            path = kept(f"grid_{decimals}_{window}.txt", np.savetxt, values, **layout)
            paths[name] = path
    commands = {name: maxpool_command(f"grid {path}") for name, path in paths.items()}
    if options.against:
        compare_versions(commands.items(), options)
        return
    table = Table("Grid", "`maxpool grid`, ms", "Plain script, ms", "Ratio")
    for name, path in paths.items():
        pair = commands[name], python_command(PLAIN_SCRIPT, path)
        ours, theirs = race_commands(pair, 1)  # This round also warms both up.
        if ours.output.splitlines() != theirs.output.splitlines():
            sys.exit(f"the outputs differ for {name}")
        ours, theirs = (usage.seconds for usage in race_commands(pair, options.rounds))
        table.row(name, round(1000 * ours), round(1000 * theirs), ours / theirs)


def write_lines(path, lines):
    Path(path).write_text("\n".join(lines), "utf-8")


def tables(values, options):
    clean = [",".join(f"{value:.2f}" for value in row) for row in values]
    header = ",".join(f"c{column}" for column in range(len(values)))
    forms = {
        "clean CSV": clean,
        "header, semicolons, decimal commas": [
            line.replace(",", ";").replace(".", ",") for line in [header, *clean]
        ],
        "pandas header and index": ["," + header, *(f"{i},{t}" for i, t in enumerate(clean))],
        "trailing separators": [line + "," for line in clean],
        "every cell quoted": ['"' + line.replace(",", '","') + '"' for line in clean],
        "typographic minus": [line.replace("-", "−") for line in clean],
    }
    paths = {
        name: kept(f"table_{number}.csv", write_lines, lines)
        for number, (name, lines) in enumerate(forms.items())
    }
    if options.against:
        lines = {name: f"pool {path} out.npy -k 2" for name, path in paths.items()}
        compare_versions([(name, maxpool_command(line)) for name, line in lines.items()], options)
        return
    # No public function only reads a table.
    from maxpool.formats.tables.reader import read_table

    table = Table("Saved as", "maxpool, ms", "`loadtxt` on the clean CSV, ms", "Ratio")
    loadtxt = partial(np.loadtxt, paths["clean CSV"], delimiter=",")
    for name, path in paths.items():
        if is_chosen(name, options):
            reader = partial(read_table, Path(path), note=lambda message: None)
            (ours, theirs), results = race([reader, loadtxt], options.rounds)
            if not np.array_equal(*results):
                sys.exit(f"the tables differ for {name}")
            table.row(name, round(1000 * ours), round(1000 * theirs), ours / theirs)


PARTS = {"grid": grid, "tables": tables}


def add_arguments(parser):
    parser.add_argument("part", choices=PARTS)
    add_file_options(parser, rounds=7)


def run(options):
    side = scaled(SIDE, options.scale)
    with workspace(options):
        PARTS[options.part](np.random.default_rng(0).uniform(-1e6, 1e6, (side, side)), options)
