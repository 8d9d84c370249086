"""Chooses the weights that play each online step: the frozen partner's, past snapshots and exploiters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from foresight.config.schema import Config
from foresight.config.settings import LeagueSettings
from foresight.episode import Episode
from foresight.games import Task
from foresight.io import Record
from foresight.models.weights import Weights, snapshot
from foresight.rollout.lineup import EXPLOITER, FROZEN, LEARNER, level_at
from foresight.seeds import derive_seed
from foresight.training.rl.selfplay import SelfPlay, StepPlan

_MEMORY = 0.5  # how much of a snapshot's record is kept when it plays again, since the learner moves on


@dataclass(frozen=True)
class Opponent:
    """Another version of the policy's weights, which gets a share of a step's games."""

    weights: Weights
    share: float


@dataclass(eq=False)
class Snapshot:
    """Past weights, with their recent record against the learner."""

    name: str
    weights: Weights
    wins: float = 0.0
    games: float = 0.0

    @property
    def priority(self) -> float:
        """Returns its chance of beating the learner, squared. A newcomer's chance is a half."""
        return ((self.wins + 1) / (self.games + 2)) ** 2


def beats_learner(task: Task, episode: Episode) -> float:
    """Scores a game for the opponent, with a half for a draw. A cooperative partner scores if the two fail."""
    ours, theirs = (max(episode.reward(s.role) for s in episode.seats if s.learner is side) for side in (True, False))
    if task.game_of(episode).cooperative:
        return float(ours <= 0)
    return 0.5 if ours == theirs else float(theirs > ours)


class League:
    """The league keeps the snapshots and the exploiter, and draws each step's opponents from them."""

    def __init__(self, settings: LeagueSettings, task: Task) -> None:
        self.settings, self.task = settings, task
        self.snapshots: list[Snapshot] = []
        self.exploiter: Weights = {}

    def recruit(self, model: Any, done: int, train_exploiter: Callable[[int], Weights]) -> None:
        """Adds the members that are due after `done` steps."""
        settings = self.settings
        if settings.snapshot_share and done % settings.snapshot_every == 0:
            if len(self.snapshots) == settings.snapshots:
                self.snapshots.remove(min(self.snapshots, key=lambda old: old.priority))
            self.snapshots.append(Snapshot(f"snapshot-{done}", snapshot(model)))
        if settings.exploiter_share and done and done % settings.exploiter_every == 0:
            self.exploiter = train_exploiter(done)

    def opponents(self, rng: Random) -> dict[str, Opponent]:
        """Draws one snapshot for a whole step, so that its games are sampled in one batch."""
        opponents = {EXPLOITER: Opponent(self.exploiter, self.settings.exploiter_share)} if self.exploiter else {}
        if self.snapshots:
            (drawn,) = rng.choices(self.snapshots, [old.priority for old in self.snapshots])
            opponents[drawn.name] = Opponent(drawn.weights, self.settings.snapshot_share)
        return opponents

    def note(self, episodes: Sequence[Episode]) -> None:
        """Adds these games to the snapshots' records."""
        for old in self.snapshots:
            results = [beats_learner(self.task, e) for e in episodes if old.name in (seat.player for seat in e.seats)]
            if results:
                old.wins, old.games = _MEMORY * old.wins + sum(results), _MEMORY * old.games + len(results)

    def state_dict(self) -> Record:
        """Returns the members' weights and records."""
        return {"snapshots": [vars(old) for old in self.snapshots], "exploiter": self.exploiter}

    def load_state_dict(self, state: Record) -> None:
        """Takes back what `state_dict` returned."""
        self.snapshots = [Snapshot(**old) for old in state["snapshots"]]
        self.exploiter = state["exploiter"]


class Matchmaker:
    """Keeps the level, the frozen partner and the league from step to step."""

    def __init__(self, selfplay: SelfPlay, config: Config, train_exploiter: Callable[[int], Weights]) -> None:
        self.model, self.config, self.train_exploiter = selfplay.model, config, train_exploiter
        self.start = snapshot(self.model)
        self.level, self.frozen = 0, self.start
        self.league = League(config.league, selfplay.task)
        self.fixed: dict[str, Opponent] = {}  # opponents of every step, such as the target of a best response

    def plan(self, step: int, spent: int, budget: int) -> StepPlan:
        """Plans a step from the model's current weights. At a new level they become the frozen partner."""
        level = level_at(self.config.play, spent, budget)
        frozen = snapshot(self.model) if level > self.level else self.frozen
        self.league.recruit(self.model, step - 1, self.train_exploiter)
        opponents = self.fixed | self.league.opponents(Random(derive_seed(self.config.seed, "league", step)))
        weights = {name: opponent.weights for name, opponent in opponents.items()} | {FROZEN: frozen}
        weights |= {LEARNER: snapshot(self.model)} if self.config.online.lag else {}
        return StepPlan(step, level, weights, {name: opponent.share for name, opponent in opponents.items()})

    def state_dict(self) -> Record:
        """Returns the league, and past the first level the frozen partner."""
        return {"league": self.league.state_dict(), "level": self.level, "frozen": self.frozen if self.level else {}}

    def load_state_dict(self, state: Record) -> None:
        """Restores the state from `state_dict`."""
        self.level, self.frozen = state["level"], state["frozen"] or self.start
        self.league.load_state_dict(state["league"])
