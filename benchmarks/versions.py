"""Compare this version of maxpool with another one, on the same inputs (`--against`)."""

import compileall
import os
import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from . import REPOSITORY
from .inputs import files_in
from .options import is_chosen
from .tables import Table, factor
from .timing import Command, Usage, remove_outputs, run_command

# A row is measured again while this version takes more than RETRY_RATIO times as long as the
# other. It fails the comparison if it still takes more than SLOWEST_RATIO times as long.
RETRY_RATIO, SLOWEST_RATIO = 1.05, 1.1

Environment = Mapping[str, str]
Runner = Callable[[Command, Environment], Usage]


def environment_for(source: Path) -> Environment:
    """Return the variables with which Python imports maxpool from the folder `source`."""
    compileall.compile_dir(source / "maxpool", quiet=2)  # Neither version pays for its bytecode.
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(source), str(REPOSITORY)])}


def cache_inputs(command: Command) -> None:
    """Read the files that a command names, so that its first run does not wait for the disk."""
    for word in filter(os.path.exists, command):
        for file in files_in(word):
            file.read_bytes()


def best_runs(trials: list[Callable[[], Usage]], most_rounds: int) -> tuple[Usage, Usage, int]:
    """Return the fastest run of this version and of the other, and the number of rounds."""
    runs: list[list[Usage]] = [[], []]
    for rounds in range(1, most_rounds + 1):
        for version in (0, 1) if rounds % 2 else (1, 0):
            remove_outputs()
            runs[version].append(trials[version]())
        this, other = map(min, runs)
        if this.seconds <= RETRY_RATIO * other.seconds:
            break
    return this, other, rounds


def compare_versions(
    commands: Iterable[tuple[str, Command]], options: Namespace, runner: Runner = run_command
) -> None:
    """Run each named command with both versions in turn, and print their times and memory.

    Exit with an error at the end if any row failed, or was more than a tenth slower.
    """
    sources = Path(find_spec("maxpool").origin).parents[1], options.against
    environments = [environment_for(source) for source in sources]
    print("This version: {}\nThe other: {}".format(*sources))
    table = Table("Job", "This, s", "MB", "Other, s", "MB", "This ÷ other", "Rounds")
    problems = []
    for name, command in commands:
        if not is_chosen(name, options):
            continue
        cache_inputs(command)
        trials = [partial(runner, command, environment) for environment in environments]
        try:
            this, other, rounds = best_runs(trials, options.rounds)
        except subprocess.CalledProcessError:
            table.row(name, *["–"] * 4, "failed", "–")
            problems.append(f"{name}: a command failed")
            continue
        ratio = this.seconds / other.seconds
        figures = this.seconds, this.megabytes, other.seconds, other.megabytes
        table.row(name, *figures, factor(ratio), rounds)
        if ratio > SLOWEST_RATIO:
            problems.append(f"{name}: this version takes {factor(ratio)} as long")
    if problems:
        sys.exit("\n".join(["", *problems]))
