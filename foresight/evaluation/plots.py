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
    names = list(dict.fromkeys(arm for arms in panels.values() for arm in arms))
    figure, grid = _panels(len(panels), 0, 5.5, 3.6, share_y=False)
    for axes, (title, arms) in zip(grid, panels.items(), strict=True):
        for arm, curves in arms.items():
            _plot_arm(axes, arm, curves, f"C{names.index(arm)}")
        # With few seeds a band can be far wider than anything that was measured.
        seen = [value for curves in arms.values() for curve in curves for _, value in curve]
        margin = (max(seen) - min(seen)) / 10 or 0.05
        axes.set(xlabel=budget, ylabel=title, ylim=(min(seen) - margin, max(seen) + margin))
    figure.axes[0].legend(fontsize="small")
    _save(figure, path)


def _panels(count: int, margin: float, width: float, height: float, share_y: bool) -> tuple[Any, Sequence[Any]]:
    """Returns a figure with this many panels of this size, at most three to a row."""
    columns = min(3, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(margin + width * columns, height * rows), layout="constrained")
    grid = figure.subplots(rows, columns, sharey=share_y, squeeze=False).flatten()
    for axes in grid[count:]:
        axes.set_visible(False)
    return figure, list(grid[:count])


def _plot_arm(axes: Any, arm: str, curves: Sequence[Curve], colour: str) -> None:
    grid, means, lows, highs = zip(*band(curves), strict=True)
    axes.plot(grid, means, label=arm, color=colour, marker="o" if grid[0] == grid[-1] else "")
    if len(curves) > 1:
        axes.fill_between(grid, lows, highs, color=colour, alpha=0.15, lw=0)


@mpl.rc_context(_STYLE)
def plot_intervals(panels: Mapping[str, Mapping[str, Record]], path: Path) -> None:
    """Draw a figure with a panel for each measure, which shows each checkpoint's mean and interval."""
    names = list(dict.fromkeys(name for results in panels.values() for name in results))
    figure, grid = _panels(len(panels), 0.6 + 0.08 * max(map(len, names)), 3.2, 0.8 + 0.25 * len(names), share_y=True)
    for axes, (title, results) in zip(grid, panels.items(), strict=True):
        for name, result in results.items():
            line = names.index(name)
            axes.plot(result["mean"], line, "o", color=f"C{line}")
            if result["low"] is not None:
                axes.plot([result["low"], result["high"]], [line, line], color=f"C{line}")
        axes.set_title(title, fontsize="medium")
        axes.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
    _save(figure, path)


def _save(figure: Any, path: Path) -> None:
    """Writes the SVG, and beside it a PDF for papers and a PNG for slides."""
    for kind, metadata in _UNDATED.items():
        with atomic(path.with_suffix(f".{kind}")) as scratch:
            figure.savefig(scratch, format=kind, dpi=200, metadata=metadata)
