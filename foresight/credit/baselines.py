"""Baselines: advantage = return - what was to be expected."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev


@dataclass(frozen=True)
class Return:
    value: float
    role: Hashable
    group: Hashable  # the plays of one instance
    round: int
    learner: bool = True


def advantages(returns: Sequence[Return], baseline: str, by_deviation: bool = False) -> list[float]:
    if baseline == "none":
        return [turn.value for turn in returns]
    by_role: dict[Hashable, list[float]] = defaultdict(list)
    peers: dict[Hashable, list[float]] = defaultdict(list)
    for turn in returns:
        peers[turn.group, turn.role, turn.round].append(turn.value)
        if turn.learner:
            by_role[turn.role].append(turn.value)
    role_mean = {role: fmean(values) for role, values in by_role.items()}

    def advantage(turn: Return) -> float:
        values = peers[turn.group, turn.role, turn.round]
        if baseline == "role" or len(values) == 1:
            return turn.value - role_mean.get(turn.role, 0.0)
        lead = sum(turn.value - value for value in values) / (len(values) - 1)  # over the other plays
        return lead / (pstdev(values) or 1.0) if by_deviation else lead

    # Rounding must not turn equal returns into a signal that Adam would then scale up.
    return [value if abs(value) > 1e-12 else 0.0 for value in map(advantage, returns)]
