"""From a game's payoffs to returns: what each turn went on to earn, after the user's shaping."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from numbers import Real

from foresight.config.settings import RewardSettings, for_game
from foresight.episode import UNSCORED, Episode, Payoff
from foresight.errors import UserError
from foresight.games import Task
from foresight.runtime import load_function, short_name


class Rewards:
    """Applies the `reward` settings to the episodes of a task."""

    def __init__(self, task: Task, settings: RewardSettings) -> None:
        self.task, self.settings = task, settings
        self.shaping = [load_function(f, "reward.shaping", "episode", "role", "reward") for f in settings.shaping]

    def decay(self, episode: Episode) -> float:
        """Returns the discount for each round of this episode's game."""
        return for_game(self.settings.decay, episode.instance.game) or self.task.game_of(episode).decay

    def are_known(self, episode: Episode) -> bool:
        """Tells whether every judge that the episode's rewards depend on has given its scores."""
        scores = [episode.judged.get(seat.role) for seat in episode.seats if self.settings.judge]
        return episode.outcome != UNSCORED and None not in scores

    def returns(self, episode: Episode) -> dict[str, list[float]]:
        """Returns, for each seat's role, the return of each of its turns."""
        shaped, decay = self._shaped(episode), self.decay(episode)
        return {s.role: turn_returns(shaped, s.role, decay, self.settings.scale_returns) for s in episode.seats}

    def _shaped(self, episode: Episode) -> Episode:
        """What shaping adds to a seat's total is paid in the last round, so it is discounted like a final reward."""
        if not self.shaping and not self.settings.judge:
            return episode
        last = max((turn.round for turn in episode.turns), default=1)
        roles = (seat.role for seat in episode.seats)
        extra = [Payoff(role=r, round=last, reward=self._total(episode, r) - episode.reward(r)) for r in roles]
        return episode.model_copy(update={"payoffs": [*episode.payoffs, *extra]})

    def _total(self, episode: Episode, role: str) -> float:
        total = episode.reward(role)
        for shape in self.shaping:
            total = shape(episode, role, total)
            if not isinstance(total, Real) or not math.isfinite(total):
                raise UserError(f"reward.shaping: {short_name(shape)} returned {total!r}, not a finite number.")
        return float(total) + (self.settings.judge_weight * (episode.judged[role] or 0.0) if self.settings.judge else 0)


def turn_returns(episode: Episode, role: str, decay: float, scale: bool = False) -> list[float]:
    """Returns, for each of the role's turns, its rewards from that round on, discounted per round.

    With `scale`, as in SPAG, the returns add up to the role's total reward.
    """
    payoffs = [payoff for payoff in episode.payoffs if payoff.role == role]
    returns = [
        float(sum(p.reward * decay ** (p.round - turn.round) for p in payoffs if p.round >= turn.round))
        for turn in episode.turns_of(role)
    ]
    total = sum(returns)
    return [value * episode.reward(role) / total for value in returns] if scale and total else returns


def balancing_weights(roles: Iterable[Hashable]) -> dict[Hashable, float]:
    """Returns the weight by which every role counts the same, given each turn's role."""
    counts = Counter(roles)
    return {role: counts.total() / (len(counts) * count) for role, count in counts.items()}
