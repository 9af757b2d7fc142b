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


def in_own_process(name, threads, **settings):
    settings |= {"OMP_NUM_THREADS": str(threads), "ORT_DISABLE_TELEMETRY": "1"}
    command = [sys.executable, __file__, *sys.argv[1:], "--contender", name]
    print(f"timing {name}", file=sys.stderr)
    return json.loads(subprocess.check_output(command, env=os.environ | settings).splitlines()[-1])


def one_round(options):
    results = {"maxpool": in_own_process("maxpool", options.threads)}
    if options.cpu:
        results[options.cpu] = in_own_process("maxpool", options.threads, MAXPOOL_CPU=options.cpu)
    return results | {name: in_own_process(name, options.threads) for name in ("limit", *PEERS)}


def best_of(rounds):
    """Each contender's best time for each row: on a shared machine, speed drifts."""
    best = rounds[0]
    for name, modes in best.items():
        for mode, rows in modes.items():
            for row, result in rows.items():
                if result:
                    result["ms"] = min(r[name][mode][row]["ms"] for r in rounds)
    return best


def own_names(results):
    return [name for name in results if name not in (*PEERS, "limit")]


def speed_ups(results, mode, name="maxpool"):
    """For each row that some peer can do, the fastest peer's time over ours."""
    ratios = {}
    for row, ours in results[name][mode].items():
        if times := [theirs["ms"] for peer in PEERS if (theirs := results[peer][mode][row])]:
            ratios[row] = min(times) / ours["ms"]
    return ratios


def table(results, mode):
    def time_of(name, row):
        result = results[name][mode][row]
        if result is None:
            return "–"
        differs = name != "limit" and result["answer"] != results["maxpool"][mode][row]["answer"]
        return f"{float(format(result['ms'], '.3g')):g}" + "†" * differs

    names = [name for name in results if any(results[name][mode].values())]
    gains = {name: speed_ups(results, mode, name) for name in own_names(results)}
    heads = [*names, *("speed-up" if name == "maxpool" else f"as {name}" for name in gains)]
    lines = [[f"`{mode}`, ms", *heads], ["---", *["---:"] * len(heads)]]
    for row in results["maxpool"][mode]:
        ratios = (f"{gain[row]:.2f}×" if row in gain else "–" for gain in gains.values())
        lines.append([row, *(time_of(name, row) for name in names), *ratios])
    means = (statistics.geometric_mean(gain.values()) for gain in gains.values())
    lines.append(["**geometric mean**", *[""] * len(names), *(f"**{m:.2f}×**" for m in means)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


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
    parser.add_argument("--rounds", type=int, default=1, help="keep each contender's best")
    parser.add_argument("--cpu", help="also time maxpool compiled for this processor")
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
    results = best_of([one_round(options) for _ in range(options.rounds)])
    if options.save:
        options.save.write_text(json.dumps(results))
    print(*(table(results, mode) for mode in MODES), sep="\n\n")
    print("\n– cannot do it; † gives another answer than maxpool")
    if rows := list(unconfirmed(results)):
        sys.exit("no peer agrees with maxpool on " + "; ".join(rows))


if __name__ == "__main__":
    main()
