"""What a study file says."""

import itertools
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, model_validator

from foresight.algorithms.registry import find_algorithm
from foresight.config.schema import RL_SECTIONS, flatten
from foresight.errors import UserError, suggest
from foresight.io import Record, Section, parse, read_yaml, shipped
from foresight.records.migrations import check_study

SFT = "sft"
ACROSS_SEEDS = "across seeds"  # the matchup of an arm's checkpoint with that of the next seed


class Arm(Section):
    """One of the things that a study compares: an algorithm, or `sft`, with settings of its own."""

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


class Study(Section):
    """Trains every arm on every seed, and compares them."""

    model: str = "tiny"
    task: str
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
        """Returns what an arm trains with, as `--algo` takes it, or `sft`."""
        return self.arms[arm].algo or arm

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
        if self.algorithm(name) == SFT:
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
    def _flat_grid(cls, written: Any) -> Any:
        is_nested = isinstance(written, dict) and isinstance(written.get("grid"), dict)
        return written | {"grid": dict(flatten(written["grid"]))} if is_nested else written

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.grid:
            crossed = {point: arm for name in self.arms for point, arm in self._crossed(name).items()}
            self.arms.clear()
            self.arms.update(crossed)
            self.grid.clear()
        if self.crosses_seeds and not self.share_sft:
            raise ValueError(f"the matchup `{ACROSS_SEEDS}` needs `share_sft: true`, for one base model")
        shared = ["iterations", "online.tokens", "online.steps"]
        shared += ["play.games"] * self.has_offline_arm + ["online.games"] * self.counts_games
        for name, arm in self.arms.items():
            if arm.offline and arm.league:
                raise ValueError(f"the arm {name} is offline, and a league needs online training")
            if self.algorithm(name) != SFT:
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
