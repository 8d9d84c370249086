"""A stage is a folder with a manifest. It is run if missing, resumed if cut off and skipped if done."""

import json
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from datetime import timedelta
from importlib import metadata
from pathlib import Path

from filelock import FileLock, Timeout

from foresight.episode import Stored
from foresight.errors import UserError
from foresight.io import parse, read_json
from foresight.io.files import FORMAT, Record, hash_files, write_json
from foresight.runtime import ranks
from foresight.runtime.progress import METRICS, log
from foresight.runtime.tracking import tracking

MANIFEST = "manifest.json"
RESULTS = "results.json"
LOCK = ".lock"
PLAY_FOLDER, HUB_FOLDER = "play", "hub"  # in a run's folder, beside its stages
CHECKPOINT_STAGES = ("sft", "train", "online")
_PACKAGES = ("foresight-optim", "torch", "transformers", "peft", "trl", "accelerate", "datasets")


class Manifest(Stored):
    format: int
    stage: str
    finished: bool
    seed: int
    settings: Record  # those that the stage reads
    inputs: dict[str, str]  # hashes
    outputs: list[str]
    earlier_settings: Record  # those of the stages before it, to explain a changed input
    runtime: Record
    versions: dict[str, str]


@dataclass(eq=False)
class Stage:
    name: str
    folder: Path
    settings: Record
    run: Callable[[Path, Path], None]  # given the folder, and a scratch folder that outlives a stop
    needs: Sequence["Stage"] = ()
    inputs: dict[str, Path] = field(default_factory=dict)  # files, or folders of weights
    replaceable: bool = False  # it only copies what other stages keep
    trains: bool = False  # so every process takes part

    @property
    def work(self) -> Path:
        return self.folder / "work"

    @property
    def state(self) -> str:
        manifest = read_manifest(self.folder)
        return "missing" if manifest is None else "done" if manifest.finished else "cut off"

    @property
    def earlier_settings(self) -> Record:
        return {key: value for stage in in_order(self.needs) for key, value in stage.settings.items()}


def in_order(goals: Iterable[Stage]) -> list[Stage]:
    """The goals and all that they need, each once and after its own needs."""
    found: dict[Path, Stage] = {}

    def visit(stage: Stage) -> None:
        if stage.folder not in found:
            for need in stage.needs:
                visit(need)
            found[stage.folder] = stage

    for goal in goals:
        visit(goal)
    return list(found.values())


def read_manifest(folder: Path) -> Manifest | None:
    path = folder / MANIFEST
    return parse(Manifest, read_json(path), str(path)) if path.exists() else None


def hash_input(path: Path) -> str:
    if path.is_dir():
        return hash_files(sorted([*path.glob("*.safetensors"), *path.glob("*config.json")]))
    return hash_files([path])


def check(stages: Sequence[Stage]) -> None:
    """Refuses a plan that would reuse or overwrite other work, as far as can be told without running it."""
    pending: set[Path] = set()
    for stage in stages:
        # What an earlier stage has yet to make is compared once it is there.
        ready = {name: path for name, path in stage.inputs.items() if pending.isdisjoint([path, path.parent])}
        if not _is_current(stage, {name: hash_input(path) for name, path in ready.items()}):
            pending.add(stage.folder)


def execute(stages: Sequence[Stage], seed: int, runtime: Record) -> None:
    """The first process leads. Any others are called in for the stages that train."""
    with redirect_stdout(sys.stderr):  # standard output is for results, and DeepSpeed and others log to it
        if ranks.is_first():
            _lead(stages, seed, runtime)
            _call_in(None)
        else:
            _follow(stages)


def _follow(stages: Sequence[Stage]) -> None:
    while folder := _call_in(None):
        with tempfile.TemporaryDirectory() as scratch, ranks.together():  # what they write is not kept
            next(stage for stage in stages if stage.folder == folder).run(Path(scratch), Path(scratch))


def _call_in(folder: Path | None) -> Path | None:
    with ranks.together():
        return ranks.from_first(lambda: folder)


