"""Draws saved results: `python -m benchmarks.chart RESULTS.json CHART.png`. It needs Matplotlib."""

import json
import sys
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.catalogue import TITLES
from benchmarks.report import milliseconds
from benchmarks.targets import times

COLOURS = {"manycore": "#d1491f", "ieee": "#f0a583"}
PEER_COLOUR = "#7f93a8"
HIDDEN = {"unchecked"}
COLUMNS = 3


def draw_kernel(axes: Axes, name: str, entries: dict[str, dict], slots: int) -> None:
    """Bars show speed, so that a peer fifty times slower leaves the close ones easy to compare."""
    seconds = {runner: value for runner, value in times(entries).items() if runner not in HIDDEN}
    bars = axes.barh(
        [TITLES[runner] for runner in seconds],
        [min(seconds.values()) / value for value in seconds.values()],
        color=[COLOURS.get(runner, PEER_COLOUR) for runner in seconds],
    )
    axes.bar_label(bars, [f"{milliseconds(entries[runner])} ms" for runner in seconds], padding=3, fontsize=9)
    axes.set_title(name, loc="left", fontweight="bold", fontsize=11)
    axes.set(xlim=(0, 1.3), xticks=[], ylim=(slots - 0.5, -0.5))
    axes.tick_params(length=0, labelsize=9)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def draw(results: dict, path: Path) -> None:
    races = list(results["races"].items())
    rows = [races[start : start + COLUMNS] for start in range(0, len(races), COLUMNS)]
    slots = [max(len(entries.keys() - HIDDEN) for _, entries in row) or 1 for row in rows]
    figure = Figure(figsize=(12, 0.7 + 0.45 * len(rows) + 0.22 * sum(slots)), layout="constrained")
    figure.suptitle(f"Speed against the fastest; longer is better\n{results['cpu']}", fontsize=12)
    cells = figure.add_gridspec(len(rows), COLUMNS, height_ratios=slots)
    for place, (name, entries) in enumerate(races):
        draw_kernel(figure.add_subplot(cells[place]), name, entries, slots[place // COLUMNS])
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    draw(json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2]))
