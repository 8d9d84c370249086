"""Run stages one after another. The first process leads, and calls the others in for the stages that they share."""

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

from foresight import __version__
from foresight.config.schema import Config
from foresight.io import FORMAT, hash_files, hash_input, write_json
from foresight.records.manifest import MANIFEST, PACKAGE, Manifest, output_names, read_manifest
from foresight.runtime import PLAN, STAGE, log, ranks
from foresight.runtime.paid_replies import keeping_replies, usage_by_player
from foresight.runtime.tracking import TrackedStage, tracking
from foresight.workflow.placement import Freshness, check, freshness
from foresight.workflow.redo import locked, set_aside
from foresight.workflow.stage import Stage, skipped

_LIBRARIES = ("torch", "transformers", "peft", "accelerate", "datasets")


def execute(stages: Sequence[Stage], config: Config) -> None:
    """Makes those of the stages that are not done."""
    # Standard output is for results, and DeepSpeed and others log to it.
    with redirect_stdout(sys.stderr), PLAN.opened():
        if not ranks.is_first():
            _follow(stages)
            return
        check(stages)
        left_out = skipped(stages)
        for number, stage in enumerate(stages, 1):
            title = f"[{number}/{len(stages)}] {stage.name}"
            if stage.folder in left_out:
                log.info("%s: skipped, since a callback has stopped the run", title)
            elif _take_turn(stage, title, config):
                left_out = skipped(stages)
                check(stages[number:])  # a conflict that only its results show is reported before more work
        _call_in(None)


def _take_turn(stage: Stage, title: str, config: Config) -> bool:
    """Makes the stage under its lock, unless it is done. Returns whether it did."""
    inputs = {name: hash_input(source) for name, source in stage.inputs.items()}
    if freshness(stage, inputs) is Freshness.DONE:
        log.info("%s: already done, in %s", title, stage.folder)
        return False
    with locked(stage.folder):
        found = freshness(stage, inputs)  # another process may have just finished it
        if found is Freshness.DONE:
            return False
        if found is Freshness.STALE:
            set_aside(stage.folder, "is of earlier weights", [need.folder for need in stage.needs])
        log.info("%s: %s %s", title, "resuming" if stage.state == "cut off" else "writing", stage.folder)
        began = time.monotonic()
        with _recording(stage, inputs, config), keeping_replies(stage.work), _with_every_process(stage, config):
            _make(stage, stage.folder, stage.work)
    log.info("%s: done in %s", title, timedelta(seconds=round(time.monotonic() - began)))
    return True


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
def _recording(stage: Stage, inputs: dict[str, str], config: Config) -> Iterator[None]:
    before, began = read_manifest(stage.folder), time.monotonic()
    manifest = Manifest(
        format=FORMAT,
        stage=stage.name,
        finished=False,
        seed=config.seed,
        settings=stage.settings,
        inputs=inputs,
        outputs=[],
        earlier_settings=stage.earlier_settings,
        runtime=config.pick("runtime") | dict(stage.pinned_runtime),
        versions={PACKAGE: __version__} | {library: metadata.version(library) for library in _LIBRARIES},
        model=stage.model,
        seconds=before.seconds if before and not before.finished else 0,
        **stage.provenance(),
    )
    write_json(stage.folder / MANIFEST, manifest.model_dump())
    stage.work.mkdir(exist_ok=True)
    try:
        yield
    finally:  # what was spent before a stop is worth knowing too
        manifest.endpoint = _report_usage(stage.work)
        manifest.seconds = round(manifest.seconds + time.monotonic() - began, 2)
        write_json(stage.folder / MANIFEST, manifest.model_dump())
    finished = {"finished": True, "outputs": output_names(stage.folder), "generated_tokens": stage.generated}
    manifest = manifest.model_copy(update=finished | stage.provenance())  # whose order is that of finishing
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
