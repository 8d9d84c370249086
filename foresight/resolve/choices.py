"""Resolves a command's settings from plain layers, of which the later wins:

    defaults < preset < recipe < algorithm < what the run stored < --config < --set

Once a run has begun, its stored copy of the first three stands in for today's.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from foresight.algorithms.base import Algorithm
from foresight.algorithms.registry import AlgorithmSpec, default_settings, find_algorithm, is_built_in
from foresight.config.schema import OWN_SECTION, Config, build_config, fields_of, flat_settings, is_by_game, setting_of
from foresight.config.settings import ArenaSettings
from foresight.errors import UserError
from foresight.games import Game, Task
from foresight.games.finder import TaskSpec, find_games
from foresight.io import Record, Section, parse_yaml, read_yaml
from foresight.records.manifest import StoredSettings
from foresight.resolve.presets import SWEEPS, Layer, machine_preset, preset_layers, read_sweeps, shipped_names, spelling
from foresight.resolve.schema import schema_for

LEAGUE = {"league.snapshot_share": 0.3, "league.exploiter_share": 0.15, "play.scripted_share": 0.2}
DEFAULT, STORED = "default", "stored"

Written = tuple[str, Mapping[str, Any]]
"""Settings as they were written, nested or flat, after the name of where they come from."""


@dataclass(frozen=True)
class Resolved:
    """A command's settings and games, with the layers that they came from, in order."""

    config: Config
    task: Task
    algorithm: type[Algorithm] | None
    preset: str | None  # None if the run did not record it
    recipes: Sequence[str] | None
    base: Sequence[Layer]  # the preset and the recipes, or the run's stored copy
    method: Sequence[Layer]  # the algorithm's defaults
    stored: Layer  # what earlier commands set
    typed: Sequence[Layer]  # what this command sets

    def keys(self, layers: Sequence[Layer]) -> dict[str, str]:
        """Returns the settings that these layers set, each with the last of them that does."""
        return {setting_of(type(self.config), key): source for source, layer in layers for key in layer}

    @property
    def sources(self) -> dict[str, str]:
        """Where each setting that a layer sets came from."""
        return self.keys([*self.base, *self.method, self.stored, *self.typed])


