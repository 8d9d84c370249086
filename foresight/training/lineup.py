"""Who plays one online step's games, and the playing of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from foresight.algorithms.branch import PlayoutReturns, playout_returns
from foresight.algorithms.rewards import Rewards
from foresight.config.schema import Config
from foresight.episode import Episode, Instance
from foresight.models.weights import Weights
from foresight.rollout.branch import branch_matches
from foresight.rollout.players.scripted import scripted_players
from foresight.rollout.schedule import selfplay_matches
from foresight.training.selfplay import SelfPlay


@dataclass(frozen=True)
class Lineup:
    """A lineup decides a step's games, so a resumed run plays the same ones again."""

    step: int
    level: int
    weights: dict[str, Weights]  # by player. The learner is among them only if it plays with earlier weights
    shares: dict[str, float]  # of the games, for each of the league's opponents


@dataclass(frozen=True)
class PlayedStep:
    """These are a step's games, the returns of their play-outs if any were asked for, and the tokens that all took."""

    episodes: list[Episode]
    playouts: PlayoutReturns | None
    tokens: int


def play_step(
    lineup: Lineup, selfplay: SelfPlay, instances: Sequence[Instance], config: Config, with_playouts: bool
) -> PlayedStep:
    """Plays the lineup's games. It changes nothing of the run's, so it can go on beside an update."""
    task, settings = selfplay.task, config.play.model_copy(update={"games": config.online.games})
    table = scripted_players(task, settings.scripts), lineup.weights, settings.temperature
    matches = selfplay_matches(task, instances, settings, config.seed, lineup.step, lineup.shares, lineup.level)
    episodes, tokens = selfplay.play(matches, *table)
    if not with_playouts:
        return PlayedStep(episodes, None, tokens)
    playouts, more = selfplay.play(branch_matches(episodes, config.train.branches), *table)
    returns = playout_returns(episodes, playouts, config.train.branches, Rewards(task, config.reward))
    return PlayedStep(episodes, returns, tokens + more)
