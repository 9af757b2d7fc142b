"""The options that several suites take."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path


def count(text: str) -> int:
    if int(text) < 1:
        raise ArgumentTypeError("give 1 or more")
    return int(text)


def fraction(text: str) -> float:
    if not 0 < float(text) <= 1:
        raise ArgumentTypeError("give a number above 0, and at most 1")
    return float(text)


def source_folder(text: str) -> Path:
    """Refuse a folder without maxpool, or Python would import the installed version in silence."""
    if not Path(text, "maxpool", "__init__.py").is_file():
        raise ArgumentTypeError(f"{text} does not hold the package maxpool; give a `src` folder")
    return Path(text).resolve()


def add_only(parser: ArgumentParser) -> None:
    explanation = "run only the rows whose name contains this; repeatable"
    parser.add_argument("--only", action="append", metavar="TEXT", help=explanation)


def is_chosen(name: str, options: Namespace) -> bool:
    """Say whether `--only` lets the row of this name run."""
    return not options.only or any(text in name for text in options.only)


def add_rounds(parser: ArgumentParser, default: int) -> None:
    explanation = f"how often each contender runs (default: {default})"
    parser.add_argument("--rounds", type=count, default=default, help=explanation)


def add_threads(parser: ArgumentParser) -> None:
    parser.add_argument("--threads", type=count, default=2, help="for each contender (default: 2)")


def use_threads(threads: int) -> None:
    """Set the threads of maxpool and of Dask, in this process and in the commands it starts."""
    os.environ["MAXPOOL_NUM_THREADS"] = os.environ["DASK_NUM_WORKERS"] = str(threads)


def add_scale(parser: ArgumentParser) -> None:
    explanation = "use only this fraction of the inputs' rows or days"
    parser.add_argument("--scale", type=fraction, default=1, help=explanation)


def scaled(size: int, scale: float) -> int:
    """Apply `--scale` to the length of an axis."""
    return max(round(size * scale), 2)


def add_file_options(parser: ArgumentParser, rounds: int = 3) -> None:
    """Add the options of a suite that runs whole jobs on files."""
    add_only(parser)
    add_rounds(parser, rounds)
    parser.add_argument("--folder", type=Path, help="keep the inputs here for the next run")
    add_scale(parser)
    parser.add_argument(
        "--against",
        type=source_folder,
        metavar="SRC",
        help="skip the peers, and compare with the version of maxpool in this `src` folder; "
        "a row runs again, up to --rounds times, only while it looks slower",
    )
