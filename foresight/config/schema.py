"""`Config`, which holds every setting of a run, and the flat `section.key` view of it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import Field
from pydantic.fields import FieldInfo

from foresight.config import settings
from foresight.io import Section
from foresight.io.files import Record

OWN_SECTION = "algo"  # holds the settings that an algorithm declares for itself


class Config(Section):
    """This holds every setting of a run, by section, as in `config.train.beta`. Each game adds its own section."""

    seed: int = Field(default=0, ge=0, lt=2**32, description="Every other seed derives from this. Also `--seed`.")
    seats: list[str] = Field(
        default_factory=list, description="Each `ROLE=PLAYER` gives a seat to another player than MODEL. Also `--seat`."
    )
    iterations: int = Field(
        default=1,
        ge=1,
        description="Offline RL plays, labels and trains this many times, unless `--iterations` is given.",
    )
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
    eval: settings.EvalSettings = settings.EvalSettings()

    def pick(self, *names: str) -> Record:
        """Returns the flat settings under these keys or sections. Files are left out: they count by their content."""
        dumped, picked = self.model_dump(mode="json"), Record()
        for key, field in fields_of(type(self)):
            if (key in names or key.split(".")[0] in names) and field.annotation not in (Path | None, list[Path]):
                picked[key] = value_at(dumped, key)
        return picked

    def changed(self, **sections: Record) -> "Config":
        """Returns a copy with other values, as in `config.changed(train={"beta": 0})`."""
        return self.model_copy(
            update={name: getattr(self, name).model_copy(update=values) for name, values in sections.items()}
        )

    def unusual(self, flat: Record) -> Record:
        """Returns those of these settings that are not at their defaults, so later releases' new ones never count."""
        defaults = dict(flatten(type(self)().model_dump(mode="json")))
        return {key: value for key, value in flatten(flat) if key not in defaults or value != defaults[key]}


def fields_of(section: type[Section], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Yields each setting's flat key with its declaration. A setting that holds a dict is one setting."""
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from fields_of(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field


def holds_keys(field: FieldInfo) -> bool:
    """Tells whether a setting's value can have keys of its own, as a dict has."""
    kinds = [get_origin(kind) or kind for kind in (field.annotation, *get_args(field.annotation))]
    return kinds[0] is not list and any(isinstance(k, type) and issubclass(k, Mapping | Section) for k in kinds)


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
