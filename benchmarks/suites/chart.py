"""Draw the speed-ups that `compare --save` wrote."""

import json
import statistics
from pathlib import Path

from matplotlib.figure import Figure

from .compare import speed_ups

TITLES = {"max_pool": "Values", "argmax_pool": "Values and positions"}


def add_arguments(parser):
    parser.add_argument("results", type=Path, help="the JSON file to read")
    parser.add_argument("picture", type=Path, help="the image to write")


def run(options):
    results = json.loads(options.results.read_text(encoding="utf-8"))
    figure = Figure(figsize=(10, 5.4), layout="constrained")
    for axes, (mode, title) in zip(figure.subplots(1, 2, sharey=True), TITLES.items(), strict=True):
        gains = speed_ups(results, mode)
        ratios = list(gains.values())
        colours = ["#2a6f97" if ratio >= 1 else "#c1121f" for ratio in ratios]
        bars = axes.barh(list(gains), [ratio - 1 for ratio in ratios], left=1, color=colours)
        axes.bar_label(bars, [f"{ratio:.{int(ratio < 10)}f}×" for ratio in ratios], padding=3)
        axes.set(xscale="log", xlim=(min(1, *ratios), max(ratios) ** 1.15), ylim=(len(ratios), -1))
        axes.set_title(f"{title}: geometric mean {statistics.geometric_mean(ratios):.1f}×")
        axes.set_xlabel("times as fast as the fastest peer (log scale)")
        axes.tick_params(which="both", length=0, labelbottom=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(options.picture, dpi=100)
