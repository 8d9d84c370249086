"""Plays the games of each online step: on demand, or during the previous update with `online.lag`."""

import contextvars
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from multiprocessing.pool import ThreadPool
from typing import Any, Generic, TypeVar

from foresight.algorithms.branch import PlayoutReturns, playout_returns
from foresight.algorithms.rewards import Rewards
from foresight.config.schema import Config
from foresight.config.settings import RuntimeSettings
from foresight.episode import Episode, Instance
from foresight.games import Task
from foresight.hardware.machine import place_of
from foresight.models.chat import Chat
from foresight.models.roles import parted
from foresight.models.weights import Weights, current
from foresight.rollout.engines.base import Engine
from foresight.rollout.engines.choose import games_at_once
from foresight.rollout.judge import Judge
from foresight.rollout.lineup import LEARNER, Lineup, branch_matches, sibling_matches
from foresight.rollout.play import Match, play
from foresight.rollout.players.base import Players
from foresight.rollout.players.model import ModelPlayer, RolePlayers
from foresight.runtime import notice_once, ranks

T = TypeVar("T")


class Background(Generic[T]):
    """Begins the work at once."""

    def __init__(self, work: Callable[[], T]) -> None:
        with ranks.alone():
            context = contextvars.copy_context()
        self._pool = ThreadPool(1)  # whose thread, unlike ThreadPoolExecutor's, does not keep Python from exiting
        self._running = self._pool.apply_async(context.run, (work,)) if ranks.is_first() else None
        self._pool.close()

    def wait(self) -> None:
        """Returns once the work has ended, in whatever way."""
        self._pool.join()

    def result(self) -> T:
        """Returns the work's result in every process, or raises what it raised."""
        return ranks.from_first(lambda: self._running.get())  # type: ignore[union-attr]  # the first process has one


@dataclass(frozen=True)
class SelfPlay:
    """Plays matches with the model's current weights, shared out over the processes."""

    task: Task
    model: Any
    chat: Chat
    engine: Engine
    runtime: RuntimeSettings
    fixed_players: Players
    judge: Judge | None = None  # of the games that are trained on

    def play(
        self, matches: Sequence[Match], scripts: Players, others: Mapping[str, Weights], temperature: float
    ) -> tuple[list[Episode], int]:
        """Returns the episodes, and how many tokens the policy and its `others` generated.

        If one of those is named `LEARNER`, it plays in place of the current weights.
        """
        seated = {name for match in matches for name in match.players.values()}
        known = others if LEARNER in others else {**others, LEARNER: current(self.model)}
        versions = {name: weights for name, weights in known.items() if name in seated}
        if self.runtime.samples_elsewhere:  # or each process would send the same adapter there
            return ranks.from_first(lambda: self._play_here(matches, scripts, versions, temperature))
        parts = ranks.gather(self._play_here(ranks.share(matches), scripts, versions, temperature))
        return [episode for episodes, _ in parts for episode in episodes], sum(tokens for _, tokens in parts)

    def _play_here(
        self, matches: Sequence[Match], scripts: Players, versions: Mapping[str, Weights], temperature: float
    ) -> tuple[list[Episode], int]:
        def player(name: str, weights: Weights) -> ModelPlayer:
            return ModelPlayer(name, self.chat, self.engine.sampler(weights, self.chat.stop_ids, temperature), name)

        by_role = {name: {role: player(name, w) for role, w in parted(one).items()} for name, one in versions.items()}
        models = {name: own.get("") or RolePlayers(name, own) for name, own in by_role.items()}
        episodes = play(self.task, matches, {**self.fixed_players, **scripts, **models}, games_at_once(self.runtime))
        self.engine.rest()
        return episodes, sum(one.generated for own in by_role.values() for one in own.values())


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
        episodes, tokens = self._judged(matches, *table)
        if config.play.siblings:
            siblings, more = self._judged(sibling_matches(episodes, config.play.siblings), *table)
            episodes, tokens = episodes + siblings, tokens + more
        if not self.with_playouts:
            return PlayedStep(episodes, None, tokens)
        playouts, more = self._judged(branch_matches(episodes, config.train.branches), *table)
        returns = playout_returns(episodes, playouts, config.train.branches, Rewards(task, config.reward))
        return PlayedStep(episodes, returns, tokens + more)

    def _judged(
        self, matches: Sequence[Match], scripts: Players, others: Mapping[str, Weights], temperature: float
    ) -> tuple[list[Episode], int]:
        episodes, tokens = self.selfplay.play(matches, scripts, others, temperature)
        return self.selfplay.judge.score(episodes) if self.selfplay.judge else episodes, tokens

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
