"""Figures for files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from foresight.evaluation.intervals import Curve, band
from foresight.io import Record, atomic

_UNDATED = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}, "png": {}}
# Names stay text, not formulas, and the same data gives the same file.
_STYLE = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "", "axes.spines.top": False,
          "axes.spines.right": False, "legend.frameon": False, "pdf.fonttype": 42}  # fmt: skip


@mpl.rc_context(_STYLE)
def plot_curves(panels: Mapping[str, Mapping[str, Sequence[Curve]]], path: Path, budget: str) -> None:
    """Draw a figure with a panel for each title and a line for each arm: the mean over its seeds, in a 95% band."""
    figure = Figure(figsize=(5.5 * len(panels), 3.6), layout="constrained")
    for axes, (title, arms) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for arm, curves in arms.items():
            _plot_arm(axes, arm, curves)
        # With few seeds a band can be far wider than anything that was measured.
        seen = [value for curves in arms.values() for curve in curves for _, value in curve]
        margin = (max(seen) - min(seen)) / 10 or 0.05
        axes.set(xlabel=budget, ylabel=title, ylim=(min(seen) - margin, max(seen) + margin))
    figure.axes[0].legend(fontsize="small")
    _save(figure, path)


def _plot_arm(axes: Any, arm: str, curves: Sequence[Curve]) -> None:
    grid, means, lows, highs = zip(*band(curves), strict=True)
    (line,) = axes.plot(grid, means, label=arm, marker="o" if grid[0] == grid[-1] else "")
    if len(curves) > 1:
        axes.fill_between(grid, lows, highs, color=line.get_color(), alpha=0.15, lw=0)


@mpl.rc_context(_STYLE)
def plot_intervals(panels: Mapping[str, Mapping[str, Record]], path: Path) -> None:
    """Draw a figure with a panel for each measure, which shows each checkpoint's mean and interval."""
    names = list(dict.fromkeys(name for results in panels.values() for name in results))
    columns = min(3, len(panels))
    rows = -(-len(panels) // columns)
    width, height = 0.6 + 0.08 * max(map(len, names)) + 3.2 * columns, rows * (0.8 + 0.25 * len(names))
    figure = Figure(figsize=(width, height), layout="constrained")
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False).flatten()
    for axes, (title, results) in zip(grid, panels.items(), strict=False):
        for name, result in results.items():
            line = names.index(name)
            axes.plot(result["mean"], line, "o", color=f"C{line}")
            if result["low"] is not None:
                axes.plot([result["low"], result["high"]], [line, line], color=f"C{line}")
        axes.set_title(title, fontsize="medium")
        axes.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
    for axes in grid[len(panels) :]:
        axes.set_visible(False)
    _save(figure, path)


def _save(figure: Any, path: Path) -> None:
    """Writes the SVG, and beside it a PDF for papers and a PNG for slides."""
    for kind, metadata in _UNDATED.items():
        with atomic(path.with_suffix(f".{kind}")) as scratch:
            figure.savefig(scratch, format=kind, dpi=200, metadata=metadata)
