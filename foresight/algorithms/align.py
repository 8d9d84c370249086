"""Advantage Alignment (Duque et al., arXiv 2406.14662): help the others now, as far as the past went well for oneself.

For a turn in round t, with gamma = reward.decay:

    F_t = gamma * (sum over k < t of gamma^(t-k) A_k^self) * A_t^other

With more than two seats, A^other is the mean over the other seats.
"""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, ClassVar

from foresight.algorithms.base import Algorithm, ForesightTerm
from foresight.algorithms.grpo import GroupBaseline
from foresight.algorithms.sample import Played, Sample, by_seat_and_round


class AlignTerm(ForesightTerm):
    """Needs only the advantages, so it costs no pass through the model."""

    name = "align"

    def terms(self, dialogues: Sequence[Sequence[Sample]]) -> Mapping[Sample, float]:
        found: dict[Sample, float] = {}
        for turns in dialogues:
            found.update(zip(turns, align_terms(turns, [*map(self.signal, turns)], turns[0].decay), strict=True))
        return found


class Align(Algorithm):
    """Advantage Alignment has the group baseline and the align term."""

    baseline = GroupBaseline
    foresight = AlignTerm
    defaults: ClassVar[Mapping[str, Any]] = {"foresight.eta": 1.0}


def align_terms(turns: Sequence[Played], advantages: Sequence[float], decay: float) -> list[float]:
    """Returns F for each turn of one episode."""
    table = by_seat_and_round(turns, advantages)

    def term(turn: Played) -> float:
        past = sum(decay ** (turn.round - k) * value for k, value in table[turn.role].items() if k < turn.round)
        others = [rounds.get(turn.round, 0.0) for role, rounds in table.items() if role != turn.role]
        return decay * past * fmean(others or [0.0])

    return [term(turn) for turn in turns]
