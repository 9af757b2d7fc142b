"""Time maxpool beside its peers, each in a process of its own, and print the tables.

python benchmarks/compare.py                  the standard workloads
python benchmarks/compare.py --random 40      cases drawn at random
"""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import cases
import numpy as np
from peers import CONTENDERS, PEERS
from timing import median_seconds

MODES = {"max_pool": False, "argmax_pool": True}

# One call with positions can take these a minute. Beyond SLOW_SECONDS, it is timed just once.
SLOW_WITH_POSITIONS, SLOW_SECONDS = ("OpenVINO",), 0.3


def digest(array):
    return (
        None
        if array is None
        else hashlib.sha1(np.array(array, np.float64, order="C") + 0).hexdigest()
    )


def measure(name, selected, threads):
    """Runs in the contender's own process. A row is None where it refuses the case."""
    results = {mode: {} for mode in MODES}
    for case in selected:
        x = case.array()
        for mode, positions in MODES.items():
            try:
                call, arrange = CONTENDERS[name](case, x, positions, threads)
                start = time.perf_counter()
                first = call()
                seconds = time.perf_counter() - start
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


def in_own_process(name, threads):
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "ORT_DISABLE_TELEMETRY": "1"}
    command = [sys.executable, __file__, *sys.argv[1:], "--contender", name]
    print(f"timing {name}", file=sys.stderr)
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output.splitlines()[-1])


def speed_ups(results, mode):
    """For each row that some peer can do, the fastest peer's time over maxpool's."""
    ratios = {}
    for row, ours in results["maxpool"][mode].items():
        if times := [theirs["ms"] for peer in PEERS if (theirs := results[peer][mode][row])]:
            ratios[row] = min(times) / ours["ms"]
    return ratios


def table(results, mode):
    def cell(name, row):
        result = results[name][mode][row]
        if result is None:
            return "–"
        differs = name in PEERS and result["answer"] != results["maxpool"][mode][row]["answer"]
        return f"{float(format(result['ms'], '.3g')):g}" + "†" * differs

    ratios = speed_ups(results, mode)
    names = [name for name in CONTENDERS if any(results[name][mode].values())]
    lines = [
        f"| `{mode}`, ms | {' | '.join(names)} | speed-up |",
        "| --- " + "| ---: " * (len(names) + 1) + "|",
    ]
    for row in results["maxpool"][mode]:
        ratio = f"{ratios[row]:.2f}×" if row in ratios else "–"
        lines.append(f"| {row} | {' | '.join(cell(name, row) for name in names)} | {ratio} |")
    mean = statistics.geometric_mean(ratios.values())
    return "\n".join([*lines, f"| **geometric mean** |{' |' * len(names)} **{mean:.2f}×** |"])


def unconfirmed(results):
    """The rows on which peers answered, and none as maxpool did."""
    for mode in MODES:
        for row, ours in results["maxpool"][mode].items():
            answers = [theirs["answer"] for peer in PEERS if (theirs := results[peer][mode][row])]
            if answers and ours["answer"] not in answers:
                yield f"{mode}: {row}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--random", type=int, metavar="COUNT", help="draw cases at random")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the rows whose name contains this")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--save", type=Path, help="write the results as JSON, for chart.py")
    parser.add_argument("--contender", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.contender:
        if hasattr(os, "sched_setaffinity"):  # JAX has no setting for its threads
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
        listed = cases.drawn(options.random, options.seed) if options.random else cases.standard()
        selected = [case for case in listed if options.only in case.name]
        print(json.dumps(measure(options.contender, selected, options.threads)))
        return
    results = {name: in_own_process(name, options.threads) for name in CONTENDERS}
    if options.save:
        options.save.write_text(json.dumps(results))
    print(*(table(results, mode) for mode in MODES), sep="\n\n")
    print("\n– cannot do it; † gives another answer than maxpool")
    if rows := list(unconfirmed(results)):
        sys.exit("no peer agrees with maxpool on " + "; ".join(rows))


if __name__ == "__main__":
    main()
