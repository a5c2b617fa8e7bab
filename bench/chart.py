"""Draws the epochs of a run.py report as rows a second: chart.py REPORT.json PICTURE."""

import json
import sys
from pathlib import Path

from throughput import MAIN_JOBS

COLUMNS = 2


def draw_job(axes, result):
    rates = {name: run["rows"] / run["wall_s"] for name, run in result["runs"].items()}
    colors = ["#1f6fb2" if name == "rowfeed" else "#b5b5b5" for name in rates]
    bars = axes.barh(list(rates), list(rates.values()), color=colors)
    axes.bar_label(bars, [f"{rate / 1000:,.0f}k" for rate in rates.values()], padding=3)
    axes.set_title(f"{result['name']}: {result['value']:.1f} times the fastest peer", loc="left")
    axes.set(xticks=[], xlim=(0, 1.2 * max(rates.values())))
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def main(report_path, picture):
    from matplotlib.figure import Figure

    report = json.loads(Path(report_path).read_text())
    epochs = [result for result in report["results"] if ": epoch" in result["what"]]
    epochs = [result for result in epochs if result["name"] in MAIN_JOBS]
    epochs = [result for result in epochs if "global_batch_size" not in result["what"]]
    rows = -(-len(epochs) // COLUMNS)
    figure = Figure(figsize=(10, 0.5 + 1.3 * rows), layout="constrained")
    for k, result in enumerate(epochs, 1):
        draw_job(figure.add_subplot(rows, COLUMNS, k), result)
    figure.suptitle(
        "Rows a second in a shuffled epoch ({cpu}, {cores} cores)".format(**report["machine"])
    )
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
