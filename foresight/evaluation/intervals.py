"""Means with 95% intervals that allow for several observations of one instance."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean

from tabulate import tabulate

from foresight.io import Record

Curve = Sequence[tuple[float, float]]
_BAND_POINTS = 40


@dataclass(frozen=True)
class Estimate:
    """A mean with the ends of its 95% interval."""

    mean: float
    low: float | None  # None if there is only one cluster
    high: float | None
    count: int
    clusters: int


def estimate(values: Sequence[float], clusters: Sequence[Hashable], is_rate: bool) -> Estimate:
    """Takes a t interval on the cluster-robust error, or for a rate Wilson's on the effective sample size."""
    from scipy.special import stdtrit  # slow to import

    mean, count = fmean(values), len(values)
    residuals: dict[Hashable, float] = defaultdict(float)
    for value, cluster in zip(values, clusters, strict=True):
        residuals[cluster] += value - mean
    groups = len(residuals)
    if groups < 2:
        return Estimate(mean, None, None, count, groups)
    variance = sum(r * r for r in residuals.values()) / count**2 * groups / (groups - 1)
    t = float(stdtrit(groups - 1, 0.975))
    if not is_rate:
        return Estimate(mean, mean - t * math.sqrt(variance), mean + t * math.sqrt(variance), count, groups)
    # A rate of 0 or 1 shows no spread, so each cluster then counts as a single observation.
    n = min(count, mean * (1 - mean) / variance) if variance else groups
    centre = (mean + t * t / (2 * n)) / (1 + t * t / n)
    half = t * math.sqrt(mean * (1 - mean) / n + (t / (2 * n)) ** 2) / (1 + t * t / n)
    return Estimate(mean, max(0.0, min(mean, centre - half)), min(1.0, max(mean, centre + half)), count, groups)


def band(curves: Sequence[Curve]) -> list[tuple[float, float, float | None, float | None]]:
    """Returns x, the mean and its interval along some seeds' curves, which are read off at the same places."""
    import numpy as np  # slow to import

    grid = np.linspace(max(curve[0][0] for curve in curves), min(curve[-1][0] for curve in curves), _BAND_POINTS)
    columns = np.array([np.interp(grid, *np.array(curve).T) for curve in curves]).T.tolist()
    found = (estimate(column, range(len(column)), is_rate=False) for column in columns)
    return [(x, point.mean, point.low, point.high) for x, point in zip(grid.tolist(), found, strict=True)]


def as_markdown(text: str) -> str:
    """Puts a text on one line, and escapes what Markdown would read as markup."""
    return re.sub(r"[\\|*_<&`]|(?<=])\(", r"\\\g<0>", " ".join(text.split()))


def table(rows: Sequence[Sequence[object]], style: str) -> str:
    """Lays out a header and its rows in one of tabulate's styles. In Markdown, text stays text."""
    if style == "github":
        rows = [[as_markdown(str(text)) for text in row] for row in rows]
    return tabulate(rows, "firstrow", style, disable_numparse=True)


def cell(result: Record, digits: int = 2) -> str:
    """Writes a mean with its interval, for a table."""
    interval = "" if result["low"] is None else f" [{result['low']:.{digits}f}, {result['high']:.{digits}f}]"
    return f"{result['mean']:.{digits}f}{interval}"
