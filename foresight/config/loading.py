"""Resolve settings: the defaults, then the algorithm's, the preset, the file and the flags."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import Field, create_model

from foresight.algorithms.base import Algorithm
from foresight.algorithms.registry import AlgorithmSpec, built_in_name, default_settings, find_algorithm
from foresight.config.keys import build_config, flat_settings, parse_assignment
from foresight.config.schema import OWN_SECTION, Config
from foresight.config.settings import ArenaSettings
from foresight.errors import UserError
from foresight.games import BUILT_IN, Task
from foresight.games.base import Game
from foresight.games.finder import TaskSpec, find_games
from foresight.io import Section, read_yaml
from foresight.io.files import Record, shipped
from foresight.runtime.driver import expects_gpu

PRESETS = ("smoke", "cpu", "gpu", "paper", "sweeps")
NO_PRESET = ""
LEAGUE = {"league.snapshot_share": 0.3, "league.exploiter_share": 0.15, "play.scripted_share": 0.2}

Layer = tuple[str, Mapping[str, Any]]
"""Settings, nested or flat, after the name of where they come from."""


def schema_for(games: Sequence[type[Game[Any]]], algorithm: type[Algorithm] | None = None) -> type[Config]:
    """Returns `Config` with a section for each built-in game, for these games, and for the algorithm."""
    sections = {game.section: game.Settings for game in (*BUILT_IN, *games)}
    for game in games:
        if game.section and not issubclass(sections[game.section], game.Settings):
            raise UserError(f"Two of the task's games call different settings `{game.section}`. Rename one.")
    return _with_sections(tuple(sections.items()), algorithm.Settings if algorithm else None)


@functools.lru_cache(64)
def _with_sections(sections: tuple[tuple[str, type[Section]], ...], own: type[Section] | None) -> type[Config]:
    ours = {name: info.annotation for name, info in Config.model_fields.items()}
    fields: Record = {name: (section, section()) for name, section in sections if name and ours.get(name) != section}
    if taken := fields.keys() & ours.keys():
        raise UserError(f"A game calls its settings `{taken.pop()}`, which is one of Foresight's own sections.")
    fields[OWN_SECTION] = (own, own()) if own else (Section, Field(default=Section(), exclude=True))
    return create_model("Config", __base__=Config, **fields)


@dataclass(frozen=True)
class Choices:
    """What the user asked for, on the command line or in Python. Of the settings, later fields win."""

    task: TaskSpec
    model: str = ""
    preset: str | None = None
    file: Path | None = None
    assignments: Sequence[str] = ()  # as `--set` takes them
    defaults: Sequence[Layer] = ()  # over the preset, and under the file and the assignments
    overrides: Sequence[Layer] = ()
    release: str = ""  # such as `0.1`, to use that release's presets where they have changed since

    def with_defaults(self, settings: Mapping[str, Any], source: str) -> "Choices":
        """Adds settings that the user's file and flags can still change, such as a study's."""
        return replace(self, defaults=[*self.defaults, (source, settings)])

    def with_overrides(self, settings: Mapping[str, Any], source: str = "settings") -> "Choices":
        """Adds settings that win over all others."""
        return replace(self, overrides=[*self.overrides, (source, settings)])

    def resolve(self, algorithm: AlgorithmSpec | None = None, online: bool = False) -> tuple[Config, Task]:
        """Returns the settings and the games. Without an algorithm, they are for the stages that reinforce nothing."""
        games, method = find_games(self.task), find_algorithm(algorithm) if algorithm else None
        schema = schema_for(games, method)
        file = [(str(self.file), read_yaml(self.file))] if self.file else []
        flags = [("--set", parse_assignment(assignment)) for assignment in self.assignments]
        given = [
            flat_settings(schema, layer, source) for source, layer in (*self.defaults, *file, *flags, *self.overrides)
        ]
        facts = {
            "task": [name for game in games for name in _kinds_of(game)],
            "only": [games[0].name] if len(games) == 1 and games[0] in BUILT_IN else [],  # whose scripts are known
            "model": [self.model],
            "algo": [built_in_name(method)] if method else [],
            "online": [online],
        }
        below: list[Layer] = [(method.name, default_settings(method))] if method else []
        chosen = {part for layer in given for key in layer for part in (key, key.partition(".")[0])}
        below += [layer for name in self._presets(given) for layer in _read_preset(name, self.release, facts, chosen)]
        config = build_config(
            schema, [flat_settings(schema, layer, source) for source, layer in below] + given, self.file
        )
        if config.arena != ArenaSettings():
            games = find_games(self.task, config.arena)
        sections = {game.name: getattr(config, game.section, Section()) for game in games}
        return config, Task(sections, rules={game.name: game for game in games}).with_seats(config.seats)

    def _presets(self, given: Sequence[Record]) -> list[str]:
        chosen = [self.preset] if self.preset else []
        if self.preset not in (None, "sweeps"):  # which says nothing about sizes
            return chosen
        devices = [layer["runtime.device"] for layer in given if "runtime.device" in layer]
        if devices and str(devices[-1]).strip().casefold() == "cpu":
            return ["cpu", *chosen]
        return ["gpu" if expects_gpu() else "cpu", *chosen]


def _kinds_of(game: type[Game[Any]]) -> list[str]:
    """Lists the names by which a preset can mean this game. A subclass of a built-in game is sized like it."""
    return [game.name, game.section, *(parent.name for parent in BUILT_IN if issubclass(game, parent))]


def _read_preset(name: str, release: str, facts: Record, chosen: set[str]) -> list[Layer]:
    """Returns a preset's settings, then those of each of its `cases` whose `when` holds.

    A case gives way as a whole if the user has `chosen` a setting or a section that it lists under `unless`.
    """
    of_release = shipped(f"configs/presets/{release}/{name}.yaml")
    preset = read_yaml(of_release if of_release.is_file() else shipped(f"configs/presets/{name}.yaml"))
    cases = [case for case in preset.pop("cases", []) if not chosen.intersection(case.pop("unless", ()))]
    holding = [c for c in cases if all(set(facts[fact]) & set(values) for fact, values in c.pop("when").items())]
    return [(f"preset {name}", layer) for layer in (preset, *holding)]