def _lead(stages: Sequence[Stage], seed: int, runtime: Record) -> None:
    for number, stage in enumerate(stages, 1):
        check(stages)
        title = f"[{number}/{len(stages)}] {stage.name}"
        inputs = {name: hash_input(path) for name, path in stage.inputs.items()}
        if _is_current(stage, inputs):
            log.info("%s: already done, in %s", title, stage.folder)
            continue
        log.info("%s: %s %s", title, "resuming" if stage.state == "cut off" else "writing", stage.folder)
        began = time.monotonic()
        manifest = Manifest(
            format=FORMAT,
            stage=stage.name,
            finished=False,
            seed=seed,
            settings=stage.settings,
            inputs=inputs,
            outputs=[],
            earlier_settings=stage.earlier_settings,
            runtime=runtime,
            versions={package: metadata.version(package) for package in _PACKAGES},
        )
        _run(stage, manifest)
        log.info("%s: done in %s", title, timedelta(seconds=round(time.monotonic() - began)))


def _run(stage: Stage, manifest: Manifest) -> None:
    try:
        stage.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(stage.folder / LOCK).acquire(timeout=0.5)  # the viewer holds it for a moment
    except Timeout as error:
        raise UserError(f"Another process is working in {stage.folder}. Wait for it, or use another --out.") from error
    except OSError as error:
        raise UserError(f"Cannot write to {stage.folder}: {error.strerror}. Use another --out.") from error
    with lock:
        if _is_current(stage, manifest.inputs):  # another process has just finished it
            return
        write_json(stage.folder / MANIFEST, manifest.model_dump())
        stage.work.mkdir(exist_ok=True)
        if stage.trains:
            _call_in(stage.folder)
            with ranks.together(), tracking(manifest.runtime.get("runtime.trackers", ()), stage.folder, stage.settings):
                stage.run(stage.folder, stage.work)
        else:
            stage.run(stage.folder, stage.work)
        manifest.finished, manifest.outputs = True, output_names(stage.folder)
        write_json(stage.folder / MANIFEST, manifest.model_dump())
        shutil.rmtree(stage.work)


def output_names(folder: Path) -> list[str]:
    names = (path.name for path in folder.glob("[!.]*") if path.is_file())
    return sorted(name for name in names if name not in (MANIFEST, METRICS))


def _is_current(stage: Stage, inputs: dict[str, str]) -> bool:
    """Whether the stage is done as asked. Raises if its folder holds work that was asked for differently."""
    old = read_manifest(stage.folder)
    if old is None:
        if output_names(stage.folder):
            raise UserError(f"{stage.folder} has files but no {MANIFEST}. Move them, or use another --out.")
        return False
    if old.stage != stage.name:
        raise UserError(f"{stage.folder} holds the stage {old.stage}, not {stage.name}. Use another --name.")
    changed = _changed(old.settings, stage.settings)
    changed_inputs = [name for name, digest in inputs.items() if old.inputs.get(name) != digest]
    changed_inputs += sorted(old.inputs.keys() - stage.inputs.keys())
    if changed or changed_inputs:
        holds_work = old.finished or output_names(stage.folder) or any(stage.work.glob("[!.]*"))
        if holds_work and not stage.replaceable:
            raise UserError(_explain(stage, old, changed_inputs))
        return False
    if lost := [name for name in old.outputs if not (stage.folder / name).is_file()]:
        raise UserError(f"{stage.folder / lost[0]} is missing. Restore it, or remove {stage.folder} to make it again.")
    return old.finished and not (stage.replaceable and len(inputs) < len(stage.inputs))


def _changed(old: Record, new: Record) -> list[str]:
    """A key that only one side has was not read by the other, because of some setting that does differ."""
    return [key for key in new if key in old and old[key] != new[key]]


def _explain(stage: Stage, old: Manifest, changed_inputs: list[str]) -> str:
    before, now = old.settings, stage.settings
    if changed_inputs:
        before, now = old.earlier_settings | before, stage.earlier_settings | now
    changed = _changed(before, now)
    lines = [f"{stage.folder} was {'made' if old.finished else 'begun'} with other settings or inputs:"]
    lines += [f"  {key} was {json.dumps(before[key])} and is now {json.dumps(now[key])}" for key in changed]
    lines += [f"  the input `{name}` has changed" for name in changed_inputs]
    flags = " ".join(f"--set {shlex.quote(f'{key}={json.dumps(before[key])}')}" for key in changed if key != "model")
    lines.append(f"To go on with it, ask for the same again{': ' + flags if flags else '.'}")
    lines.append("To keep it and start afresh, use another --name (for the last stage) or --out. Or remove the folder.")
    return "\n".join(lines)
