"""What a run's folders record: each stage's manifest, and the `settings.json` from which later commands start."""

from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from foresight.io import FORMAT, Record, parse, read_json, role_folders, write_json
from foresight.records import migrations
from foresight.records.migrations import migrate_manifest

MANIFEST = "manifest.json"
SETTINGS = "settings.json"
METRICS = "metrics.jsonl"
RESULTS = "results.json"
VALIDATION = "validation.json"
LOCK = ".lock"
SET_ASIDE = ".stale-"  # begins the name of a folder, in a stage's own, that holds an earlier result
SCORES = "scores.json"
SEEDS, COSTS, CURVES = "seeds.json", "cost.json", "curves.json"  # of a study
FINALS = "finals.json"  # of `evolve`
LAST = "last"  # in an online stage's folder, the weights of its last step
PLAY_FOLDER, HUB_FOLDER = "play", "hub"  # in a run's folder, beside its stages
CHECKPOINT_STAGES = ("sft", "train", "online")
PACKAGE = "foresight-optim"


class ModelFacts(BaseModel):
    """What planning must know of the base model, so that a finished command need not open it."""

    identity: str
    parameters: int  # 0 for `tiny`
    revision: str | None = None  # the commit of a Hub model, which fixes its template and tokenizer too


class Lineage(BaseModel):
    """Which checkpoint this is, and where it came from."""

    model: str  # the name of MODEL
    task: str = ""  # as its folder is named. Empty for an untrained model, and for an adapter from elsewhere
    games: list[str] = []  # those that it was trained on
    name: str  # as `--checkpoint` takes it
    stage: str = ""  # the one that made it
    experiment: str  # shared by the seeds of one comparison: its `--name`, or its arm in a study
    algorithm: str = ""
    seed: int | None = None
    design: str = ""  # a hash of its settings other than the seed
    start: str = "base"  # the name of the checkpoint that it was trained from
    sft: str = ""  # after RL, the hash of the weights that it descends from, over which its gains are measured
    order: float = 0  # a checkpoint of the run that finished later has a higher one


class Evaluated(Lineage):
    """A checkpoint as an evaluation found it."""

    folder: str | None = None  # relative to the evaluation's
    weights: str = ""  # their hash at the time
    base: str = ""  # the base model's Hub id and revision, or the hash of its files
    lookahead: bool = Field(default=False, exclude_if=lambda searched: not searched)  # whether it played with search


class Manifest(BaseModel):
    """The content of a stage's `manifest.json`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format: int
    stage: str
    finished: bool
    seed: int
    settings: Record  # those that the stage reads
    inputs: dict[str, str]  # hashes
    outputs: list[str]
    output_hashes: dict[str, str] = {}
    earlier_settings: Record  # those of the stages before it, to explain a changed input
    runtime: Record
    versions: dict[str, str]
    seconds: float = Field(
        default=0, exclude_if=lambda taken: not taken
    )  # over all its starts, less any that was killed
    generated_tokens: int = Field(default=0, exclude_if=lambda count: not count)  # for RL
    # The `requests`, `prompt_tokens` and `completion_tokens` that it paid for.
    endpoint: dict[str, int] = Field(default={}, exclude_if=lambda usage: not usage)
    model: ModelFacts | None = Field(default=None, exclude_if=lambda facts: facts is None)
    lineage: Lineage | None = Field(default=None, exclude_if=lambda lineage: lineage is None)
    evaluated: list[Evaluated] = Field(default=[], exclude_if=lambda checkpoints: not checkpoints)
    unrecorded: list[str] = Field(default=[], exclude=True)  # patterns of inputs that a migrated manifest cannot know

    @property
    def all_settings(self) -> Record:
        """The settings of this stage and of all before it."""
        return self.earlier_settings | self.settings


def read_manifest(folder: Path) -> Manifest | None:
    """Returns the folder's manifest, or None if it has none."""
    path = folder / MANIFEST
    return parse(Manifest, migrate_manifest(read_json(path), folder), str(path)) if path.exists() else None


def manifests_in(folder: Path, pattern: str = "*") -> dict[Path, Manifest]:
    """Returns the manifests of the stages that match a glob pattern, by folder, less those that were set aside."""
    folders = sorted(path.parent for path in folder.glob(f"{pattern}/{MANIFEST}"))
    live = (one for one in folders if not any(part.startswith(SET_ASIDE) for part in one.relative_to(folder).parts))
    return {one: manifest for one in live if (manifest := read_manifest(one))}


def output_names(folder: Path) -> list[str]:
    """Lists the files that a stage has written for later stages."""
    files = (path for own in (folder, *role_folders(folder).values()) for path in own.glob("[!.]*") if path.is_file())
    names = (path.relative_to(folder).as_posix() for path in files)
    return sorted(name for name in names if name not in (MANIFEST, METRICS, SETTINGS))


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
