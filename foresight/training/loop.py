"""What SFT's and RL's loops share: checkpoints, logs, signals, and stopping a model that has blown up."""

import json
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import torch

from foresight.errors import UserError
from foresight.io import Record, atomic, write_text
from foresight.models.scoring import Scorer, Span
from foresight.models.weights import all_trained, is_sharded
from foresight.records.manifest import METRICS
from foresight.records.migrations import migrate_training_state
from foresight.runtime import log, progress_bar, ranks, stopping
from foresight.runtime.tracking import track

_MOST_GROWTH = 100  # of the largest trained weight, counted from at least 1. Adam moves it by a learning rate a step
_MOST_SKIPPED = 3  # steps in a row


class TrainingLoop(ABC):
    """Takes steps until its budget is spent. Subclasses define a step and the state that a resume needs."""

    title: str  # of the progress bar
    unit = "step"  # of the budget
    shown: tuple[str, ...]  # the metrics beside the bar
    model: Any
    budget: int
    steps = 0

    @property
    def spent(self) -> int:
        """How much of the budget is used."""
        return self.steps

    @property
    def finished(self) -> bool:
        """Whether no step is left."""
        return self.spent >= self.budget

    def begin(self) -> None:  # noqa: B027 (most loops have nothing to do first)
        """Runs before the first step, but not on resume."""

    def end(self) -> None:  # noqa: B027
        """Runs when the loop exits, finished or not."""

    @abstractmethod
    def step(self) -> dict[str, float]:
        """Takes the next step, counts it in `steps`, and returns its metrics."""

    @abstractmethod
    def state_dict(self) -> Record:
        """Returns the state that a resume needs, as plain data and tensors."""

    @abstractmethod
    def load_state_dict(self, state: Record) -> None:
        """Restores the state from `state_dict`."""

    def run(self, folder: Path, work: Path, save_seconds: float) -> None:
        """Trains to the end, logging to `folder`. Checkpoints go to `work`, and a later call resumes from them."""
        checkpointer = Checkpointer(self, work, save_seconds)
        if not checkpointer.restore():
            self.begin()
        log, bar = MetricsLog(folder, self.steps), progress_bar(self.title, self.budget, self.unit, self.spent)
        try:
            with bar, stopping.deferred():
                while not self.finished:
                    metrics = self.step()
                    log.write(self.steps, metrics)
                    bar.set_postfix({name: metrics[name] for name in self.shown if name in metrics}, refresh=False)
                    bar.update(min(self.spent, self.budget) - bar.n)
                    checkpointer.after_step()
        finally:
            self.end()


class Checkpointer:
    """Saves a loop's state periodically and on a stop signal. The state does not depend on the number of processes."""

    def __init__(self, loop: TrainingLoop, work: Path, save_seconds: float) -> None:
        self._loop, self._path, self._every = loop, work / "state.pt", save_seconds
        self._saved_at = time.monotonic()

    def restore(self) -> bool:
        """Loads the last checkpoint, and returns False if there is none."""
        saved = ranks.from_first(self._find)
        if saved:
            # The file is mapped, so that a machine's processes share one copy. A loop copies what it keeps of it.
            self._loop.load_state_dict(torch.load(saved, "cpu", weights_only=True, mmap=True))
        return saved is not None

    def _find(self) -> Path | None:
        migrate_training_state(self._path, self._loop.model)
        return self._path if self._path.exists() else None

    def after_step(self) -> None:
        """Saves if any process is due to. If any was asked to stop, all then raise KeyboardInterrupt."""
        wishes = ranks.gather((time.monotonic() - self._saved_at >= self._every, stopping.requested()))
        if not any(map(any, wishes)):
            return
        state = self._loop.state_dict()  # which may take every process
        if ranks.is_first():
            with atomic(self._path) as scratch:
                torch.save(state, scratch)
        self._saved_at = time.monotonic()
        if any(stop for _, stop in wishes):
            ranks.gather(None)  # none leaves before the first has saved
            raise KeyboardInterrupt


class MetricsLog:
    """Writes one JSON line per step. Lines after `resume_step` are dropped, since those steps run again."""

    def __init__(self, folder: Path, resume_step: int = 0) -> None:
        self.path = folder / METRICS
        lines = self.path.read_text().splitlines(keepends=True) if self.path.exists() else []
        write_text(self.path, "".join(lines[:resume_step]))

    def write(self, step: int, metrics: dict[str, float]) -> None:
        """Appends a step's line, and forwards it to the trackers."""
        with self.path.open("a") as file:
            file.write(json.dumps({"step": step, **metrics}) + "\n")
        track(step, metrics)


class DivergenceCheck:
    """Watches a model through training. One step that is not finite is only skipped, and passes here."""

    def __init__(self, scorer: Scorer, setting: str) -> None:
        """`setting` names the learning rate for the user."""
        self._scorer, self._setting, self._skipped = scorer, setting, 0
        self._weights = list(all_trained(scorer.model).values())
        self._limit = _MOST_GROWTH * max(1.0, self._largest_weight())

    def after_step(self, step: int, gradient_norm: float) -> None:
        """Raises a UserError if the weights have exploded, or if the gradients have stopped being finite."""
        self._skipped = 0 if math.isfinite(gradient_norm) else self._skipped + 1
        if self._skipped:
            log.warning("A step's gradient is not finite, so the weights are left as they were.")
        if self._skipped >= _MOST_SKIPPED:
            self._stop(step, f"{self._skipped} gradients in a row were not finite")
        if not (largest := self._largest_weight()) <= self._limit:
            self._stop(step, f"a weight has grown to {largest:.3g}")

    def probe(self, step: int, spans: Sequence[Span]) -> list[torch.Tensor]:
        """Returns these replies' log-probs, and raises a UserError if the model can no longer score them."""
        found = self._scorer.logprobs(spans)
        if not all(logprobs.isfinite().all() for logprobs in found):
            self._stop(step, "the model's log-probs are no longer finite")
        return found

    def _largest_weight(self) -> float:
        if is_sharded(self._scorer.model):  # under ZeRO-3 no process has them, and the other two checks must do
            return 0.0
        return float(torch.nn.utils.get_total_norm([weight.detach() for weight in self._weights], math.inf))

    def _stop(self, step: int, cause: str) -> NoReturn:
        advice = f"These weights are not saved. Lower {self._setting}."
        raise UserError(f"Training has diverged at step {step}: {cause}. {advice}")
