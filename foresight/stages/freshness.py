"""Whether a stage's folder holds what is being asked for. Other work is never silently reused or overwritten."""

import functools
import json
import shlex
from collections.abc import Mapping, Sequence, Set
from enum import Enum, auto
from pathlib import Path

from safetensors import SafetensorError, safe_open

from foresight.config.loading import schema_for
from foresight.config.schema import flatten
from foresight.errors import UserError
from foresight.io.files import Record, hash_files
from foresight.io.manifest import MANIFEST, Manifest, hash_input, output_names, read_manifest
from foresight.runtime.progress import notice_once
from foresight.stages.base import Stage, in_order
from foresight.stages.inputs import GAME_CODE

_NOT_TRAINED_ON = {"data.validation", "data.test"}


class Conflict(UserError):
    """A folder holds work that was asked for differently."""


class Freshness(Enum):
    """This is what has to happen to a stage."""

    DONE = auto()
    TO_DO = auto()  # begin it, or go on with it
    STALE = auto()  # set it aside and begin again, because what it evaluated has been trained on


def check(stages: Sequence[Stage]) -> list[Stage]:
    """Returns the stages that have yet to run. It refuses a conflict, as far as one can be seen before they have."""
    pending: dict[Path, Stage] = {}
    for stage in (stage for stage in stages if not stage.skipped):
        if freshness(stage, _ready_inputs(stage, pending.keys())) is not Freshness.DONE:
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
    return bool(waiting and _changed(old.earlier_settings, stage.earlier_settings).keys() - _NOT_TRAINED_ON)


def _ready_inputs(stage: Stage, unmade: Set[Path]) -> dict[str, str]:
    """What an earlier stage has yet to make is compared once it is there."""
    return {
        name: hash_input(source)
        for name, source in stage.inputs.items()
        if isinstance(source, str) or unmade.isdisjoint([source, source.parent])
    }


def freshness(stage: Stage, inputs: Mapping[str, str]) -> Freshness:
    """Compares the folder with the stage's settings and with these hashes of its inputs."""
    old = read_manifest(stage.folder)
    if old is None:
        if output_names(stage.folder):
            raise UserError(f"{stage.folder} has files but no {MANIFEST}. Move them, or use another --out.")
        return Freshness.TO_DO
    if old.stage != stage.name:
        raise Conflict(f"{stage.folder} holds the stage {old.stage}, not {stage.name}. Use another --name.")
    changed, changed_inputs = (
        _changed(old.earlier_settings | old.settings, stage.settings),
        _changed_inputs(stage, old, inputs),
    )
    if changed or changed_inputs:
        holds_work = old.finished or output_names(stage.folder) or any(stage.work.glob("[!.]*"))
        if stage.replaceable or not holds_work:
            return Freshness.TO_DO
        if not changed and set(changed_inputs) <= set(stage.measured):
            return Freshness.STALE
        raise Conflict(_explain(stage, old, changed_inputs))
    check_outputs(stage.folder, old)
    may_change = (stage.replaceable or stage.measured) and len(inputs) < len(stage.inputs)
    return Freshness.DONE if old.finished and not may_change else Freshness.TO_DO


def check_outputs(folder: Path, manifest: Manifest) -> None:
    """Refuses a stage whose files have been lost, cut short or edited since it wrote them."""
    for name in manifest.outputs:
        path, recorded = folder / name, manifest.output_hashes.get(name)
        if not path.is_file():
            raise UserError(f"{path} is missing. Restore it, or remove {folder} to make it again.")
        if hash_files([path]) != recorded if recorded else not _opens(path):
            raise UserError(f"{path} is damaged or was edited. Restore it, or remove {folder} to make it again.")


def _opens(path: Path) -> bool:
    """Without a recorded hash, only weights can be told to be whole."""
    try:
        if path.suffix == ".safetensors":
            safe_open(path, "np")
    except SafetensorError:
        return False
    return True


def _changed_inputs(stage: Stage, old: Manifest, inputs: Mapping[str, str]) -> list[str]:
    if not old.records_code and any(name.startswith(GAME_CODE) for name in inputs):
        notice_once(
            f"{stage.folder} comes from a release that did not record a game's code, so no edit can be noticed."
        )
        inputs = {name: digest for name, digest in inputs.items() if not name.startswith(GAME_CODE)}
    changed = [name for name, digest in inputs.items() if old.inputs.get(name) != digest]
    return changed + sorted(old.inputs.keys() - stage.inputs.keys())


@functools.cache
def default_settings() -> Record:
    """Returns every setting's default, by its flat key."""
    config = schema_for([])()
    return config.pick(*type(config).model_fields)


def _changed(old: Record, new: Record) -> Record:
    """Returns the old values of the settings that differ.

    A setting that the old manifest lacks is younger than it, and a new setting's default is what was done before.
    """
    before = default_settings() | old
    for key, value in new.items():
        entries = {name.removeprefix(f"{key}."): entry for name, entry in old.items() if name.startswith(f"{key}.")}
        # Release 0.1 gave each entry of a dict a line of its own, and so an empty dict none.
        if isinstance(value, dict) and (entries or key not in before):
            before[key] = value if entries == dict(flatten(value)) else entries
    return {key: before[key] for key, value in new.items() if before.get(key, value) != value}


def _explain(stage: Stage, old: Manifest, changed_inputs: list[str]) -> str:
    now = stage.earlier_settings | stage.settings if changed_inputs else stage.settings
    changed = _changed(old.earlier_settings | old.settings, now)
    lines = [f"{stage.folder} was {'made' if old.finished else 'begun'} with other settings or inputs:"]
    lines += [f"  {key} was {json.dumps(before)} and is now {json.dumps(now[key])}" for key, before in changed.items()]
    lines += [f"  the input `{name}` has changed" for name in changed_inputs]
    assignments = (f"{key}={json.dumps(value)}" for key, value in changed.items() if key not in ("model", "algorithm"))
    flags = " ".join(f"--set {shlex.quote(assignment)}" for assignment in assignments)
    lines.append(f"To go on with it, ask for the same again{': ' + flags if flags else '.'}")
    lines.append("To keep both, give this one another --name. What is the same in both is shared.")
    lines.append(f"To replace it, and what this command makes from it, add --redo {shlex.quote(stage.folder.name)}.")
    return "\n".join(lines)
