"""GRPO (Shao et al.): a turn is compared with the same turn in the other plays of its instance.

    A_k = G_k - the mean of G over the group's other turns of the same role and round

Unlike the paper, the turn itself is left out of the mean, and dividing by the deviation is an option.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from statistics import fmean, pstdev
from typing import Any, ClassVar

from foresight.algorithms.base import Algorithm
from foresight.algorithms.baselines import RoleBaseline, settle
from foresight.algorithms.sample import Sample
from foresight.config.schema import Config
from foresight.errors import UserError
from foresight.games import Task


class GroupBaseline(RoleBaseline):
    """A turn is compared with its peers in the group, or with its role's mean where no other play got that far."""

    name = "group"

    def advantages(self, samples: Sequence[Sample]) -> list[float]:
        found = dict(zip(samples, super().advantages(samples), strict=True))
        peers: dict[Hashable, list[Sample]] = defaultdict(list)
        for sample in samples:
            peers[sample.group, sample.game, sample.role, sample.round].append(sample)
        for members in (members for members in peers.values() if len(members) > 1):
            returns, count = [sample.discounted_return for sample in members], len(members)
            mean, spread = fmean(returns), pstdev(returns) if self.config.train.group_deviation else 0.0
            for sample in members:
                found[sample] = settle((sample.discounted_return - mean) * count / (count - 1)) / (spread or 1.0)
        return list(found.values())

    @classmethod
    def check(cls, config: Config, task: Task) -> None:
        if config.play.plays < 2 and not config.reward.files:
            raise UserError("The group baseline compares plays of one instance. Set play.plays to 2 or more.")


class Grpo(Algorithm):
    """GRPO has the group baseline and no foresight."""

    baseline = GroupBaseline
    defaults: ClassVar[Mapping[str, Any]] = {"play.plays": 4}
