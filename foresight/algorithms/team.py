"""The `team` baseline: every seat learns from the sum of all seats' rewards.

It is the control for a foresight term in a game of mixed motives. It cooperates because it is paid to, and so has no
reason to resist a partner who does not.
"""

from collections.abc import Sequence

from foresight.algorithms.grpo import GroupBaseline
from foresight.algorithms.sample import Sample, by_seat_and_round, dialogues_of


class TeamBaseline(GroupBaseline):
    """A turn's advantage is its own in the group, plus those of the other seats in the same round."""

    name = "team"

    def advantages(self, samples: Sequence[Sample]) -> list[float]:
        own, found = dict(zip(samples, super().advantages(samples), strict=True)), {}
        for turns in dialogues_of(samples):
            table = by_seat_and_round(turns, [own[turn] for turn in turns])
            for turn in turns:
                others = (rounds.get(turn.round, 0.0) for role, rounds in table.items() if role != turn.role)
                found[turn] = own[turn] + sum(others)
        return [found[sample] for sample in samples]
