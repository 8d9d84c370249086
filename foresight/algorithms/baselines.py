"""Baselines: advantage = return - what was to be expected."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev


@dataclass(frozen=True)
class Return:
    value: float
    role: str
    group: Hashable  # the plays of one instance
    round: int
    learner: bool = True


def role_means(returns: Sequence[Return], earlier: Mapping[str, float], momentum: float) -> dict[str, float]:
    """The learner's mean return in each role, as a moving average that goes on from `earlier`."""
    by_role: dict[str, list[float]] = defaultdict(list)
    for turn in returns:
        if turn.learner:
            by_role[turn.role].append(turn.value)
    latest = {role: fmean(values) for role, values in by_role.items()}
    return {**earlier} | {role: mean + momentum * (earlier.get(role, mean) - mean) for role, mean in latest.items()}


def role_advantages(returns: Sequence[Return], means: Mapping[str, float]) -> list[float]:
    return [settle(turn.value - means.get(turn.role, 0.0)) for turn in returns]


def group_advantages(returns: Sequence[Return], means: Mapping[str, float], by_deviation: bool) -> list[float]:
    """Over the other plays of the instance, in the same role and round; over `means` where there are none."""
    found = role_advantages(returns, means)
    peers: dict[Hashable, list[int]] = defaultdict(list)
    for i, turn in enumerate(returns):
        peers[turn.group, turn.role, turn.round].append(i)
    for members in peers.values():
        values = [returns[i].value for i in members]
        if len(values) > 1:
            mean, spread = fmean(values), pstdev(values) if by_deviation else 0.0
            for i, value in zip(members, values, strict=True):
                found[i] = settle((value - mean) * len(values) / (len(values) - 1)) / (spread or 1.0)
    return found


def settle(advantage: float) -> float:
    """Rounding must not turn equal returns into a signal that Adam would then scale up."""
    return advantage if abs(advantage) > 1e-12 else 0.0
