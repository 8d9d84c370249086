"""Copies of the metrics for TensorBoard, Aim, Weights & Biases or Trackio, through accelerate."""

import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

_PROJECT = "foresight"
_active: dict[str, Any] = {}


@contextmanager
def tracking(names: Sequence[str], folder: Path, settings: Mapping[str, Any]) -> Iterator[None]:
    """Opens these trackers for the stage in `folder`, for the length of the block."""
    plain = {key: value if isinstance(value, int | float | str) else str(value) for key, value in settings.items()}
    for name in names:
        with _surviving(name):
            _active[name] = _make(name, folder)
            _active[name].start()
            _active[name].store_init_configuration(plain)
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


def _make(name: str, folder: Path) -> Any:
    from accelerate.tracking import LOGGER_TYPE_TO_CLASS

    kind, title = LOGGER_TYPE_TO_CLASS[name], "/".join(folder.parts[-4 if "iteration-" in folder.name else -3 :])
    if name == "tensorboard":
        return kind("tensorboard", folder)
    return kind(title) if name == "aim" else kind(_PROJECT, name=title)


@contextmanager
def _surviving(name: str) -> Iterator[None]:
    """Hours of training must not be lost to a dashboard."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except Exception as error:  # noqa: BLE001
        _active.pop(name, None)
        logging.getLogger(_PROJECT).warning("%s failed, and is switched off for this stage: %r", name, error)
