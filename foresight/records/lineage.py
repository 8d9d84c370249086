"""Reads which checkpoint a folder holds, and which ones an evaluation measured."""

from pathlib import Path

from foresight.io import hash_input
from foresight.records import migrations
from foresight.records.manifest import CHECKPOINT_STAGES, Evaluated, Lineage, Manifest, manifests_in, read_manifest

STALE = " (stale)"  # after the name of a checkpoint that has been trained on since it was evaluated


def owner_of(checkpoint: Path) -> Path:
    """Returns the folder of the experiment that a checkpoint is part of, as `fopo` is for `fopo/iteration-1`."""
    outer = read_manifest(checkpoint.resolve().parent)
    inner = read_manifest(checkpoint)
    nested = (outer and outer.stage in CHECKPOINT_STAGES) or (inner and inner.stage == "update")
    return checkpoint.resolve().parent if nested else checkpoint


def lineage_of(checkpoint: Path) -> Lineage | None:
    """Returns a checkpoint's lineage, under its folder's present name. An adapter from elsewhere has none."""
    owner = owner_of(checkpoint)
    folder = checkpoint if read_manifest(checkpoint) else owner
    manifest = read_manifest(folder)
    if manifest is None or manifest.stage not in (*CHECKPOINT_STAGES, "base", "update"):
        return None
    lineage = manifest.lineage or Lineage(**migrations.lineage_of(folder))
    if owner == checkpoint:
        return lineage.model_copy(update={"name": checkpoint.resolve().name})
    part = checkpoint.resolve().name
    return lineage.model_copy(update={"name": f"{owner.name}/{part}", "experiment": f"{lineage.experiment}/{part}"})


def checkpoints_in(folder: Path, pattern: str = "*") -> dict[Path, Lineage]:
    """Returns the finished SFT and RL checkpoints below a folder, in the order in which they finished."""
    finished = (f for f, m in manifests_in(folder, pattern).items() if m.finished and m.stage in CHECKPOINT_STAGES)
    found = {one: lineage for one in finished if (lineage := lineage_of(one))}
    return dict(sorted(found.items(), key=lambda item: item[1].order))


def evaluated_by(evaluation: Path, manifest: Manifest) -> list[Evaluated]:
    """Returns the checkpoints that an evaluation measured: one, or in cross-play up to two."""
    return manifest.evaluated or [Evaluated(**one) for one in migrations.evaluated_by(evaluation)]


def folder_of(evaluated: Evaluated, evaluation: Path) -> Path | None:
    """Returns where an evaluated checkpoint was."""
    return (evaluation.resolve() / evaluated.folder).resolve() if evaluated.folder else None


def is_stale(evaluated: Evaluated, evaluation: Path) -> bool:
    """Tells whether the checkpoint has been trained on or replaced since the evaluation."""
    folder = folder_of(evaluated, evaluation)
    manifest = read_manifest(owner_of(folder)) if folder else None
    return bool(folder and manifest and manifest.finished and hash_input(folder) != evaluated.weights)
