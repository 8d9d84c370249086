"""`lookahead`: the search of a look-ahead player as training, so that the gain stays without the search.

At each of the learner's turns, `play.siblings` more replies are drawn in the very same situation s, and played out. All
of them are trained on, each against its siblings:

    Q_k = r_k + gamma V(the seat's next situation)      V(s) = the mean Q of the replies that were drawn in s
    A_k = Q_k - the mean Q of the other replies that were drawn in its situation

A turn without siblings, such as a later one in a play-out, is compared with its group.
"""

import functools
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from statistics import fmean
from typing import Any, ClassVar

from foresight.algorithms.base import Algorithm
from foresight.algorithms.baselines import settle
from foresight.algorithms.grpo import GroupBaseline
from foresight.algorithms.sample import Sample, could_hear
from foresight.config.schema import Config
from foresight.games import Task


class SiblingBaseline(GroupBaseline):
    """A turn is compared with the other replies that were drawn after the same words."""

    name = "sibling"

    def advantages(self, samples: Sequence[Sample]) -> list[float]:
        found = dict(zip(samples, super().advantages(samples), strict=True))
        drawn: dict[Hashable, list[Sample]] = defaultdict(list)
        for sample in (sample for sample in samples if sample.trained):
            drawn[situation(sample)].append(sample)

        @functools.cache
        def worth(sample: Sample) -> float:
            if (later := sample.next_turn) is None:
                return sample.discounted_return
            return sample.step_reward + sample.discount * fmean(map(worth, drawn.get(situation(later), [later])))

        for siblings in (siblings for siblings in drawn.values() if len(siblings) > 1):
            mean, count = fmean(map(worth, siblings)), len(siblings)
            found |= {sample: settle((worth(sample) - mean) * count / (count - 1)) for sample in siblings}
        return list(found.values())

    @classmethod
    def check(cls, config: Config, task: Task) -> None:
        if not config.play.siblings:
            super().check(config, task)


class Lookahead(Algorithm):
    """It has the sibling baseline and no foresight term: the looking ahead is in the games that it plays."""

    baseline = SiblingBaseline
    defaults: ClassVar[Mapping[str, Any]] = {"play.siblings": 3, "play.plays": 1}


def situation(sample: Sample) -> Hashable:
    """Returns what identifies the state before a turn: the game as it was set up, and all that was said openly."""
    before = (turn for turn in sample.dialogue if turn.index < sample.index)
    said = tuple(turn.text for turn in before if turn.role == sample.role or could_hear(sample, turn))
    return sample.game, sample.group, sample.episode.seed if sample.episode else None, sample.role, said
