"""`reciprocity`: be kind to the counterpart as far as the game has gone well for oneself, and harsh where it has not.

Let d be a seat's pay for a turn, less the mean of that over the plays of the same instance. For a turn in round t:

    F_t = (sum over k < t of d_k^self) * d_t^other

The first factor averages 0, so F asks for no kindness in itself, and only ties it to the past. That makes a partner
whom it costs to rob. Each seat's own reward does the rest: in self-play, it then learns not to.

This is Advantage Alignment (align.py) with two changes. Each factor is one round's pay, and not an advantage of all the
rounds to come, in which the two would overlap. And the past is not discounted, so a grudge lasts.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from statistics import fmean
from typing import Any, ClassVar

from foresight.algorithms.base import Algorithm, ForesightTerm
from foresight.algorithms.baselines import settle
from foresight.algorithms.grpo import GroupBaseline
from foresight.algorithms.sample import Sample


class ReciprocityTerm(ForesightTerm):
    """Needs only the rewards, so it costs no pass through the model. With more seats, `other` is their sum."""

    name = "reciprocity"

    def terms(self, dialogues: Sequence[Sequence[Sample]]) -> Mapping[Sample, float]:
        surplus, found = surpluses([turn for turns in dialogues for turn in turns]), {}
        for turns in dialogues:
            for turn in turns:
                past = sum(surplus[own] for own in turns if own.role == turn.role and own.round < turn.round)
                given = sum(surplus[other] for other in turns if other.role != turn.role and other.round == turn.round)
                found[turn] = past * given
        return found


class Reciprocity(Algorithm):
    """It has the group baseline and the reciprocity term."""

    baseline = GroupBaseline
    foresight = ReciprocityTerm
    defaults: ClassVar[Mapping[str, Any]] = {"foresight.eta": 6.0}


def surpluses(samples: Sequence[Sample]) -> dict[Sample, float]:
    """Returns d: each turn's own pay, less the mean for its role and round in its group."""
    peers: dict[Hashable, dict[Sample, float]] = defaultdict(dict)
    for sample in samples:
        peers[sample.game, sample.group, sample.role, sample.round][sample] = sample.step_reward
    means = {place: fmean(paid.values()) for place, paid in peers.items()}
    return {sample: settle(pay - means[place]) for place, paid in peers.items() for sample, pay in paid.items()}
