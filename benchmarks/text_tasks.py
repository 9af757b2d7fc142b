"""Time `maxpool grid` beside a plain NumPy script, and the table reader beside `numpy.loadtxt`.

python benchmarks/text_tasks.py [--size 1000] [--rounds 7] [--only grid|tables]
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from timing import race

from maxpool.formats.tables import read_table

PLAIN_SCRIPT = """
import sys
import numpy as np
with open(sys.argv[1]) as stream:
    n, f = map(int, stream.readline().split())
    grid = np.loadtxt(stream, ndmin=2)
np.savetxt(sys.stdout, grid.reshape(n // f, f, n // f, f).max(axis=(1, 3)), fmt="%.2f")
"""


def python(*args):
    return subprocess.run([sys.executable, *args], check=True, capture_output=True).stdout


def grid_rows(folder, size, rounds):
    values = np.random.default_rng(0).uniform(-1e6, 1e6, (size, size))
    print("| Decimals | F | `maxpool grid`, ms | Plain script, ms | Ratio |\n" + "| --- " * 5 + "|")
    for decimals, window in [(2, 1), (2, 2), (2, 10), (2, size), (6, 2), (6, size)]:
        if size % window:
            continue
        path = folder / "grid.txt"
        np.savetxt(path, values, f"%.{decimals}f", header=f"{size} {window}", comments="")
        ours = partial(python, "-m", "maxpool", "grid", path)
        (a, b), outputs = race([ours, partial(python, "-c", PLAIN_SCRIPT, path)], rounds)
        if outputs[0].splitlines() != outputs[1].splitlines():
            sys.exit(f"the outputs differ for F = {window}")
        print(f"| {decimals} | {window} | {a:.0f} | {b:.0f} | {a / b:.2f} |", flush=True)


def table_rows(folder, size, rounds):
    values = np.random.default_rng(0).uniform(-1e6, 1e6, (size, size))
    clean = [",".join(f"{value:.2f}" for value in row) for row in values]
    header = ",".join(f"c{column}" for column in range(size))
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
    reference, path = folder / "clean.csv", folder / "table.csv"
    reference.write_text("\n".join(clean))
    print(
        "| Saved as | Reader, ms | `loadtxt` on the clean CSV, ms | Ratio |\n" + "| --- " * 4 + "|"
    )
    for name, lines in forms.items():
        path.write_text("\n".join(lines), "utf-8")
        ours = partial(read_table, path, note=lambda message: None)
        (a, b), tables = race([ours, partial(np.loadtxt, reference, delimiter=",")], rounds)
        if not np.array_equal(*tables):
            sys.exit(f"the tables differ for {name}")
        print(f"| {name} | {a:.0f} | {b:.0f} | {a / b:.2f} |", flush=True)


def main():
    parts = {"grid": grid_rows, "tables": table_rows}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", choices=parts)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in [args.only] if args.only else parts:
            parts[name](Path(folder), args.size, args.rounds)
            print()


if __name__ == "__main__":
    main()
