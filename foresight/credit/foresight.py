"""FoPO's term: what a turn is worth through the counterpart's learning from its reply."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Surrogate:
    """PPO's clipped objective at one turn."""

    ratio: float
    advantage: float
    clip: float

    @property
    def value(self) -> float:
        bounded = min(max(self.ratio, 1 - self.clip), 1 + self.clip)
        return min(self.ratio * self.advantage, bounded * self.advantage)

    @property
    def clipped(self) -> bool:
        return self.value != self.ratio * self.advantage


def next_replies(roles: Sequence[str]) -> list[int | None]:
    """For each turn of an episode, the next turn of another seat."""
    turns = range(len(roles))
    return [next((m for m in turns[k + 1 :] if roles[m] != roles[k]), None) for k in turns]


def reply_term(turn: Surrogate, reply: Surrogate, squared_norm: float) -> float:
    """F_k = O_k <grad r_m, grad O_m>, given the squared norm of the gradient of the reply's mean log-prob."""
    return 0.0 if reply.clipped else turn.value * reply.advantage * reply.ratio**2 * squared_norm


def root_mean_square(values: Sequence[float]) -> float:
    return math.hypot(*values) / math.sqrt(len(values))


def rescale(terms: Sequence[float], advantages: Sequence[float]) -> list[float]:
    """To the size of the advantages, so that one eta carries across models."""
    size = root_mean_square(terms)
    factor = root_mean_square(advantages) / size if size else 0.0
    return [term * factor for term in terms]
