"""The `branch` baseline: what a turn's situation is worth, by playing it out."""

import itertools
from collections.abc import Iterable
from statistics import fmean

from foresight.algorithms.rewards import decay_for, turn_returns
from foresight.config.settings import RewardSettings
from foresight.episode import Episode
from foresight.rollout.branch import forks

BranchValues = dict[tuple[str, int], float]
"""By episode id and turn."""


def branch_values(
    episodes: Iterable[Episode], playouts: Iterable[Episode], count: int, settings: RewardSettings
) -> BranchValues:
    """`playouts` are the games of `branch_matches(episodes, count)`, in order."""
    values, supply = {}, iter(playouts)
    for episode in episodes:
        decay = decay_for(episode, settings)
        for fork, indices in forks(episode).items():
            branches = list(itertools.islice(supply, count))
            for index in indices:
                role = episode.turns[index].role
                # A seat that has to try again speaks twice after one fork; both tries have the same prospects.
                nth = sum(turn.role == role for turn in episode.turns[:fork])
                returns = (turn_returns(branch, role, decay, settings.scale_returns)[nth] for branch in branches)
                values[episode.id, index] = fmean(returns)
    return values
