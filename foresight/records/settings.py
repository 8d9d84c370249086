"""The `settings.json` of a run and of each experiment in it, from which later commands start."""

from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from foresight.io import FORMAT, Record, parse, read_json, write_json
from foresight.records import migrations
from foresight.records.manifest import SETTINGS


class StoredSettings(BaseModel):
    """Flat settings in three layers, kept apart so that another algorithm can go between `base` and `given`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: int = FORMAT
    preset: str | None = None  # None if unknown
    recipes: list[str] | None = None  # None for the preset's own
    base: Record = {}  # what the defaults, the preset and the recipes came to when the run began
    sources: dict[str, str] = {}  # the preset or recipe behind each of those that is no default
    algorithm: str | None = None  # as `--algo` takes it
    online: bool = False
    method: Record = {}  # that algorithm's defaults
    given: Record = {}  # what the user set

    def over(self, run: "StoredSettings", wanted: Callable[[str], bool]) -> "StoredSettings":
        """Returns the run's settings, with the `wanted` ones replaced by this experiment's."""

        def only(layer: Record, keep: bool = True) -> Record:
            return {key: value for key, value in layer.items() if wanted(key) == keep}

        layers = {
            "base": run.base | only(self.base),
            "sources": only(run.sources, keep=False) | only(self.sources),
            "given": only(run.given, keep=False) | only(self.given),
        }
        return self.model_copy(update=layers)


def read_settings(folder: Path) -> StoredSettings | None:
    """Returns what the folder of a run or an experiment has stored, or None if it is new."""
    path = folder / SETTINGS
    stored = read_json(path) if path.exists() else migrations.settings_of(folder)
    return None if stored is None else parse(StoredSettings, stored, str(path))


def write_settings(folder: Path, settings: StoredSettings) -> None:
    """Stores the settings, unless the folder has them already."""
    if not (folder / SETTINGS).exists() or read_settings(folder) != settings:
        write_json(folder / SETTINGS, settings.model_dump())
