"""Foresight terms: what a turn is worth through what the counterpart learns from it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Protocol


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


class Played(Protocol):
    """A turn of an episode."""

    @property
    def role(self) -> str: ...
    @property
    def round(self) -> int: ...
    @property
    def simultaneous(self) -> bool: ...


def next_replies(turns: Sequence[Played]) -> list[int | None]:
    """For each turn of an episode, the next turn of another seat that could have heard it."""

    def answers(reply: Played, turn: Played) -> bool:
        at_once = reply.simultaneous and turn.simultaneous and reply.round == turn.round
        return reply.role != turn.role and not at_once

    count = len(turns)
    return [next((m for m in range(k + 1, count) if answers(turns[m], turns[k])), None) for k in range(count)]


def reply_term(turn: Surrogate, reply: Surrogate, squared_norm: float) -> float:
    """F_k = O_k <grad r_m, grad O_m>, given the squared norm of the gradient of the reply's mean log-prob."""
    return 0.0 if reply.clipped else turn.value * reply.advantage * reply.ratio**2 * squared_norm


def by_seat_and_round(turns: Sequence[Played], values: Sequence[float]) -> dict[str, dict[int, float]]:
    """A seat's value for a round is that of its first turn in it."""
    table: dict[str, dict[int, float]] = defaultdict(dict)
    for turn, value in zip(turns, values, strict=True):
        table[turn.role].setdefault(turn.round, value)
    return dict(table)


def align_terms(turns: Sequence[Played], advantages: Sequence[float], decay: float) -> list[float]:
    """Advantage Alignment, for one episode: help the others now in as far as the past has gone well for oneself."""
    table = by_seat_and_round(turns, advantages)

    def term(turn: Played) -> float:
        past = sum(decay ** (turn.round - k) * value for k, value in table[turn.role].items() if k < turn.round)
        others = [rounds.get(turn.round, 0.0) for role, rounds in table.items() if role != turn.role]
        return decay * past * fmean(others or [0.0])

    return [term(turn) for turn in turns]


def lola_weights(turns: Sequence[Played], advantages: Sequence[float], learners: set[str]) -> list[float]:
    """What each turn's log-prob is worth to the learner's other seats. These weights define LOLA's direction g."""
    table = by_seat_and_round(turns, advantages)
    return [sum(table[role].get(turn.round, 0.0) for role in sorted(learners - {turn.role})) for turn in turns]


def lola_terms(
    turns: Sequence[Played], advantages: Sequence[float], slopes: Sequence[float], decay: float
) -> list[float]:
    """LOLA, for one episode, given the slope of each turn's log-prob along g."""
    table = by_seat_and_round(turns, advantages)

    def term(turn: Played) -> float:
        shaping = (
            decay ** abs(turn.round - other.round) * table[other.role].get(max(turn.round, other.round), 0.0) * slope
            for other, slope in zip(turns, slopes, strict=True)
            if other.role != turn.role
        )
        return sum(shaping) / max(1, len(table) - 1)

    return [term(turn) for turn in turns]


def root_mean_square(values: Sequence[float]) -> float:
    return math.hypot(*values) / math.sqrt(len(values))


def rescale(terms: Sequence[float], advantages: Sequence[float]) -> list[float]:
    """To the size of the advantages, so that one eta carries across models."""
    size = root_mean_square(terms)
    factor = root_mean_square(advantages) / size if size else 0.0
    return [term * factor for term in terms]
