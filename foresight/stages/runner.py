"""Run stages one after another. The first process leads, and calls the others in for the stages that they share."""

import itertools
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from datetime import timedelta
from importlib import metadata
from pathlib import Path

from filelock import FileLock, Timeout

from foresight import __version__
from foresight.config.schema import Config
from foresight.errors import UserError, suggest
from foresight.io.files import FORMAT, hash_files, write_json
from foresight.io.manifest import LOCK, MANIFEST, PACKAGE, SET_ASIDE, Manifest, hash_input, output_names
from foresight.rollout.paid_replies import keeping_replies, usage_by_player
from foresight.runtime import ranks
from foresight.runtime.cleanup import PLAN, STAGE
from foresight.runtime.progress import log
from foresight.runtime.tracking import TrackedStage, tracking
from foresight.stages.base import Stage, in_order
from foresight.stages.freshness import Freshness, check, freshness

_LIBRARIES = ("torch", "transformers", "peft", "trl", "accelerate", "datasets")


def execute(stages: Sequence[Stage], config: Config) -> None:
    """Makes those of the stages that are not done."""
    # Standard output is for results, and DeepSpeed and others log to it.
    with redirect_stdout(sys.stderr), PLAN.opened():
        if not ranks.is_first():
            _follow(stages)
            return
        for number, stage in enumerate(stages, 1):
            check(stages)
            with _turn_of(stage, f"[{number}/{len(stages)}] {stage.name}", config) as to_do:
                if to_do:
                    _make(stage, stage.folder, stage.work)
        _call_in(None)


def _make(stage: Stage, folder: Path, work: Path) -> None:
    with STAGE.opened():
        stage.make(folder, work)
    ranks.gather(None)  # the first process must not remove what another still reads


def _follow(stages: Sequence[Stage]) -> None:
    while folder := _call_in(None):
        stage = next(stage for stage in stages if stage.folder == folder)
        # What they write is not kept, except for the replies that they pay for.
        with tempfile.TemporaryDirectory() as scratch, ranks.together(), keeping_replies(stage.work):
            _make(stage, Path(scratch), Path(scratch))


def _call_in(folder: Path | None) -> Path | None:
    with ranks.together():
        return ranks.from_first(lambda: folder)


@contextmanager
def _turn_of(stage: Stage, title: str, config: Config) -> Iterator[bool]:
    """Yields whether the stage is to be made, and if so holds its lock and keeps its manifest meanwhile."""
    if stage.skipped:
        log.info("%s: skipped, since a callback has stopped the run", title)
        yield False
        return
    inputs = {name: hash_input(source) for name, source in stage.inputs.items()}
    if freshness(stage, inputs) is Freshness.DONE:
        log.info("%s: already done, in %s", title, stage.folder)
        yield False
        return
    with _locked(stage.folder):
        found = freshness(stage, inputs)  # another process may have just finished it
        if found is Freshness.DONE:
            yield False
            return
        if found is Freshness.STALE:
            _set_aside(stage.folder, "is of earlier weights")
        log.info("%s: %s %s", title, "resuming" if stage.state == "cut off" else "writing", stage.folder)
        began = time.monotonic()
        with _recording(stage, inputs, config), keeping_replies(stage.work), _with_every_process(stage, config):
            yield True
        log.info("%s: done in %s", title, timedelta(seconds=round(time.monotonic() - began)))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK).acquire(timeout=0.5)  # the viewer holds it for a moment
    except Timeout as error:
        raise UserError(f"Another process is working in {folder}. Wait for it, or use another --out.") from error
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Use another --out.") from error
    with lock:
        yield


def redo(stages: Sequence[Stage], names: Sequence[str]) -> None:
    """Sets aside the results of these stages, of the stages in their folders, and of all that are made from them."""
    chosen: set[Path] = set()
    for name in names:
        found = [stage.folder for stage in stages if name in (stage.name, stage.folder.name)]
        if not found:
            known = dict.fromkeys(stage.folder.name if stage.model else stage.name for stage in stages)
            raise UserError(f"--redo: this command has no stage {name!r}. {suggest(name, known)}")
        chosen |= {stage.folder for stage in stages if any(map(stage.folder.is_relative_to, found))}
    for stage in reversed(stages):
        if stage.state != "missing" and any(earlier.folder in chosen for earlier in in_order([stage])):
            with _locked(stage.folder):
                _set_aside(stage.folder, "is to be made again")
    log.info("If this stops, resume it without --redo.")


def _set_aside(folder: Path, reason: str) -> None:
    """Moves a stage's result into a hidden folder, with its manifest last, so that a stop on the way is harmless."""
    first = f"{SET_ASIDE}{hash_files([folder / MANIFEST])}"
    places = (folder / (f"{first}-{number}" if number else first) for number in itertools.count())
    old = next(place for place in places if not (place / MANIFEST).exists())
    log.info("%s %s. It moves to %s.", folder, reason, old.name)
    old.mkdir(exist_ok=True)
    for path in sorted(folder.glob("[!.]*"), key=lambda path: path.name == MANIFEST):
        if not (path / MANIFEST).exists():  # which would be another stage
            path.rename(old / path.name)


@contextmanager
def _recording(stage: Stage, inputs: dict[str, str], config: Config) -> Iterator[None]:
    manifest = Manifest(
        format=FORMAT,
        stage=stage.name,
        finished=False,
        seed=config.seed,
        settings=stage.settings,
        inputs=inputs,
        outputs=[],
        earlier_settings=stage.earlier_settings,
        runtime=config.pick("runtime"),
        versions={PACKAGE: __version__} | {library: metadata.version(library) for library in _LIBRARIES},
        model=stage.model,
    )
    write_json(stage.folder / MANIFEST, manifest.model_dump())
    stage.work.mkdir(exist_ok=True)
    try:
        yield
    finally:  # what was bought before a stop is worth knowing too
        manifest.endpoint = _report_usage(stage.work)
        if manifest.endpoint:
            write_json(stage.folder / MANIFEST, manifest.model_dump())
    manifest.finished, manifest.outputs = True, output_names(stage.folder)
    manifest.output_hashes = {name: hash_files([stage.folder / name]) for name in manifest.outputs}
    write_json(stage.folder / MANIFEST, manifest.model_dump())
    shutil.rmtree(stage.work)


def _report_usage(work: Path) -> dict[str, int]:
    """Logs what each paid player has been asked for since the stage was first begun, and returns the totals."""
    total = Counter[str]()
    for player, usage in usage_by_player(work).items():
        counts = usage["requests"], usage["prompt_tokens"], usage["completion_tokens"]
        log.info("The endpoint %s answered %d requests, with %d prompt and %d completion tokens.", player, *counts)
        total.update(usage)
    return dict(total)


@contextmanager
def _with_every_process(stage: Stage, config: Config) -> Iterator[None]:
    if not stage.is_shared(config.runtime):
        yield
        return
    _call_in(stage.folder)
    runtime, settings = config.runtime, stage.earlier_settings | stage.settings
    tracked = TrackedStage(runtime.tracker_project, runtime.tracker_run, stage.folder, stage.work, settings)
    with ranks.together(), tracking(runtime.trackers if stage.trains else (), tracked):
        yield
