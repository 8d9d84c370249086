"""`Config`, which holds every setting of a run, and its flat `section.key` view, as people write it."""

import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import Field, ValidationError
from pydantic.fields import FieldInfo

from foresight.config import settings
from foresight.errors import UserError, describe, suggest
from foresight.io import Record, Section

OWN_SECTION = "algo"  # holds the settings that an algorithm declares for itself
EVALUATION_SECTIONS = ("eval", "bench", "harness", "lookahead")  # which no training reads
NUMERICS = ("runtime.precision", "runtime.cpu_bfloat16", "runtime.four_bit")  # those of `runtime` that change results
RL_SECTIONS = ("iterations", "play", "reward", "train", "foresight", "critic", OWN_SECTION, "online", "league")


class Config(Section):
    """Every setting of a run, by section, as in `config.train.beta`. Each game adds its own section."""

    seed: int = Field(default=0, ge=0, lt=2**32, description="Root of every other seed. Also `--seed`.")
    seats: list[str] = Field(default=[], description="`ROLE=PLAYER` gives a seat to another player. Also `--seat`.")
    iterations: int = Field(default=1, ge=1, description="Rounds of offline play and update. Also `--iterations`.")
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
    algo: Section = Section()
    online: settings.OnlineSettings = settings.OnlineSettings()
    league: settings.LeagueSettings = settings.LeagueSettings()
    arena: settings.ArenaSettings = settings.ArenaSettings()
    board: settings.BoardSettings = settings.BoardSettings()
    bench: settings.BenchSettings = settings.BenchSettings()
    harness: settings.HarnessSettings = settings.HarnessSettings()
    evolve: settings.EvolveSettings = settings.EvolveSettings()
    endpoint: settings.EndpointSettings = settings.EndpointSettings()
    lookahead: settings.LookaheadSettings = settings.LookaheadSettings()
    eval: settings.EvalSettings = settings.EvalSettings()

    def flat(self) -> Record:
        """Returns every setting as JSON, by its dotted key."""
        dumped = self.model_dump(mode="json")
        return {key: value_at(dumped, key) for key in fields_of(type(self))}

    def pick(self, *names: str) -> Record:
        """Returns the settings under these keys or sections. Files are left out: they count by their content."""
        fields = fields_of(type(self))
        named = ((key, value) for key, value in self.flat().items() if key in names or key.split(".")[0] in names)
        return {key: value for key, value in named if fields[key].annotation not in (Path | None, list[Path])}

    def changed(self, **sections: Record) -> "Config":
        """Returns a copy with other values, as in `config.changed(train={"beta": 0})`."""
        changes = {name: getattr(self, name).model_copy(update=values) for name, values in sections.items()}
        return self.model_copy(update=changes)


@functools.lru_cache(256)
def fields_of(section: type[Section], prefix: str = "") -> Mapping[str, FieldInfo]:
    """Returns each setting's declaration by its dotted key. A setting that holds a dict is one setting."""
    fields: dict[str, FieldInfo] = {}
    for name, field in section.model_fields.items():
        nested = field.annotation
        if isinstance(nested, type) and issubclass(nested, Section):
            fields |= fields_of(nested, f"{prefix}{name}.")
        else:
            fields[prefix + name] = field
    return fields


def is_by_game(field: FieldInfo) -> bool:
    """Tells whether a setting may have a value for each game of a mix."""
    return settings.BY_GAME in field.metadata


def holds_keys(field: FieldInfo) -> bool:
    """Tells whether a setting's value can have keys of its own, as a dict has."""
    kinds = [get_origin(kind) or kind for kind in (field.annotation, *get_args(field.annotation))]
    is_dict = kinds[0] is not list and any(isinstance(k, type) and issubclass(k, Mapping | Section) for k in kinds)
    return is_dict or is_by_game(field)


def value_at(nested: Record, key: str) -> Any:
    """Looks up a flat key such as `train.beta` in nested settings."""
    for name in key.split("."):
        nested = nested[name]
    return nested


def flatten(nested: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each value of nested dicts after its dotted key."""
    for key, value in nested.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def flat_settings(schema: type[Config], written: Mapping[str, Any], source: str) -> Record:
    """Returns the settings under their flat keys, and refuses any that the schema does not have."""
    flat = Record()
    for key, value in _entries(schema, written, source, ""):
        if key in flat:
            raise UserError(f"{source}: {key} is given twice.")
        flat[key] = value
    return flat


def _entries(schema: type[Config], nested: Mapping[str, Any], source: str, outer: str) -> Iterator[tuple[str, Any]]:
    fields = fields_of(schema)
    for name, value in nested.items():
        written = f"{outer}{name}"
        key = written if written in fields else re.sub(r"\s", "", written).casefold().replace("-", "_")
        if key in fields:
            yield key, value
        elif owner := _dict_of(schema, key):
            yield f"{owner}.{written.split('.', owner.count('.') + 1)[-1].strip()}", value  # its keys are as typed
        elif isinstance(value, Mapping):
            yield from _entries(schema, value, source, f"{written}.")
        elif key.split(".")[0] == OWN_SECTION and schema.model_fields[OWN_SECTION].exclude:
            continue  # no algorithm is being trained, so nothing reads it
        elif value not in (None, "") or not any(known.startswith(f"{key}.") for known in fields):  # an empty section
            same_name = [known for known in fields if known.split(".")[-1] == key.split(".")[-1]]
            hint = f"Did you mean {' or '.join(same_name)}?" if same_name else suggest(key, fields)
            if key.startswith(f"{OWN_SECTION}.") and not any(known.startswith(f"{OWN_SECTION}.") for known in fields):
                hint = "The algorithm that is being trained has no settings of its own."
            raise UserError(f"{source}: unknown setting {written!r}. {hint}")


def setting_of(schema: type[Config], key: str) -> str:
    """Returns the setting that a flat key sets, which for an entry of a dict is that dict."""
    return _dict_of(schema, key) or key


def _dict_of(schema: type[Config], key: str) -> str | None:
    """Finds the setting whose value is the dict that this key leads into."""
    owners = (known for known, field in fields_of(schema).items() if key.startswith(f"{known}.") and holds_keys(field))
    return next(owners, None)


def build_config(schema: type[Config], layers: list[Record], file: Path | None) -> Config:
    """Lays flat settings over each other. A whole dict replaces the one below, and a dotted key changes one entry."""
    flat = Record()
    for key, value in (entry for layer in layers for entry in layer.items()):
        if owner := _dict_of(schema, key):
            below = flat[owner] if owner in flat else schema().flat()[owner]
            key, value = owner, _with_entry(below, key.removeprefix(f"{owner}."), value)
        flat[key] = value
    nested = Record()
    for key, value in flat.items():
        nested = _with_entry(nested, key, value)
    try:
        return schema.model_validate(nested)
    except ValidationError as error:
        raise UserError(f"Bad setting{f' in {file} or a flag' if file else ''}: {describe(error)}.") from error


def _with_entry(nested: Record | None, key: str, value: Any) -> Record:
    name, _, rest = key.partition(".")
    nested = nested if isinstance(nested, dict) else {}
    return nested | {name: _with_entry(nested.get(name), rest, value) if rest else value}