@dataclass(frozen=True)
class Choices:
    """What the user asked for, on the command line or in Python, and what the run has stored."""

    task: TaskSpec
    model: str = ""
    preset: str | None = None  # None takes the run's, or else this machine's
    file: Path | None = None
    assignments: Sequence[str] = ()  # as `--set` takes them
    defaults: Sequence[Written] = ()  # under the file and the assignments
    overrides: Sequence[Written] = ()  # over them
    recipes: Sequence[str] | None = None  # None takes the run's, or else the preset's
    this_call: Sequence[Written] = ()  # over all. Like `defaults`, the run does not store them for other experiments
    stored: StoredSettings = field(default_factory=StoredSettings)

    def with_defaults(self, settings: Mapping[str, Any], source: str) -> "Choices":
        """Adds settings that the user's file and flags can still change, such as a study's."""
        return replace(self, defaults=[*self.defaults, (source, settings)])

    def with_overrides(self, settings: Mapping[str, Any], source: str = "settings") -> "Choices":
        """Adds settings that win over the user's file and flags."""
        return replace(self, overrides=[*self.overrides, (source, settings)])

    def for_this_call(self, settings: Mapping[str, Any], source: str = "this call") -> "Choices":
        """Adds settings that win over all others, and that later commands do not inherit."""
        return replace(self, this_call=[*self.this_call, (source, settings)])

    def resolve(self, algorithm: AlgorithmSpec | None = None) -> tuple[Config, Task]:
        """Returns the settings and the games. Without an algorithm, they are for the stages that reinforce nothing."""
        resolved = self.layered(algorithm)
        return resolved.config, resolved.task

    def layered(self, algorithm: AlgorithmSpec | None = None) -> Resolved:
        """Returns the same with their layers."""
        games, method = find_games(self.task), find_algorithm(algorithm) if algorithm else None
        schema, stored = schema_for(games, method), self.stored
        file = [(str(self.file), read_yaml(self.file))] if self.file else []
        flags = [("command line", parse_assignment(assignment)) for assignment in self.assignments]
        written = (*self.defaults, *file, *flags, *self.overrides, *self.this_call)
        typed = [(source, flat_settings(schema, layer, source)) for source, layer in written]
        preset = None if self.preset is None else spelling(self.preset, "presets")
        if preset == SWEEPS:
            preset, typed = None, [read_sweeps(schema), *typed]
        preset, recipes, base = self._base(schema, games, preset, typed)

        own: list[Layer] = []
        if method:
            own = [(f"algorithm {method.name}", flat_settings(schema, default_settings(method), method.name))]
            same = is_built_in(method) and stored.algorithm == method.name
            own += [(f"algorithm {method.name}", stored.method)] * same
        given = STORED, _known(schema, stored.given)
        config = build_config(schema, [layer for _, layer in (*base, *own, given, *typed)], self.file)
        return Resolved(config, self._task(config, games), method, preset, recipes, base, own, given, typed)

    def _base(
        self, schema: type[Config], games: Sequence[type[Game[Any]]], preset: str | None, typed: Sequence[Layer]
    ) -> tuple[str | None, Sequence[str] | None, list[Layer]]:
        """Returns the preset's name, the recipes' names, and their layers: as stored, unless others are asked for."""
        stored, recipes = self.stored, [spelling(name, "recipes") for name in self.recipes or ()] or None
        same_preset = preset is None or stored.preset is None or preset == stored.preset in shipped_names("presets")
        same_recipes = not recipes or (recipes == stored.recipes and not any(Path(r).is_file() for r in recipes))
        held: dict[str, Record] = {}
        for key, value in _known(schema, stored.base).items() if same_preset and same_recipes else ():
            held.setdefault(stored.sources.get(key, DEFAULT if stored.preset else "earlier stages"), {})[key] = value
        if held and stored.preset is not None:
            return stored.preset, stored.recipes, list(held.items())
        devices = [str(layer["runtime.device"]).strip().casefold() for _, layer in typed if "runtime.device" in layer]
        preset, recipes = stored.preset if preset is None else preset, recipes or stored.recipes
        sized = preset if preset is not None else "cpu" if devices[-1:] == ["cpu"] else machine_preset()
        # A run that did not record its preset has only some of its settings, and today's preset supplies the rest.
        layers = [*preset_layers(schema, sized, self.model, games, recipes), *held.items()]
        return preset if held else sized, recipes, layers

    def _task(self, config: Config, games: Sequence[type[Game[Any]]]) -> Task:
        if config.arena != ArenaSettings():
            games = find_games(self.task, config.arena)
        sections = {game.name: getattr(config, game.section, Section()) for game in games}
        for key, value in config.flat().items():
            if isinstance(value, dict) and is_by_game(fields_of(type(config))[key]) and value.keys() != sections.keys():
                raise UserError(f"{key} needs one value, or a value for each of {', '.join(sections)}.")
        return Task(sections, rules={game.name: game for game in games}).with_seats(config.seats)


def parse_assignment(assignment: str) -> Record:
    """Reads the argument of `--set`."""
    key, equals, text = assignment.partition("=")
    if not equals or not text.strip():
        raise UserError(f"--set needs key=value, as in --set foresight.eta=0.5; got {assignment!r}.")
    return {key: parse_yaml(text, f"--set {key}")}


def _known(schema: type[Config], stored: Record) -> Record:
    """A user's game or algorithm may have lost a setting since it was stored. Any other unknown key is an error."""
    fields, ours = fields_of(schema), Config.model_fields.keys() - {OWN_SECTION}
    return {key: value for key, value in stored.items() if key in fields or key.partition(".")[0] in ours}
