"""Resolve settings: defaults, then the algorithm's, the preset, the file and the flags."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError, create_model

from foresight.config import settings
from foresight.errors import UserError, describe, suggest
from foresight.games import GAMES, Task
from foresight.games.finder import find_games
from foresight.io import Section, parse_yaml, read_yaml
from foresight.io.files import Record, shipped

PRESETS = ("smoke", "cpu", "gpu", "paper", "sweeps")
NO_PRESET = ""
ALGORITHMS: dict[str, Record] = {
    "ppo": {"train.baseline": "role", "foresight.term": "none"},
    "fopo": {"train.baseline": "role", "foresight.term": "reply"},
    "grpo": {"train.baseline": "group", "foresight.term": "none"},
    "gr-fopo": {"train.baseline": "group", "foresight.term": "reply"},
    "align": {"train.baseline": "group", "foresight.term": "align", "foresight.eta": 1.0},
    "lola": {"train.baseline": "group", "foresight.term": "lola", "foresight.eta": 1.0},
    "archer": {"train.baseline": "critic", "foresight.term": "none"},
}
LEAGUE = {"league.snapshot_share": 0.3, "league.exploiter_share": 0.15, "play.scripted_share": 0.2}


class Config(Section):
    seed: int = Field(default=0, ge=0, lt=2**32)
    seats: list[str] = Field(default_factory=list)
    runtime: settings.RuntimeSettings = settings.RuntimeSettings()
    chat: settings.ChatSettings = settings.ChatSettings()
    tiny: settings.TinySettings = settings.TinySettings()
    data: settings.DataSettings = settings.DataSettings()
    sft: settings.SftSettings = settings.SftSettings()
    play: settings.PlaySettings = settings.PlaySettings()
    reward: settings.RewardSettings = settings.RewardSettings()
    train: settings.TrainSettings = settings.TrainSettings()
    foresight: settings.ForesightSettings = settings.ForesightSettings()
    critic: settings.CriticSettings = settings.CriticSettings()
    online: settings.OnlineSettings = settings.OnlineSettings()
    league: settings.LeagueSettings = settings.LeagueSettings()
    arena: settings.ArenaSettings = settings.ArenaSettings()
    board: settings.BoardSettings = settings.BoardSettings()
    bench: settings.BenchSettings = settings.BenchSettings()
    endpoint: settings.EndpointSettings = settings.EndpointSettings()
    eval: settings.EvalSettings = settings.EvalSettings()

    def pick(self, *names: str) -> Record:
        """The flat settings under these keys or sections. Files are left out: they count by their content."""
        return {
            key: value
            for key, value in flatten(self.model_dump(mode="json"))
            if (key in names or key.split(".")[0] in names) and key not in _file_keys(type(self))
        }


def unusual(settings: Record) -> Record:
    """Those that are not at their defaults. A name made from them outlasts the settings that later releases add."""
    defaults = dict(flatten(_config_type()().model_dump(mode="json")))
    return {key: value for key, value in settings.items() if key not in defaults or value != defaults[key]}


def _config_type() -> type[Config]:
    """With a section for each game that is known by now, users' own too."""
    return _with_sections(tuple({game.section: game.Settings for game in GAMES.values()}.items()))


@functools.cache
def _with_sections(sections: tuple[tuple[str, type[Section]], ...]) -> type[Config]:
    ours = {name: info.annotation for name, info in Config.model_fields.items()}
    fields: Record = {name: (section, section()) for name, section in sections if name and ours.get(name) != section}
    if taken := fields.keys() & ours.keys():
        raise UserError(f"A game calls its settings `{taken.pop()}`, which is one of Foresight's own sections.")
    return create_model("Config", __base__=Config, **fields)


