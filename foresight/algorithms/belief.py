"""The belief term (after Sarkar et al., arXiv 2502.06060): a turn is credited with its effect on a hearer's belief.

Let b_m = log p(secret | the hearer's view at its turn m), asked as in listening.py. For a turn k of a seat that knows
the secret, with m the hearer's next turn and l its last one before k:

    gain_k = b_m - b_l                 (b_l = 0 before the hearer's first turn)
    F_k    = sign * (gain_k - the mean gain of k's peers)

The peers are the turns of the same role and round in the other plays of the instance, or else in the whole step. The
sign is + in a cooperative game, and - where the secret is to be kept.

A hearer that learns too can agree on a private code with the speaker, and this term then pays for the code. So use it
with a frozen partner, whose beliefs `sft.listening` has made true.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from statistics import fmean
from typing import Any, ClassVar

from foresight.algorithms.base import Algorithm, ForesightTerm
from foresight.algorithms.baselines import settle
from foresight.algorithms.grpo import GroupBaseline
from foresight.algorithms.listening import require_secret
from foresight.algorithms.sample import Sample, could_hear
from foresight.config.schema import Config
from foresight.games import Task


class BeliefTerm(ForesightTerm):
    """Costs one forward pass over the hearers' rows."""

    name = "belief"
    asks_frozen_partner = True

    def terms(self, dialogues: Sequence[Sequence[Sample]]) -> Mapping[Sample, float]:
        beliefs = self.policy.beliefs(dialogues)
        gains = {turn: gain for dialogue in dialogues for turn, gain in belief_gains(dialogue, beliefs).items()}
        rules = self.policy.task.rules
        return {turn: gain if rules[turn.game].cooperative else -gain for turn, gain in centred(gains).items()}

    @classmethod
    def check(cls, config: Config, task: Task) -> None:
        super().check(config, task)
        require_secret(task, "The belief term")


class Belief(Algorithm):
    """The group baseline with the belief term."""

    baseline = GroupBaseline
    foresight = BeliefTerm
    defaults: ClassVar[Mapping[str, Any]] = {"foresight.eta": 1.0}


def belief_gains(dialogue: Sequence[Sample], beliefs: Mapping[Sample, float]) -> dict[Sample, float]:
    """Returns how far each trained turn moved the hearers' beliefs, on average over those who then had a turn."""
    hearers: dict[str, list[Sample]] = defaultdict(list)
    for turn in (turn for turn in dialogue if turn in beliefs):
        hearers[turn.role].append(turn)
    gains = {}
    for turn in (turn for turn in dialogue if turn.trained and turn.role not in hearers):
        moved = []
        for own in hearers.values():
            after = [beliefs[later] for later in own if later.index > turn.index and could_hear(later, turn)]
            before = [0.0, *(beliefs[earlier] for earlier in own[: len(own) - len(after)])]
            moved += [after[0] - before[-1]] if after else []
        if moved:
            gains[turn] = fmean(moved)
    return gains


def centred(gains: Mapping[Sample, float]) -> dict[Sample, float]:
    """Takes from each gain the mean of its peers' gains, which does not depend on what the turn said."""
    peers: dict[Hashable, list[Sample]] = defaultdict(list)
    for turn in gains:
        peers[turn.game, turn.role, turn.round].append(turn)
    found = {}
    for members in peers.values():
        for turn in members:
            others = [other for other in members if other is not turn]
            others = [other for other in others if other.group == turn.group] or others
            found[turn] = settle(gains[turn] - fmean(gains[other] for other in others)) if others else 0.0
    return found
