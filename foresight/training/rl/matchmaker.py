"""Chooses the weights that play each online step: the frozen partner's, the league's and, with a lag, the learner's."""

from collections.abc import Callable
from random import Random

from foresight.config.schema import Config
from foresight.io import Record
from foresight.models.weights import Weights, snapshot
from foresight.rollout.lineup import level_at
from foresight.rollout.schedule import FROZEN, LEARNER
from foresight.seeds import derive_seed
from foresight.training.rl.league import League, Opponent
from foresight.training.rl.selfplay import SelfPlay
from foresight.training.rl.step_games import StepPlan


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
