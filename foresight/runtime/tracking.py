"""Copies of the metrics for TensorBoard, Aim, Weights & Biases or Trackio, through accelerate."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from foresight.io import read_json, write_json
from foresight.runtime.progress import log

_ID_ATTRIBUTE = {"aim": "hash", "wandb": "id", "trackio": "name"}  # by which each finds a run again
_active: dict[str, Any] = {}


@dataclass(frozen=True)
class TrackedStage:
    """Says under which names a stage is tracked, and where it keeps its runs' ids until it is done."""

    project: str
    run: str | None
    folder: Path
    work: Path
    settings: Mapping[str, Any]

    @property
    def title(self) -> str:
        """Returns the name of the trackers' run, such as `Qwen3-8B/RSA/sft`."""
        own = self.folder.resolve().parts[-4 if "iteration-" in self.folder.name else -3 :]
        return "/".join([self.run, *own[2:]] if self.run else own)


@contextmanager
def tracking(names: Sequence[str], stage: TrackedStage) -> Iterator[None]:
    """Opens these trackers for the length of the block. A stage that is resumed goes on in the runs that it had."""
    ids_file = stage.work / "trackers.json"
    ids = read_json(ids_file) if ids_file.exists() else {}
    for name in names:
        with _surviving(name):
            key = f"{name}/{stage.project}"
            _active[name] = _start(name, stage, ids.get(key))
            if name in _ID_ATTRIBUTE:
                ids[key] = getattr(_active[name].tracker, _ID_ATTRIBUTE[name])
                write_json(ids_file, ids)
    try:
        yield
    finally:
        for name in list(_active):
            with _surviving(name):
                _active.pop(name).finish()


def track(step: int, metrics: Mapping[str, float]) -> None:
    """Sends a step's metrics to the open trackers, if there are any."""
    for name, tracker in list(_active.items()):
        with _surviving(name):
            tracker.log(dict(metrics), step=step)


def _start(name: str, stage: TrackedStage, earlier: str | None) -> Any:
    from accelerate import PartialState
    from accelerate import tracking as trackers

    PartialState()  # without which the trackers' logger raises
    plain = {key: v if isinstance(v, int | float | str) else str(v) for key, v in stage.settings.items()}
    if name == "tensorboard":
        tracker = trackers.TensorBoardTracker("tensorboard", stage.folder)
    elif name == "aim":  # a run that was killed is still locked
        tracker = trackers.AimTracker(stage.title, experiment=stage.project, run_hash=earlier, force_resume=True)
    elif name == "wandb":
        tracker = trackers.WandBTracker(stage.project, name=stage.title, config=plain, id=earlier, resume="allow")
    else:
        resume = "allow" if earlier else "never"
        tracker = trackers.TrackioTracker(stage.project, name=earlier or stage.title, config=plain, resume=resume)
    tracker.start()
    if name in ("tensorboard", "aim"):
        tracker.store_init_configuration(plain)
    return tracker


@contextmanager
def _surviving(name: str) -> Iterator[None]:
    """Hours of training must not be lost to a dashboard."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except Exception as error:  # noqa: BLE001
        _active.pop(name, None)
        log.warning("%s failed, and is switched off for this stage: %r", name, error)
