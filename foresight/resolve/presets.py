"""Reads presets, which size a run for a machine, and recipes, which make one game learn. Both are flat files."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from foresight.config.schema import Config, build_config, fields_of, flat_settings, is_by_game
from foresight.errors import UserError, suggest
from foresight.games import BUILT_IN, Game
from foresight.hardware.driver import may_hide_a_gpu, nvidia_gpus
from foresight.io import Record, read_yaml, shipped

NO_PRESET, NO_RECIPE = "", "none"
SWEEPS = "sweeps"  # a preset that sizes nothing, and so goes on top of the machine's
_SETTINGS_OF_FACT = {
    "decay": ["reward.decay"],
    "scripts": ["data.teacher", "play.scripts", "play.scripted_share"],
    "roles": ["play.roles", "play.levels"],
}

Layer = tuple[str, Record]  # flat settings, after the name of where they come from


def shipped_names(kind: str) -> list[str]:
    """Lists the shipped `presets` or `recipes`."""
    return sorted(path.stem for path in shipped(f"configs/{kind}").glob("*.yaml"))


def spelling(name: str, kind: str) -> str:
    """Returns a shipped preset's or recipe's name in lower case, and a file's as it is."""
    known = [*shipped_names(kind), NO_PRESET if kind == "presets" else NO_RECIPE]
    if name.strip().casefold() not in known and not Path(name).is_file():
        raise UserError(f"There is no {kind[:-1]} {name!r}, and no such file. {suggest(name, filter(None, known))}")
    return name.strip().casefold() if name.strip().casefold() in known else name


def machine_preset() -> str:
    """Returns `gpu` or `cpu`. PyTorch is asked only if it is loaded already, or if only it can tell."""
    if "torch" not in sys.modules and not may_hide_a_gpu():
        return "gpu" if nvidia_gpus() else "cpu"
    from foresight.hardware.devices import has_gpu

    return "gpu" if has_gpu() else "cpu"


def preset_layers(
    schema: type[Config], preset: str, model: str, games: Sequence[type[Game[Any]]], recipes: Sequence[str] | None
) -> list[Layer]:
    """Returns the preset, its sizes for this model if it has any, and the recipes: by default those that it names."""
    files = {f"preset {preset}": _path(preset, "presets")} if preset else {}
    if preset and (sizes := _path(preset, "presets").with_suffix("") / f"{model}.yaml").is_file():
        files[f"preset {preset}/{model}"] = sizes
    layers, named = [], Record()
    for source, file in files.items():
        written = read_yaml(file)
        named |= written.pop("recipes", None) or {}
        layers.append((source, flat_settings(schema, written, source)))
    if recipes is not None and len(recipes) not in (1, len(games)):
        raise UserError(f"Give --recipe once, or once for each game: {', '.join(game.name for game in games)}.")
    chosen: dict[str, Layer] = {}
    for n, game in enumerate(games):
        usual = next((named[key] for key in _sections_of(game) if key in named), NO_RECIPE)
        name = recipes[n % len(recipes)] if recipes else usual
        recipe = {} if name == NO_RECIPE else flat_settings(schema, read_yaml(_path(name, "recipes")), f"recipe {name}")
        chosen[game.name] = f"recipe {name}", recipe if recipes else _inherited_recipe(recipe, game)
    layers += [*chosen.values(), _mixed(schema, layers, chosen)]
    return [(source, _inherited_sizes(layer, games) | layer) for source, layer in layers]


def read_sweeps(schema: type[Config]) -> Layer:
    """Returns GAMABench's parameter variations."""
    return f"preset {SWEEPS}", flat_settings(schema, read_yaml(_path(SWEEPS, "presets")), SWEEPS)


def _path(name: str, kind: str) -> Path:
    return shipped(f"configs/{kind}/{name}.yaml") if spelling(name, kind) in shipped_names(kind) else Path(name)


def _sections_of(game: type[Game[Any]]) -> list[str]:
    """A preset names a game's recipe by its section, so a subclass gets its parent's."""
    return [getattr(kind, "section", "") for kind in game.__mro__]


def _mixed(schema: type[Config], below: Sequence[Layer], recipes: dict[str, Layer]) -> Layer:
    """In a mix the later game's recipe wins, except that each game keeps its own teacher, partners and discount."""
    own, usual = Record(), build_config(schema, [layer for _, layer in below], None).flat()
    for key in (key for key, field in fields_of(schema).items() if is_by_game(field)):
        values = {game: recipe.get(key, usual[key]) for game, (_, recipe) in recipes.items()}
        first, *others = values.values()
        own |= {key: values} if any(other != first for other in others) else {}
    roles = [build_config(schema, [recipe], None).play.roles for _, recipe in recipes.values()]
    own |= {"play.roles": list(dict.fromkeys(role for some in roles for role in some))} if any(roles) else {}
    return " and ".join(dict.fromkeys(source for source, recipe in recipes.values() if recipe)), own


def _inherited_recipe(recipe: Record, game: type[Game[Any]]) -> Record:
    """A subclass keeps the discount, scripts or roles that it defines, so its parent's recipe says nothing of those."""
    parent = next((kind for kind in game.__mro__ if kind in BUILT_IN), game)
    redefined = (fact for fact in _SETTINGS_OF_FACT if getattr(game, fact, 0) != getattr(parent, fact, 0))
    own = [key for fact in redefined for key in _SETTINGS_OF_FACT[fact]]
    return {key: value for key, value in recipe.items() if key not in own}


def _inherited_sizes(layer: Record, games: Sequence[type[Game[Any]]]) -> Record:
    """A subclass with a section of its own is sized like its parent, except where it changes the default."""
    inherited = Record()
    for game in games:
        for parent in (one for one in BUILT_IN if issubclass(game, one) and one.section != game.section):
            theirs, own = parent.Settings.model_fields, game.Settings.model_fields
            for name in (name for name in theirs.keys() & own.keys() if theirs[name].default == own[name].default):
                if f"{parent.section}.{name}" in layer:
                    inherited[f"{game.section}.{name}"] = layer[f"{parent.section}.{name}"]
    return inherited
