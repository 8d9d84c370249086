"""Extends `Config` with the settings that a task's games and an algorithm declare, and describes them all."""

import functools
import json
from collections.abc import Sequence
from typing import Any

from pydantic import Field, create_model

from foresight.algorithms.base import Algorithm
from foresight.config.schema import OWN_SECTION, Config, fields_of
from foresight.errors import UserError
from foresight.games import BUILT_IN, Game
from foresight.io import Record, Section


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


def describe_settings(config: Config) -> list[Record]:
    """Lists each setting's `key`, its `value` in this config, and its `description`."""
    fields = fields_of(type(config))
    return [{"key": k, "value": v, "description": fields[k].description or ""} for k, v in config.flat().items()]


def as_typed(value: object) -> str:
    """Writes a value as `--set` takes it."""
    return json.dumps(value).strip('"')
