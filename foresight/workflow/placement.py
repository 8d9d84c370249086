"""Whether a folder holds the stage that is asked for, and where a shared stage goes. No work is silently reused."""

import json
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from enum import Enum, auto
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

from foresight.errors import UserError
from foresight.io import Record, hash_files, hash_input
from foresight.records.manifest import MANIFEST, Manifest, output_names, read_manifest
from foresight.runtime import notice_once
from foresight.seeds import derive_seed
from foresight.workflow.stage import Stage, in_order, skipped

_NOT_TRAINED_ON = {"data.validation", "data.test"}
S = TypeVar("S", bound=Stage)


class Conflict(UserError):
    """A folder holds work that was asked for differently."""


class Freshness(Enum):
    """What has to happen to a stage."""

    DONE = auto()
    TO_DO = auto()  # begin it, or go on with it
    STALE = auto()  # set it aside and begin again, because what it evaluated has changed


def check(stages: Sequence[Stage], redone: Collection[Path] = ()) -> list[Stage]:
    """Returns the stages that have yet to run, and refuses any conflict that can be seen before they have.

    The folders that are to be `redone` count as empty.
    """
    pending: dict[Path, Stage] = {}
    left_out = skipped(stages) - {*redone}
    for stage in (stage for stage in stages if stage.folder not in left_out):
        if stage.folder in redone or freshness(stage, _ready_inputs(stage, pending.keys())) is not Freshness.DONE:
            pending[stage.folder] = stage
    return list(pending.values())


def conflicts(stage: Stage) -> bool:
    """Tells whether the stage's own folder holds other work, or will once the stages before it have been made."""
    earlier, old = in_order(stage.needs), read_manifest(stage.folder)
    if old is None:
        return False
    try:
        waiting = check(earlier)
    except Conflict:
        waiting = earlier  # which the command will refuse, unless it is told to redo it
    try:
        freshness(stage, _ready_inputs(stage, {need.folder for need in waiting}))
    except Conflict:
        return True
    return bool(waiting and changed_settings(old.earlier_settings, stage.earlier_settings).keys() - _NOT_TRAINED_ON)


def _ready_inputs(stage: Stage, unmade: Set[Path]) -> dict[str, str]:
    """What an earlier stage has yet to make is compared once it is there."""
    waiting = {name for name, one in stage.inputs.items() if isinstance(one, Path) and {one, one.parent} & unmade}
    return {name: hash_input(source) for name, source in stage.inputs.items() if name not in waiting}


def freshness(stage: Stage, inputs: Mapping[str, str]) -> Freshness:
    """Compares the folder with the stage's settings and with these hashes of its inputs."""
    old = read_manifest(stage.folder)
    if old is None:
        if output_names(stage.folder):
            raise UserError(f"{stage.folder} has files but no {MANIFEST}. Move them, or use another --out.")
        return Freshness.TO_DO
    if old.stage != stage.name:
        raise Conflict(f"{stage.folder} holds the stage {old.stage}, not {stage.name}. Use another --name.")
    stage.check_stored(old)
    now = stage.settings | (dict(stage.pinned_runtime) if old.finished or stage.measured else {})
    changed, changed_inputs = changed_settings(old.runtime | old.all_settings, now), _changed_inputs(stage, old, inputs)
    if changed or changed_inputs:
        holds_work = old.finished or output_names(stage.folder) or any(stage.work.glob("[!.]*"))
        if not holds_work or (stage.replaceable and changed.keys().isdisjoint(stage.pinned_runtime)):
            return Freshness.TO_DO
        if not changed and set(changed_inputs) <= set(stage.measured):
            return Freshness.STALE
        raise Conflict(_explain(stage, old, stage.earlier_settings | now if changed_inputs else now, changed_inputs))
    check_outputs(stage.folder, old)
    may_change = (stage.replaceable or stage.measured) and len(inputs) < len(stage.inputs)
    return Freshness.DONE if old.finished and not may_change else Freshness.TO_DO


def check_outputs(folder: Path, manifest: Manifest) -> None:
    """Refuses a stage whose files have been lost, cut short or edited since it wrote them."""
    for name in manifest.outputs:
        path = folder / name
        if not path.is_file():
            raise UserError(f"{path} is missing. Restore it, or remove {folder} to make it again.")
        if name in manifest.output_hashes and hash_files([path]) != manifest.output_hashes[name]:
            raise UserError(f"{path} is damaged or was edited. Restore it, or remove {folder} to make it again.")


def changed_settings(old: Record, new: Record) -> Record:
    """Returns the old values of the settings that differ. One that `old` lacks counts only as a dict with entries."""
    before = {key: old.get(key, {} if isinstance(value, dict) else value) for key, value in new.items()}
    return {key: value for key, value in before.items() if value != new[key]}


def _changed_inputs(stage: Stage, old: Manifest, inputs: Mapping[str, str]) -> list[str]:
    unknown = [name for name in inputs.keys() - old.inputs if any(fnmatchcase(name, p) for p in old.unrecorded)]
    for name in unknown:
        notice_once(f"Some stages were stored without a hash of the `{name}`, so no edit can be noticed there.")
    changed = [name for name, digest in inputs.items() if old.inputs.get(name) != digest and name not in unknown]
    return changed + sorted(old.inputs.keys() - stage.inputs.keys())


def _explain(stage: Stage, old: Manifest, now: Record, changed_inputs: list[str]) -> str:
    changed = changed_settings(old.runtime | old.all_settings, now)
    lines = [f"{stage.folder} was {'made' if old.finished else 'begun'} with other settings or inputs:"]
    lines += [f"  {key} was {json.dumps(before)} and is now {json.dumps(now[key])}" for key, before in changed.items()]
    lines += [f"  the input `{name}` has changed" for name in changed_inputs]
    assignments = (f"{key}={json.dumps(value)}" for key, value in changed.items() if key not in ("model", "algorithm"))
    flags = " ".join(f"--set {shlex.quote(assignment)}" for assignment in assignments)
    lines.append(f"To go on with it, ask for the same again{': ' + flags if flags else '.'}")
    lines.append("To keep both, give this one another --name. What is the same in both is shared.")
    lines.append(f"To replace it, and what this command makes from it, add --redo {shlex.quote(stage.folder.name)}.")
    return "\n".join(lines)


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
