"""Run a benchmark over a range of sizes, and show the results as a table and a plot.

A table needs no library. A plot needs matplotlib, and `return_df` needs pandas.
"""

from __future__ import annotations

import importlib
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Benchmark:
    """One plot. The function is called with `x_names` set from each of `x_vals`, `line_arg` set to each of `line_vals`,
    and `args`. It returns a number, or three: the typical, the lowest and the highest."""

    x_names: Sequence[str]
    x_vals: Sequence[Any]
    line_arg: str
    line_vals: Sequence[Any]
    line_names: Sequence[str]
    plot_name: str
    args: dict[str, Any]
    xlabel: str = ""
    ylabel: str = ""
    x_log: bool = False
    y_log: bool = False
    styles: Sequence[tuple[str, str]] | None = None  # a colour and a line style for each line


@dataclass
class _Results:
    benchmark: Benchmark
    points: list[Sequence[Any]] = field(default_factory=list)
    values: list[list[Sequence[Any]]] = field(default_factory=list)  # by point and line: typical, lowest, highest

    def table(self, with_difference: bool) -> tuple[list[str], list[list[Any]]]:
        unit = f" ({self.benchmark.ylabel})" if self.benchmark.ylabel else ""
        header = [*self.benchmark.x_names, *(f"{name}{unit}" for name in self.benchmark.line_names)]
        rows = [[*point, *(line[0] for line in lines)] for point, lines in zip(self.points, self.values, strict=True)]
        if with_difference and len(self.benchmark.line_names) == 2:
            return [*header, "Diff"], [[*row, row[-1] - row[-2]] for row in rows]
        return header, rows


def _measure(fn: Callable[..., Any], benchmark: Benchmark, keywords: dict[str, Any]) -> _Results:
    results = _Results(benchmark)
    for x in benchmark.x_vals:
        point = x if isinstance(x, list | tuple) else [x] * len(benchmark.x_names)
        if len(point) != len(benchmark.x_names):
            raise ValueError(f"each of x_vals must have {len(benchmark.x_names)} values, but one is {x}")
        named = dict(zip(benchmark.x_names, point, strict=True)) | benchmark.args | keywords
        lines = [fn(**named, **{benchmark.line_arg: line}) for line in benchmark.line_vals]
        results.points.append(point)
        results.values.append([line if isinstance(line, list | tuple) else (line, None, None) for line in lines])
    return results


def _spell(rows: list[list[Any]], precision: int) -> list[list[str]]:
    return [[f"{cell:.{precision}f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]


def _align(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)


def _plot(results: _Results, path: str | None, is_shown: bool) -> None:
    try:
        pyplot = importlib.import_module("matplotlib.pyplot")
    except ImportError:
        warnings.warn("there is no plot, since matplotlib is not installed", stacklevel=4)
        return
    benchmark = results.benchmark
    figure, axes = pyplot.subplots()
    xs = [point[0] for point in results.points]
    for index, name in enumerate(benchmark.line_names):
        colour, style = benchmark.styles[index] if benchmark.styles else (None, None)
        typical, lowest, highest = ([lines[index][part] for lines in results.values] for part in range(3))
        (line,) = axes.plot(xs, typical, label=name, color=colour, linestyle=style)
        if None not in (*lowest, *highest):
            axes.fill_between(xs, lowest, highest, alpha=0.15, color=line.get_color())
    axes.set(xlabel=benchmark.xlabel or benchmark.x_names[0], ylabel=benchmark.ylabel, title=benchmark.plot_name)
    if benchmark.x_log:
        axes.set_xscale("log")
    if benchmark.y_log:
        axes.set_yscale("log")
    axes.legend()
    if path:
        figure.savefig(path)
    if is_shown:
        pyplot.show()
    pyplot.close(figure)


class Mark:
    """A function with the benchmarks to run it on."""

    def __init__(self, fn: Callable[..., Any], benchmarks: Benchmark | Sequence[Benchmark]) -> None:
        self.fn = fn
        self.benchmarks = benchmarks

    def run(
        self,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str | os.PathLike[str] | None = "",
        return_df: bool = False,
        *,
        diff_col: bool = False,
        save_precision: int = 6,
        **kwargs: Any,
    ) -> Any:
        """Run each benchmark, passing `kwargs` on. The folder `save_path` gets a .csv and a .png of each."""
        import csv
        from urllib.parse import quote

        benchmarks = [self.benchmarks] if isinstance(self.benchmarks, Benchmark) else self.benchmarks
        frames = []
        if save_path:
            save_path = os.path.expanduser(save_path)
            os.makedirs(save_path, exist_ok=True)
        for benchmark in benchmarks:
            results = _measure(self.fn, benchmark, kwargs)
            header, rows = results.table(diff_col)
            stem = os.path.join(save_path, benchmark.plot_name) if save_path else None
            if print_data:
                print(f"{benchmark.plot_name}:\n{_align([header, *_spell(rows, 6)])}")
            if stem:
                with open(f"{stem}.csv", "w", newline="", encoding="utf-8") as file:
                    csv.writer(file).writerows([header, *_spell(rows, save_precision)])
            if benchmark.plot_name and (stem or show_plots):
                _plot(results, stem and f"{stem}.png", show_plots)
            if return_df:
                frames.append(importlib.import_module("pandas").DataFrame(rows, columns=header))
        if save_path:
            images = "".join(f'<img src="{quote(benchmark.plot_name)}.png">\n' for benchmark in benchmarks)
            with open(os.path.join(save_path, "results.html"), "w", encoding="utf-8") as page:
                page.write(f"<html><body>\n{images}</body></html>\n")
        if not return_df:
            return None
        return frames[0] if isinstance(self.benchmarks, Benchmark) else frames


def perf_report(benchmarks: Benchmark | Sequence[Benchmark]) -> Callable[[Callable[..., Any]], Mark]:
    """Decorate a function that measures one point of `benchmarks`; then call `.run()` on it."""
    return lambda fn: Mark(fn, benchmarks)
