"""What a bargain between two seats did for both."""

from typing import Any

from foresight.episode import Episode
from foresight.games.base import Game

BARGAINING_GOALS = dict.fromkeys(["welfare", "fairness", "honest", "deal"], "higher")


def welfare_measures(game: type[Game[Any]], episode: Episode, role: str) -> dict[str, float]:
    """Returns the other seat's reward, the sum of both, and the smaller one as a share of an equal split.

    Where neither earned anything there was nothing to share, and so there is no `fairness`.
    """
    (other,) = (seat for seat in game.roles if seat != role)
    own, theirs = game.score(episode, role), game.score(episode, other)
    fairness = {"fairness": 2 * min(own, theirs) / (own + theirs)} if own + theirs else {}
    return {"other_reward": theirs, "welfare": own + theirs} | fairness
