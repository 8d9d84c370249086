"""The `branch` baseline: what a turn's situation is worth, found by playing it out.

A_k = G_k - the mean return of `train.branches` play-outs from just before k, by the same players
"""

import itertools
from collections.abc import Iterable, Sequence
from statistics import fmean

from foresight.algorithms.base import Baseline
from foresight.algorithms.baselines import settle
from foresight.algorithms.rewards import Rewards
from foresight.algorithms.sample import Sample
from foresight.config.schema import Config
from foresight.episode import Episode
from foresight.errors import UserError
from foresight.games import Task
from foresight.rollout.lineup import forks

PlayoutReturns = dict[tuple[str, int], float]
"""The mean return of the play-outs from before each turn, by episode id and turn."""


class BranchBaseline(Baseline):
    """A turn is compared with play-outs of the very situation that it was made in."""

    name = "branch"
    needs_playouts = True

    def advantages(self, samples: Sequence[Sample]) -> list[float]:
        return [settle(sample.discounted_return - (sample.playout_return or 0.0)) for sample in samples]

    @classmethod
    def check(cls, config: Config, task: Task) -> None:
        if config.reward.files:
            raise UserError("The branch baseline replays games, and those of reward.files cannot be played again.")


def playout_returns(
    episodes: Iterable[Episode], playouts: Iterable[Episode], count: int, rewards: Rewards
) -> PlayoutReturns:
    """Averages `playouts`, which are the games of `branch_matches(episodes, count)` in order."""
    values, supply = {}, iter(playouts)
    for episode in episodes:
        for fork, indices in forks(episode).items():
            scored = [*filter(rewards.are_known, itertools.islice(supply, count))]
            if not rewards.are_known(episode):
                continue
            branches = [*map(rewards.returns, scored or [episode])]  # without a play-out, the advantage is 0
            for index in indices:
                role = episode.turns[index].role
                if role in branches[0]:  # a moderator has no seat
                    # A seat that has to try again speaks twice after one fork; both tries have the same prospects.
                    nth = sum(turn.role == role for turn in episode.turns[:fork])
                    values[episode.id, index] = fmean(returns[role][nth] for returns in branches)
    return values
