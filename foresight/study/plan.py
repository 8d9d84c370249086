"""What a study file says."""

import itertools
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, model_validator

from foresight.algorithms.registry import ALGORITHMS, find_algorithm
from foresight.config.schema import RL_SECTIONS, flatten
from foresight.errors import UserError, suggest
from foresight.evaluation.harness import LM_EVAL
from foresight.evaluation.panel import SFT, UNTRAINED
from foresight.games.finder import find_games
from foresight.io import Record, Section, parse, read_yaml, shipped
from foresight.records.migrations import check_study

ACROSS_SEEDS = "across seeds"  # the matchup of an arm's checkpoint with that of the next seed


class Arm(Section):
    """What a study compares: an algorithm with settings of its own, `sft`, or the untrained `base`."""

    algo: str | None = None  # default: the arm's name
    league: bool = False
    offline: bool = False  # if so, it plays, labels and trains for `iterations` rounds
    lookahead: bool = False  # if so, it is evaluated with search
    settings: Record = Field(default_factory=dict)


class Metric(Section):
    """Picks one row of `eval --json`."""

    matchup: str = "self-play"
    metric: str = "reward"
    game: str | None = None
    reach: float | None = None  # if given, the figure is the games of training until validation's reward is this high
    training: bool = False  # if so, it is about the reward in training: its last value, or the games until `reach`

    @property
    def is_of_training(self) -> bool:
        """Whether it is read from the log of training, and not from an evaluation."""
        return self.training or self.reach is not None


