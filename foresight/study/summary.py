"""From each cell's figures to means and paired differences over seeds."""

from collections.abc import Mapping, Sequence

from foresight.evaluation.intervals import estimate
from foresight.io import Record

Figures = Mapping[str, Sequence[Mapping[str, float]]]
"""By arm, then seed, then metric. All arms have the same seeds, in the same order."""


def summarise(figures: Figures, compare_with: Sequence[str]) -> list[Record]:
    """Returns means over seeds. A difference from the arm `ppo` in `reward` goes by `reward_minus_ppo`."""
    lines = [_line(arm, m, [seed[m] for seed in seeds]) for arm, seeds in figures.items() for m in seeds[0]]
    for rank, other in enumerate(compare_with):
        for arm in (arm for arm in figures if arm not in compare_with[: rank + 1]):
            pairs = list(zip(figures[arm], figures[other], strict=True))
            lines += [_line(arm, f"{m}_minus_{other}", [a[m] - b[m] for a, b in pairs]) for m in figures[arm][0]]
    return lines


def _line(arm: str, metric: str, values: Sequence[float]) -> Record:
    found = estimate(values, range(len(values)), is_rate=False)
    return {
        "arm": arm,
        "metric": metric,
        "mean": found.mean,
        "low": found.low,
        "high": found.high,
        "seeds": len(values),
    }
