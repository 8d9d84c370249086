"""The one rule for where a shared stage goes: where the same work is already, or else in the first free place."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from foresight.io import hash_input
from foresight.records.manifest import MANIFEST, read_manifest
from foresight.seeds import derive_seed
from foresight.workflow.freshness import changed_settings, conflicts
from foresight.workflow.stage import Stage, in_order

S = TypeVar("S", bound=Stage)


def place(stage_in: Callable[[Path], S], folders: Sequence[Path]) -> S:
    """Plans a stage in the first folder that holds this work, or else in the first free one.

    If there is neither, it gets the first folder, and the conflict is reported when the plan is checked.
    """
    for folder in (folder for folder in folders if (folder / MANIFEST).exists()):
        stage = stage_in(folder)
        if (len(folders) == 1 or _has_its_settings(stage)) and not conflicts(stage):
            return stage
    return stage_in(next((folder for folder in folders if not (folder / MANIFEST).exists()), folders[0]))


def usual_or_variant(stage_in: Callable[[Path], S], usual: Path, may_branch: bool) -> S:
    """Places a stage in its usual folder or in a variant such as `sft-1a2b3c`. Only `may_branch` makes a new one."""
    variants = hashed_folders(usual.parent, f"{usual.name}-", 6)
    taken = may_branch and (usual / MANIFEST).exists()
    new = [usual.with_name(f"{usual.name}-{digest(stage_in(usual))[:6]}")] if taken else []
    return place(stage_in, [usual, *variants, *new])


def hashed_folders(parent: Path, prefix: str, digits: int) -> list[Path]:
    """Lists the stages in a folder whose names are a prefix and a digest."""
    return sorted(path.parent for path in parent.glob(f"{prefix}{'[0-9a-f]' * digits}/{MANIFEST}"))


def digest(stage: Stage) -> str:
    """Hashes what a stage is made from, to name a new folder. Existing ones are found by their manifests."""
    earlier = [need.folder for need in in_order(stage.needs)]
    outside = [s for s in stage.inputs.values() if isinstance(s, str) or not {s, s.parent} & set(earlier)]
    return f"{derive_seed(stage.settings, [folder.name for folder in earlier], [*map(hash_input, outside)]):012x}"


def _has_its_settings(stage: Stage) -> bool:
    """A stage that has only just begun holds no work yet, but its folder is still another command's."""
    stored = read_manifest(stage.folder)
    return stored is not None and not changed_settings(stored.all_settings, stage.settings)