class Study(Section):
    """Trains every arm on every model, task and seed, and compares them."""

    models: list[str] = Field(default=["tiny"], min_length=1)  # also written `model`
    tasks: list[str] = Field(min_length=1)  # also written `task`
    evaluations: list[str] = Field(default_factory=list)  # a task with a game that these lack is also judged on itself
    preset: str = "cpu"
    recipe: str = ""  # default: the preset's
    seeds: PositiveInt = 5
    share_sft: bool = False
    exploit: bool = False
    settings: Record = Field(default_factory=dict)
    arms: dict[str, Arm] = Field(min_length=1)
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)  # by flat key
    metrics: dict[str, Metric] = Field(default={"reward": Metric()}, min_length=1)
    compare_with: list[str] = Field(default_factory=list)

    def algorithm(self, arm: str) -> str:
        """Returns what an arm trains with, as `--algo` takes it, or `sft` or `base`."""
        return self.arms[arm].algo or arm

    def reinforces(self, arm: str) -> bool:
        """Tells whether an arm trains by RL."""
        return self.algorithm(arm) not in (SFT, UNTRAINED)

    def metrics_on(self, games: Collection[str]) -> dict[str, Metric]:
        """Returns the metrics that are read from an evaluation on these games."""
        return {name: m for name, m in self.metrics.items() if m.game in (None, *games) and not m.is_of_training}

    def with_parts(self, models: Sequence[str], tasks: Sequence[str], arms: Sequence[str]) -> "Study":
        """Returns the study with these models and tasks, if any are given, and with those arms that it lacks."""
        specs = (spec for spec in (*self.tasks, *tasks, *self.evaluations) if not spec.casefold().startswith(LM_EVAL))
        games = {game.name for spec in specs for game in find_games(spec)}
        for name, game in ((name, m.game) for name, m in self.metrics.items() if m.game not in (None, *games)):
            raise UserError(f"The study's metric {name} asks for the game {game!r}. {suggest(str(game), games)}")
        added = {name: Arm(algo=spec, offline=self.has_offline_arm) for name, spec in self._named(arms).items()}
        arms_now = self.arms | {name: arm for name, arm in added.items() if name not in self.arms}
        return self.model_copy(update={"models": models or self.models, "tasks": tasks or self.tasks, "arms": arms_now})

    def chosen_arms(self, arms: Sequence[str]) -> list[str]:
        """Lists the arms that `--arm` asks for, by default all, in the study's order."""
        return [arm for arm in self.arms if not arms or arm in self._named(arms)]

    def _named(self, arms: Sequence[str]) -> dict[str, str]:
        """`--arm` gives one of the study's arms, or else an algorithm, which then goes by its own name."""
        known = [*self.arms, SFT, UNTRAINED, *ALGORITHMS]
        for arm in (arm for arm in arms if arm not in known and ":" not in arm):
            raise UserError(f"The study has no arm {arm!r}, and that is no algorithm. {suggest(arm, known)}")
        return {arm if arm in known else find_algorithm(arm).name: arm for arm in arms}

    @property
    def recipes(self) -> list[str] | None:
        """The study's recipe, as `--recipe` would give it."""
        return [self.recipe] if self.recipe else None

    @property
    def counts_games(self) -> bool:
        """Tells whether the arms' common budget is a number of steps, and so of games, rather than of tokens."""
        return "online.steps" in dict(flatten(self.settings))

    @property
    def crosses_seeds(self) -> bool:
        """Tells whether a metric asks for games between different seeds' checkpoints."""
        return any(metric.matchup == ACROSS_SEEDS for metric in self.metrics.values())

    @property
    def has_offline_arm(self) -> bool:
        """Tells whether an arm trains offline, so that budgets and curves are in games."""
        return any(arm.offline for arm in self.arms.values())

    def _crossed(self, name: str) -> dict[str, Arm]:
        """Returns an arm once for each point of the grid, under a name such as `ppo+beta=0.1`."""
        arm, last_words = self.arms[name], [key.rpartition(".")[2] for key in self.grid]
        if not self.reinforces(name):
            return {name: arm}
        if both := self.grid.keys() & dict(flatten(arm.settings)):
            raise ValueError(f"the arm {name} sets {both.pop()}, which the grid sets too")
        labels, crossed = last_words if len(set(last_words)) == len(last_words) else list(self.grid), {}
        for point in itertools.product(*self.grid.values()):
            parts = [name, *(f"{label}={_as_name(value)}" for label, value in zip(labels, point, strict=True))]
            if "+".join(parts) in crossed:
                raise ValueError(f"the grid has the point {'+'.join(parts)} twice")
            settings = arm.settings | dict(zip(self.grid, point, strict=True))
            crossed["+".join(parts)] = arm.model_copy(update={"algo": self.algorithm(name), "settings": settings})
        return crossed

    @model_validator(mode="before")
    @classmethod
    def _in_one_form(cls, written: Any) -> Any:
        if not isinstance(written, dict):
            return written
        plural = {"model": "models", "task": "tasks"}
        renamed = {plural.get(str(key).strip().casefold(), key): value for key, value in written.items()}
        if len(renamed) < len(written):
            raise ValueError("give `model` or `models`, and `task` or `tasks`, but not both")
        return renamed | {"grid": dict(flatten(renamed["grid"]))} if isinstance(renamed.get("grid"), dict) else renamed

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.grid:
            crossed = {point: arm for name in self.arms for point, arm in self._crossed(name).items()}
            self.arms.clear()
            self.arms.update(crossed)
            self.grid.clear()
        if self.crosses_seeds and not self.share_sft:
            raise ValueError(f"the matchup `{ACROSS_SEEDS}` needs `share_sft: true`, for one base model")
        if self.evaluations and (self.exploit or self.crosses_seeds):
            raise ValueError(f"`exploit` and `{ACROSS_SEEDS}` are for a checkpoint's own task; leave out `evaluations`")
        shared = ["iterations", "online.tokens", "online.steps"]
        shared += ["play.games"] * self.has_offline_arm + ["online.games"] * self.counts_games
        for name, arm in self.arms.items():
            if arm.offline and arm.league:
                raise ValueError(f"the arm {name} is offline, and a league needs online training")
            if self.reinforces(name):
                try:
                    find_algorithm(self.algorithm(name))
                except UserError as error:
                    raise ValueError(f"the arm {name} has no usable `algo`. {error}".removesuffix(".")) from error
            for key, _ in flatten(arm.settings):
                if key.split(".")[0] not in RL_SECTIONS or key in shared:
                    raise ValueError(f"the arm {name} sets {key}, which all arms must share; move it to `settings`")
        for name in self.compare_with:
            if name not in self.arms:
                raise ValueError(f"compare_with names {name!r}, which is no arm. {suggest(name, self.arms)}")
        return self


def _as_name(value: object) -> str:
    return re.sub(r"[^\w.-]+", "-", str(value)).strip("-") if not isinstance(value, int | float) else f"{value:g}"


class Series(Section):
    """Several studies that answer one question, such as one for each game."""

    studies: list[str] = Field(min_length=1)  # shipped names, or files beside this one


def find_studies(name: str) -> dict[Path, Study]:
    """Reads a study, or those of a series, from a file or by a shipped name."""
    path = _locate(name, Path())
    paths, written = [path], read_yaml(path)
    if "studies" in written:
        paths = [_locate(part, path.parent) for part in parse(Series, written, str(path)).studies]
    if len({part.stem for part in paths}) < len(paths):
        raise UserError(f"{path}: the studies of a series need different names, since each gets a folder of its name.")
    for part in paths:
        check_study(read_yaml(part), str(part))
    return {part: parse(Study, read_yaml(part), str(part)) for part in paths}


def _locate(name: str, folder: Path) -> Path:
    known = {path.stem: path for path in sorted(shipped("configs/studies").glob("*.yaml"))}
    path = known.get(name.casefold(), folder / name)
    if not path.is_file():
        raise UserError(f"{name!r} is no study and no file. {suggest(name, known)}")
    return path
