"""Lay a finished stage out as a Hub repository, and upload it."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from peft import PeftModel

from foresight.errors import UserError, suggest
from foresight.hub.card import SETTINGS_FILE, dataset_card, model_card, settings_text
from foresight.hub.upload import upload
from foresight.io import ROLES, read_json, role_folders, slug, write_json, write_text
from foresight.models.architecture import auto_class, load_config
from foresight.models.source import is_adapter
from foresight.models.stored import stored_shapes
from foresight.records.manifest import CHECKPOINT_STAGES, HUB_FOLDER, MANIFEST, METRICS, Manifest, read_manifest
from foresight.runtime import trusts_remote_code
from foresight.stages.common.checkpoints import latest_checkpoint
from foresight.stages.common.run import Run

_DATASET_STAGES = ("data", "episodes", "trainset")


@dataclass(frozen=True)
class Export:
    """A folder that is laid out as a Hub repository."""

    folder: Path
    repo: str
    kind: str  # `model` or `dataset`

    def upload(self, public: bool) -> str:
        """Uploads the folder, and returns its address."""
        try:
            return upload(self.folder, self.repo, self.kind, public)
        except UserError as error:
            raise UserError(f"{error}\nNothing is lost: `foresight push` repeats the upload alone.") from error


def stage_folder(run: Run, name: str | None) -> Path:
    """Finds the stage of this name, or else the newest checkpoint."""
    folder = run.folder / (name or latest_checkpoint(run))
    if (folder / MANIFEST).exists():
        return folder
    known = ["data", *sorted(path.parent.name for path in run.folder.glob(f"*/{MANIFEST}"))]
    raise UserError(f"{run.folder} has no stage {folder.name!r} to push. {suggest(folder.name, known)}")


def export(run: Run, folder: Path, user: str, repo: str | None = None, merged: bool = False) -> Export:
    """Lays a checkpoint or a run's dataset out, with its card."""
    manifest = _finished(folder)
    repo = _repo(user, repo, [run.task.folder, folder.name, run.base.name, *["merged"] * merged])
    if manifest.stage not in CHECKPOINT_STAGES:
        if merged:
            raise UserError(f"--merged is for a checkpoint, and {folder.name} is a dataset.")
        return _export_dataset(folder, run.task.name, repo)
    with _laying_out(folder, manifest, repo) as (staging, target):
        roles, chat = role_folders(folder).values(), run.chat()
        places = {own: staging / own.relative_to(folder) for own in roles or [folder]}
        if merged and is_adapter(folder):
            _copy(folder, [ROLES] if roles else [], staging)
            for own, place in places.items():
                _merge(run, own, place)
        else:
            _copy(folder, [*manifest.outputs, *[METRICS] * (folder / METRICS).exists()], staging)
        for place in places.values():
            chat.tokenizer.save_pretrained(place)
            generation = read_json(path) if (path := place / "generation_config.json").exists() else {}
            write_json(path, generation | {"eos_token_id": sorted(chat.stop_ids), "_from_model_config": False})
        write_text(staging / "README.md", model_card(run, folder, manifest, repo, is_adapter(staging)))
    return Export(target, repo, "model")


def export_data(folder: Path, user: str, repo: str | None = None) -> Export:
    """Lays a data stage out, with its card."""
    task = folder.parent.name
    return _export_dataset(folder, task, _repo(user, repo, [task, "data"]))


def _export_dataset(folder: Path, task: str, repo: str) -> Export:
    manifest = _finished(folder)
    with _laying_out(folder, manifest, repo) as (staging, target):
        _copy(folder, manifest.outputs, staging)
        write_text(staging / "README.md", dataset_card(manifest, task, repo))
    return Export(target, repo, "dataset")


def _finished(folder: Path) -> Manifest:
    manifest = read_manifest(folder)
    if manifest is None or not manifest.finished or manifest.stage not in (*CHECKPOINT_STAGES, *_DATASET_STAGES):
        raise UserError(f"{folder} is no finished checkpoint or dataset. Give the settings that it was made with.")
    return manifest


def repo_name(parts: Sequence[str]) -> str:
    """Joins a task, a stage and a model into a name like the FoPO paper's, as in `word_fopo_Qwen3-8B`."""
    return slug("_".join(parts)).replace("wordtaboo", "word").replace("+", "-")


def _repo(user: str, given: str | None, parts: Sequence[str]) -> str:
    name = given or repo_name(parts)
    return name if "/" in name else f"{user}/{name}"


@contextmanager
def _laying_out(folder: Path, manifest: Manifest, repo: str) -> Iterator[tuple[Path, Path]]:
    """A folder to fill, and the one that it then replaces."""
    target = folder.parent / HUB_FOLDER / repo.rpartition("/")[2]
    target.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
        staging = Path(scratch, target.name)
        write_text(staging / SETTINGS_FILE, settings_text(manifest))
        yield staging, target
        if target.exists():
            target.rename(Path(scratch, ".replaced"))
        staging.rename(target)


def _copy(folder: Path, names: Sequence[str], staging: Path) -> None:
    for name in names:
        (staging / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(folder / name, staging / name)


def _merge(run: Run, adapter: Path, staging: Path) -> None:
    options = {"dtype": torch.float32, "use_safetensors": True, "trust_remote_code": trusts_remote_code()}
    kind = auto_class(load_config(run.base.location, run.base.revision), stored_shapes(adapter))
    base = kind.from_pretrained(run.base.location, revision=run.base.revision, **options)
    model = PeftModel.from_pretrained(base, str(adapter), torch_device="cpu")
    # An adapter on one of two tied layers, or its own copy of one, must not change the other.
    for layer in base.get_output_embeddings().modules():
        for weight_name, weight in list(layer.named_parameters(recurse=False)):
            setattr(layer, weight_name, torch.nn.Parameter(weight.detach().clone()))
    model = model.merge_and_unload()
    model.config.tie_word_embeddings = model.config.get_text_config().tie_word_embeddings = False
    # bfloat16 would round a small update away, so it has to be asked for.
    model.to(torch.bfloat16 if run.config.runtime.precision == "bfloat16" else torch.float32).save_pretrained(staging)
