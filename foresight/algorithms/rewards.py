"""Returns: what each turn went on to earn."""

from collections import Counter
from collections.abc import Hashable, Iterable

from foresight.config.settings import RewardSettings
from foresight.episode import Episode
from foresight.games import GAMES
from foresight.games.base import Game


def decay_for(episode: Episode, settings: RewardSettings) -> float:
    return settings.decay or GAMES.get(episode.instance.game, Game).decay


def turn_returns(episode: Episode, role: str, decay: float, scale: bool = False) -> list[float]:
    """For each of the role's turns, its rewards from that round on, discounted per round.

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
    """Given each turn's role, the weight by which every role present counts the same."""
    counts = Counter(roles)
    return {role: counts.total() / (len(counts) * count) for role, count in counts.items()}
