"""Time maxpool beside its peers, each in a process of its own.

It runs the standard workloads, or with --random, cases that are drawn at random.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from ..arrays import random_cases, standard_cases
from ..options import add_only, add_rounds, add_threads, is_chosen
from ..peers.cpu import CONTENDERS, PEERS
from ..tables import Table, factor, mean_factor
from ..timing import median_seconds, timed

MODES = {"max_pool": False, "argmax_pool": True}

# These peers can take a minute for one call with positions. If such a call takes longer than
# SLOW_SECONDS, it is timed only once.
SLOW_WITH_POSITIONS, SLOW_SECONDS = ("OpenVINO",), 0.3


def digest(array):
    return (
        None
        if array is None
        else hashlib.sha1(np.array(array, np.float64, order="C") + 0).hexdigest()
    )


def measure(name, selected, threads):
    """Time one contender, in its own process. A case that it refuses gets None."""
    results = {mode: {} for mode in MODES}
    for case in selected:
        x = case.array()
        for mode, positions in MODES.items():
            try:
                call, arrange = CONTENDERS[name](case, x, positions, threads)
                seconds, first = timed(call)
            except Exception as error:
                if name not in PEERS or isinstance(error, ImportError):
                    raise
                results[mode][case.name] = None
                continue
            answer = arrange and [digest(part) for part in arrange(first)]
            del first
            if seconds < SLOW_SECONDS or name not in SLOW_WITH_POSITIONS or not positions:
                seconds = median_seconds(call)
            results[mode][case.name] = {"ms": seconds * 1e3, "answer": answer}
    return results


def in_own_process(name, threads, **settings):
    settings |= {"OMP_NUM_THREADS": str(threads)}
    command = [sys.executable, "-m", "benchmarks", *sys.argv[1:], "--contender", name]
    print(f"timing {name}", file=sys.stderr)
    return json.loads(subprocess.check_output(command, env=os.environ | settings).splitlines()[-1])


def one_round(options):
    results = {"maxpool": in_own_process("maxpool", options.threads)}
    if options.cpu:
        results[options.cpu] = in_own_process("maxpool", options.threads, MAXPOOL_CPU=options.cpu)
    return results | {name: in_own_process(name, options.threads) for name in ("limit", *PEERS)}


def best_of(rounds):
    """Keep each contender's best time for each row, since a shared machine's speed drifts."""
    best = rounds[0]
    for name, modes in best.items():
        for mode, rows in modes.items():
            for row, result in rows.items():
                if result:
                    result["ms"] = min(r[name][mode][row]["ms"] for r in rounds)
    return best


def maxpool_names(results):
    return [name for name in results if name not in (*PEERS, "limit")]


def speed_ups(results, mode, name="maxpool"):
    """Return the fastest peer's time over ours, for each row that some peer can do."""
    ratios = {}
    for row, ours in results[name][mode].items():
        if times := [theirs["ms"] for peer in PEERS if (theirs := results[peer][mode][row])]:
            ratios[row] = min(times) / ours["ms"]
    return ratios


def print_table(results, mode):
    def time_of(name, row):
        result = results[name][mode][row]
        if result is None:
            return "–"
        differs = name != "limit" and result["answer"] != results["maxpool"][mode][row]["answer"]
        return f"{float(format(result['ms'], '.3g')):g}" + "†" * differs

    names = [name for name in results if any(results[name][mode].values())]
    gains = {name: speed_ups(results, mode, name) for name in maxpool_names(results)}
    heads = [*names, *("speed-up" if name == "maxpool" else f"as {name}" for name in gains)]
    table = Table(f"`{mode}`, ms", *heads)
    for row in results["maxpool"][mode]:
        ratios = (factor(gain[row]) if row in gain else "–" for gain in gains.values())
        table.row(row, *(time_of(name, row) for name in names), *ratios)
    means = (mean_factor(gain.values()) for gain in gains.values())
    table.row("**geometric mean**", *[""] * len(names), *means)


def unconfirmed(results):
    """Yield the rows on which some peers gave an answer, but none gave maxpool's."""
    for mode in MODES:
        for row, ours in results["maxpool"][mode].items():
            answers = [theirs["answer"] for peer in PEERS if (theirs := results[peer][mode][row])]
            if answers and ours["answer"] not in answers:
                yield f"{mode}: {row}"


def add_arguments(parser):
    parser.add_argument("--random", type=int, metavar="COUNT", help="draw cases at random")
    parser.add_argument("--seed", type=int, default=0)
    add_only(parser)
    add_threads(parser)
    add_rounds(parser, 1)
    parser.add_argument("--cpu", help="also time maxpool compiled for this processor")
    parser.add_argument("--save", type=Path, help="write the results as JSON, for `chart`")
    parser.add_argument("--contender", help=argparse.SUPPRESS)


def run(options):
    if options.contender:
        if hasattr(os, "sched_setaffinity"):  # JAX has no setting for its threads.
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
        listed = random_cases(options.random, options.seed) if options.random else standard_cases()
        selected = [case for case in listed if is_chosen(case.name, options)]
        print(json.dumps(measure(options.contender, selected, options.threads)))
        return
    results = best_of([one_round(options) for _ in range(options.rounds)])
    if options.save:
        options.save.write_text(json.dumps(results))
    for mode in MODES:
        print_table(results, mode)
    print("\n– cannot do it; † gives another answer than maxpool")
    if rows := list(unconfirmed(results)):
        sys.exit("no peer agrees with maxpool on " + "; ".join(rows))
