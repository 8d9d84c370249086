"""LOLA (Foerster et al., arXiv 1709.04326): steer the counterpart's next learning step, without a Hessian.

Let m run over the counterpart's turns, and gamma = reward.decay. One backward pass gives the direction in which the
learner would like the counterpart to move, and one forward-mode pass gives every turn's slope along it:

    g   = the mean over episodes of grad sum_m A_m^self log p_m
    s_m = <g, grad log p_m>
    F_t = A_t^other sum_{m <= t} gamma^(t-m) s_m  +  sum_{m > t} gamma^(m-t) A_m^other s_m

The paper has two learners. Here one policy has every seat, so there is one g, summed over the trained seats.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from foresight.algorithms.base import Algorithm, ForesightTerm
from foresight.algorithms.grpo import GroupBaseline
from foresight.algorithms.sample import Played, Sample, by_seat_and_round
from foresight.config.schema import Config


class LolaTerm(ForesightTerm):
    """Credits a turn with how it shapes what the counterpart is about to learn."""

    name = "lola"

    def terms(self, dialogues: Sequence[Sequence[Sample]]) -> Mapping[Sample, float]:
        worth: dict[Sample, float] = {}
        for turns in dialogues:
            learners = {turn.role for turn in turns if turn.trained}
            worth.update(zip(turns, lola_weights(turns, [*map(self.signal, turns)], learners), strict=True))
        slopes = self.policy.slopes(list(worth), self.policy.gradient(worth))

        found: dict[Sample, float] = {}
        for turns in dialogues:
            along = [slopes[turn] / len(dialogues) for turn in turns]
            found.update(zip(turns, lola_terms(turns, [*map(self.signal, turns)], along, turns[0].decay), strict=True))
        return found

    @classmethod
    def derivatives(cls, config: Config) -> str:
        return "forward"


class Lola(Algorithm):
    """LOLA has the group baseline and the lola term."""

    baseline = GroupBaseline
    foresight = LolaTerm
    defaults: ClassVar[Mapping[str, Any]] = {"foresight.eta": 1.0}


def lola_weights(turns: Sequence[Played], advantages: Sequence[float], learners: set[str]) -> list[float]:
    """Returns what each turn's log-prob is worth to the learner's other seats. These weights define g."""
    table = by_seat_and_round(turns, advantages)
    return [sum(table[role].get(turn.round, 0.0) for role in sorted(learners - {turn.role})) for turn in turns]


def lola_terms(
    turns: Sequence[Played], advantages: Sequence[float], slopes: Sequence[float], decay: float
) -> list[float]:
    """Returns F for each turn of one episode, given the slope s of each turn's log-prob along g."""
    table = by_seat_and_round(turns, advantages)

    def term(turn: Played) -> float:
        shaping = (
            decay ** abs(turn.round - other.round) * table[other.role].get(max(turn.round, other.round), 0.0) * slope
            for other, slope in zip(turns, slopes, strict=True)
            if other.role != turn.role
        )
        return sum(shaping) / max(1, len(table) - 1)

    return [term(turn) for turn in turns]