def flatten(nested: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in nested.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


@functools.cache
def _defaults(config: type[Config]) -> Record:
    return dict(flatten(config().model_dump()))


@functools.cache
def _file_keys(config: type[Config]) -> set[str]:
    return {
        f"{section}.{name}"
        for section, values in config()
        if isinstance(values, Section)
        for name, info in type(values).model_fields.items()
        if info.annotation in (Path | None, list[Path])
    }


DEFAULTS = _defaults(_config_type())


@dataclass(frozen=True)
class Choices:
    """What the user asked for on the command line."""

    task: str
    model: str = ""
    preset: str | None = None
    file: Path | None = None
    assignments: Sequence[str] = ()
    defaults: Record = field(default_factory=dict)  # flat; over the preset and under the file and flags

    def with_defaults(self, nested: Record, source: str) -> "Choices":
        find_games(self.task)  # which may bring settings of its own
        return replace(self, defaults=self.defaults | _known(nested, source))

    def resolve(self, algorithm: str = "ppo", online: bool = False) -> tuple[Config, Task]:
        games = find_games(self.task)
        flat: Record = dict(ALGORITHMS[algorithm])
        from_user = _known(read_yaml(self.file), str(self.file)) if self.file else {}
        for assignment in self.assignments:
            from_user |= _known(_parse_assignment(assignment), "--set")
        tasks = [name for game in games for name in (game.name, game.section)]
        facts = {"task": tasks, "model": [self.model], "algo": [algorithm], "online": [online]}
        if self.preset in (None, "sweeps"):  # which says nothing about sizes
            flat |= _read_preset(_preset_for_hardware(from_user), facts)
        if self.preset:
            flat |= _read_preset(self.preset, facts)
        config = _validate(flat | self.defaults | from_user, self.file)
        if config.arena != settings.ArenaSettings():
            games = find_games(self.task, config.arena)
        sections = {game.name: getattr(config, game.section, Section()) for game in games}
        return config, Task(sections).with_seats(config.seats)


def _preset_for_hardware(from_user: Record) -> str:
    if from_user.get("runtime.device") == "cpu":
        return "cpu"
    import torch

    return "gpu" if torch.cuda.is_available() else "cpu"


def _read_preset(name: str, facts: Record) -> Record:
    """A preset's settings, then those of each of its `cases` whose `when` holds."""
    preset = read_yaml(shipped(f"configs/presets/{name}.yaml"))
    cases = preset.pop("cases", [])
    flat = _known(preset, f"preset {name}")
    for case in cases:
        if all(set(facts[fact]) & set(values) for fact, values in case.pop("when").items()):
            flat |= _known(case, f"preset {name}")
    return flat


def _parse_assignment(assignment: str) -> Record:
    key, equals, text = assignment.partition("=")
    if not equals or not text.strip():
        raise UserError(f"--set needs key=value, as in --set foresight.eta=0.5; got {assignment!r}.")
    return {key: parse_yaml(text, f"--set {key}")}


def _known(nested: Record, source: str) -> Record:
    keys, flat = _defaults(_config_type()), Record()
    for written, value in flatten(nested):
        key = written if written in keys else re.sub(r"\s", "", written).casefold().replace("-", "_")
        if value in (None, "") and any(known.startswith(f"{key}.") for known in keys):  # a section with nothing in it
            continue
        if key not in keys:
            same_name = [known for known in keys if known.split(".")[-1] == key.split(".")[-1]]
            hint = f"Did you mean {' or '.join(same_name)}?" if same_name else suggest(key, keys)
            raise UserError(f"{source}: unknown setting {written!r}. {hint}")
        if key in flat:
            raise UserError(f"{source}: {key} is given twice.")
        flat[key] = value
    return flat


def _validate(flat: Record, file: Path | None) -> Config:
    nested: Record = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        functools.reduce(lambda outer, inner: outer.setdefault(inner, {}), sections, nested)[name] = value
    try:
        return _config_type().model_validate(nested)
    except ValidationError as error:
        raise UserError(f"Bad setting{f' in {file} or a flag' if file else ''}: {describe(error)}.") from error
