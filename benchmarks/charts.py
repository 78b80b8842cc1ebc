"""Charts of a peer's time over ours, on a logarithmic axis. They need matplotlib."""

import statistics
from pathlib import Path
from typing import Any


def _axes(height: float, title: str, ratios: list[float]) -> Any:
    from matplotlib.figure import Figure

    axes = Figure(figsize=(9, height), layout="constrained").subplots()
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(*ratios, 1) / 1.25, max(*ratios, 1) * 1.25)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("Tilewright's speed (further right is faster)")
    axes.set_title(title, fontsize=10)
    return axes


def bars(names: list[str], series: dict[str, dict[str, float]], title: str, path: Path) -> None:
    """A row for each name, with a bar for each series that has it."""
    every = [value for ratios in series.values() for value in ratios.values()]
    axes = _axes(1.6 + 0.2 * len(names) * (len(series) + 0.3), title, every)
    height = 0.8 / len(series)
    for place, (label, ratios) in enumerate(series.items()):
        rows = [names.index(name) - 0.4 + (place + 0.5) * height for name in ratios]
        drawn = axes.barh(rows, [value - 1 for value in ratios.values()], height, left=1, label=label)
        axes.bar_label(drawn, [f"{value:.2f}" for value in ratios.values()], padding=2, fontsize=8)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.figure.legend(loc="outside lower center", ncols=len(series), frameon=False)
    axes.figure.savefig(path)


def strips(groups: dict[str, list[float]], title: str, path: Path) -> None:
    """A row for each group, with a dot for each ratio and a mark at their geometric mean."""
    axes = _axes(1.2 + 0.7 * len(groups), title, [value for ratios in groups.values() for value in ratios])
    for row, ratios in enumerate(groups.values()):
        mean = statistics.geometric_mean(ratios)
        heights = [row + 0.5 * ((0.5 + index * 0.618) % 1 - 0.5) for index in range(len(ratios))]
        axes.scatter(ratios, heights, s=16, alpha=0.6, linewidths=0)
        axes.vlines(mean, row - 0.3, row + 0.3, color="black", linewidth=2)
        axes.text(mean, row - 0.32, f"{mean:.2f}x", ha="center", va="bottom", fontsize=9)
    axes.set_yticks(range(len(groups)), groups)
    axes.set_ylim(len(groups) - 0.5, -0.65)
    axes.figure.savefig(path)
