"""Plays the games of each online step: on demand, or during the previous update with `online.lag`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from foresight.algorithms.branch import PlayoutReturns, playout_returns
from foresight.algorithms.rewards import Rewards
from foresight.config.schema import Config
from foresight.episode import Episode, Instance
from foresight.hardware.places import place_of
from foresight.models.weights import Weights
from foresight.rollout.branch import branch_matches
from foresight.rollout.lineup import Lineup
from foresight.runtime import notice_once, ranks
from foresight.runtime.background import Background
from foresight.training.rl.selfplay import SelfPlay


@dataclass(frozen=True)
class StepPlan:
    """Everything that determines a step's games, so that a resumed run plays the same ones."""

    step: int
    level: int
    weights: dict[str, Weights]  # by player. The learner is among them only if it plays with earlier weights
    shares: dict[str, float]  # of the games, for each of the league's opponents


@dataclass(frozen=True)
class PlayedStep:
    """A step's episodes, the returns of their play-outs if the baseline needs any, and the tokens generated."""

    episodes: list[Episode]
    playouts: PlayoutReturns | None
    tokens: int


class StepGames:
    """Plays step plans, in a background thread where the sampler has devices of its own."""

    def __init__(self, selfplay: SelfPlay, instances: Sequence[Instance], config: Config, playouts: bool) -> None:
        self.selfplay, self.instances, self.config, self.with_playouts = selfplay, instances, config, playouts
        self._ahead: Background[PlayedStep] | None = None

    def begin(self, plan: StepPlan) -> None:
        """Starts on the next step's games, if they can overlap the update. The result is the same either way."""
        self._ahead = Background(partial(self.play, plan)) if self.overlaps else None

    def collect(self, plan: StepPlan) -> PlayedStep:
        """Returns the games that `begin` started, or else plays them now."""
        played = self._ahead.result() if self._ahead else self.play(plan)
        self._ahead = None
        return played

    def wait(self) -> None:
        """Returns once the sampler is idle."""
        if self._ahead:
            self._ahead.wait()

    def play(self, plan: StepPlan) -> PlayedStep:
        """Plays a plan. It changes no training state, so it can run beside an update."""
        config, task = self.config, self.selfplay.task
        lineup = Lineup(task, config.play, plan.level, plan.shares)
        table = lineup.scripts(), plan.weights, config.play.temperature
        matches = lineup.matches(self.instances, config.online.games, config.seed, plan.step)
        episodes, tokens = self.selfplay.play(matches, *table)
        if not self.with_playouts:
            return PlayedStep(episodes, None, tokens)
        playouts, more = self.selfplay.play(branch_matches(episodes, config.train.branches), *table)
        returns = playout_returns(episodes, playouts, config.train.branches, Rewards(task, config.reward))
        return PlayedStep(episodes, returns, tokens + more)

    @cached_property
    def overlaps(self) -> bool:
        """Whether play and update can run at once without slowing each other down."""
        trainers = ranks.gather(place_of(self.selfplay.model.device))
        apart = ranks.from_first(lambda: self.selfplay.engine.is_apart_from(trainers))
        if not apart:
            notice_once(
                "online.lag=1 saves no time here: the sampler has no GPU or cores apart from the trainer's, so they "
                "take turns. docs/online.md says how to give it some."
            )
        return apart
