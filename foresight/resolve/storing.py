"""Decides what a command stores of its settings, and which stored settings a later command starts from."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from foresight.algorithms.registry import AlgorithmSpec, is_built_in
from foresight.config.schema import EVALUATION_SECTIONS, OWN_SECTION, RL_SECTIONS, Config, build_config
from foresight.games import BUILT_IN
from foresight.io import Record, map_texts
from foresight.records.lineage import owner_of
from foresight.records.manifest import StoredSettings, read_settings
from foresight.resolve.choices import DEFAULT, Choices, Resolved
from foresight.rollout.players.endpoint import NO_ADDRESS

Keys = Callable[[str], bool]  # picks settings by their flat keys


def among(*names: str) -> Keys:
    """Picks the settings with these keys, or in these sections."""
    return lambda key: key in names or key.partition(".")[0] in names


def all_but(*names: str) -> Keys:
    """Picks the other settings."""
    return lambda key: not among(*names)(key)


def either(first: Keys, second: Keys) -> Keys:
    """Picks the settings that one of the two picks."""
    return lambda key: first(key) or second(key)


# These say where one command runs and reports, so the next may differ.
_OF_ONE_COMMAND = ("device", "engine", "processes", "deepspeed", "offload", "workers", "trackers", "tracker_run")
_STORED = all_but(*(f"runtime.{name}" for name in _OF_ONE_COMMAND), "bench.sweeps")
# These make an experiment the method that it is, so no other inherits them.
INHERITED = all_but(OWN_SECTION, "league", "train.baseline", "foresight.term", "train.callbacks")
OF_TRAINING = all_but(*EVALUATION_SECTIONS)
OF_RL = among(*RL_SECTIONS, "seats", "runtime", "chat.legal_only", "chat.reply_tokens")


def in_run(choices: Choices, run: Path) -> Choices:
    """Returns the choices on top of what this run has stored."""
    return replace(choices, stored=read_settings(run) or StoredSettings())


def in_experiment(choices: Choices, folder: Path, wanted: Keys = OF_TRAINING) -> Choices:
    """Returns a run's choices with the `wanted` settings of one of its experiments or checkpoints, if it has any."""
    own = read_settings(owner_of(folder))
    return replace(choices, stored=own.over(choices.stored, wanted)) if own else choices


def as_played(choices: Choices, checkpoint: Path, wanted: Keys) -> Choices:
    """Returns the choices with a few of the settings that a checkpoint of any run was trained with."""
    owner = owner_of(checkpoint)
    values: Record = {}
    for stored in filter(None, map(read_settings, (owner.parent, owner))):
        values |= _only(stored.base | stored.given, wanted)
    return replace(choices, stored=choices.stored.model_copy(update={"given": choices.stored.given | values}))


def without_seats(choices: Choices) -> Choices:
    """Leaves out the seats that were given away in training, since evaluation has its own panel."""
    given = {key: value for key, value in choices.stored.given.items() if key != "seats"}
    return replace(choices, stored=choices.stored.model_copy(update={"given": given}))


def of_experiment(choices: Choices, algorithm: AlgorithmSpec | None = None, online: bool = False) -> StoredSettings:
    """Returns all that a later command needs to resolve the same settings again."""
    resolved = choices.layered(algorithm)
    values, method = _values(resolved.config), resolved.algorithm
    ours = resolved.keys(resolved.method) if method and is_built_in(method) else {}
    given = resolved.keys([resolved.stored, *resolved.typed])
    name = method and (algorithm if isinstance(algorithm, str) and not is_built_in(method) else method.name)
    layers = {"method": {k: values[k] for k in ours if k not in given}, "given": _only(values, given.__contains__)}
    return with_base(resolved, choices.stored).model_copy(update=layers | {"algorithm": name, "online": online})


def of_run(resolved: Resolved, stored: StoredSettings, wanted: Keys) -> StoredSettings:
    """Returns the run's stored settings with the `wanted` ones of this command added."""
    keys = resolved.keys(resolved.typed)
    given = _only(_values(resolved.config), lambda key: key in keys and wanted(key) and INHERITED(key))
    return stored.model_copy(update={"given": stored.given | given})


def with_base(resolved: Resolved, stored: StoredSettings) -> StoredSettings:
    """Freezes the defaults, the preset and the recipes. Defaults in a user's own code stay in that code."""
    sources, games = resolved.keys(resolved.base), resolved.task.games
    ours = {game.section for game in games if any(game.Settings is one.Settings for one in BUILT_IN)}
    ours |= Config.model_fields.keys() - {OWN_SECTION}
    values = _values(build_config(type(resolved.config), [layer for _, layer in resolved.base], None))
    sections = ours | {game.section for game in games}
    base = _only(values, lambda key: among(*ours)(key) or (key in sources and among(*sections)(key)))
    if base["runtime.cpu_bfloat16"]:  # a run that begins in float32 stays so on another processor
        from foresight.hardware.devices import cpu_has_bfloat16

        base["runtime.cpu_bfloat16"] = cpu_has_bfloat16()
    frozen = {"preset": resolved.preset, "recipes": resolved.recipes, "base": base}
    named = {key: sources[key] for key in base if sources.get(key, DEFAULT) != DEFAULT}
    return stored.model_copy(update=frozen | {"sources": named})


def _only(values: Record, wanted: Keys) -> Record:
    return {key: value for key, value in values.items() if wanted(key) and _STORED(key)}


def _values(config: Config) -> Record:
    """Returns the settings as `--config` would take them back. A function that has no file cannot be stored."""
    functions = {"reward.shaping": config.reward.shaping, "train.callbacks": config.train.callbacks}
    named = {key: [one for one in given if isinstance(one, str)] for key, given in functions.items()}
    return map_texts(config.flat() | named, _without_address)


def _without_address(text: str) -> str:
    """A run may be passed on, and must not decide where its next user's key is sent."""
    return re.sub(r"(openai:.+?)@https?://.+", rf"\1@{NO_ADDRESS}", text)
