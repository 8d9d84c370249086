"""A stage's manifest: what the stage was made from, and what it wrote."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from foresight.io.files import Record, hash_files
from foresight.io.records import parse, read_json

MANIFEST = "manifest.json"
METRICS = "metrics.jsonl"
RESULTS = "results.json"
VALIDATION = "validation.json"
LOCK = ".lock"
SET_ASIDE = ".stale-"  # begins the name of a folder, in a stage's own, that holds an earlier result
SCORES = "scores.json"
FINALS = "finals.json"  # of `evolve`
PLAY_FOLDER, HUB_FOLDER = "play", "hub"  # in a run's folder, beside its stages
CHECKPOINT_STAGES = ("sft", "train", "online")
PACKAGE = "foresight-optim"

Input = Path | str
"""A file or a folder of weights, which counts by its content; or a digest that was taken already, as of code."""


class ModelFacts(BaseModel):
    """This is what planning must know of the base model, so that a finished command need not open it."""

    identity: str
    parameters: int  # 0 for `tiny`


class Manifest(BaseModel):
    """This is the content of a stage's `manifest.json`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format: int
    stage: str
    finished: bool
    seed: int
    settings: Record  # those that the stage reads
    inputs: dict[str, str]  # hashes
    outputs: list[str]
    output_hashes: dict[str, str] = {}  # release 0.1 did not record them
    earlier_settings: Record  # those of the stages before it, to explain a changed input
    runtime: Record
    versions: dict[str, str]
    # The `requests`, `prompt_tokens` and `completion_tokens` that it paid for. It is stored only where there were any.
    endpoint: dict[str, int] = Field(default={}, exclude_if=lambda usage: not usage)
    model: ModelFacts | None = Field(default=None, exclude_if=lambda facts: facts is None)

    @property
    def records_code(self) -> bool:
        """Tells whether a user's game counted among the inputs, as it has since release 0.2."""
        return not self.versions.get(PACKAGE, "").startswith("0.1.")


def read_manifest(folder: Path) -> Manifest | None:
    """Returns the folder's manifest, or None if it has none."""
    path = folder / MANIFEST
    return parse(Manifest, read_json(path), str(path)) if path.exists() else None


def hash_input(source: Input) -> str:
    """Returns the hash by which manifests know an input."""
    if isinstance(source, str):
        return source
    if source.is_dir():
        return hash_files(sorted([*source.glob("*.safetensors"), *source.glob("*config.json")]))
    return hash_files([source])


def output_names(folder: Path) -> list[str]:
    """Lists the files that a stage has written for later stages."""
    names = (path.name for path in folder.glob("[!.]*") if path.is_file())
    return sorted(name for name in names if name not in (MANIFEST, METRICS))
