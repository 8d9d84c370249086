"""The shell around everything that loops: it resumes, logs each step, saves by the clock, and stops politely."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from foresight.io.files import Record, atomic
from foresight.runtime import ranks, stopping
from foresight.runtime.garbage import collecting_only_new_objects
from foresight.runtime.progress import MetricsLog, progress_bar


class Loop(ABC):
    """A loop takes steps until it has spent its budget, and can hand over all that it needs to go on."""

    title: str  # of the progress bar
    unit = "step"  # of the budget
    shown: tuple[str, ...]  # the metrics beside the bar
    budget: int
    steps = 0

    @property
    def spent(self) -> int:
        """Returns how much of the budget is gone."""
        return self.steps

    @property
    def finished(self) -> bool:
        """Tells whether there is no step left to take."""
        return self.spent >= self.budget

    def begin(self) -> None:  # noqa: B027 (most loops have nothing to do first)
        """Runs before the first step, and not when the loop is resumed."""

    def end(self) -> None:  # noqa: B027
        """Runs when the loop is left, whether it is finished or not."""

    @abstractmethod
    def step(self) -> dict[str, float]:
        """Takes the next step, counts it in `steps`, and returns its metrics."""

    @abstractmethod
    def state_dict(self) -> Record:
        """Returns all that a resumed loop needs, as plain data and tensors."""

    @abstractmethod
    def load_state_dict(self, state: Record) -> None:
        """Takes back what `state_dict` returned."""


@dataclass(frozen=True)
class Shell:
    """This runs a loop that logs to `folder` and keeps its state in `work`."""

    folder: Path
    work: Path
    save_seconds: float

    def run(self, loop: Loop) -> None:
        """Runs the loop to its end, from its last saved step if it has one."""
        path = self.work / "state.pt"
        if saved := ranks.from_first(lambda: path if path.exists() else None):
            # The file is mapped, so that a machine's processes share one copy. A loop copies what it keeps of it.
            loop.load_state_dict(torch.load(saved, "cpu", weights_only=True, mmap=True))
        else:
            loop.begin()
        try:
            self._take_steps(loop, path)
        finally:
            loop.end()

    def _take_steps(self, loop: Loop, path: Path) -> None:
        with self.watching(loop.title, loop.budget, loop.shown, loop.steps, loop.spent, loop.unit) as watch:
            while not loop.finished:
                metrics = loop.step()
                watch.report(loop.steps, loop.spent, metrics)
                if watch.must_save():
                    state = loop.state_dict()  # which may take every process
                    if ranks.is_first():
                        with atomic(path) as scratch:
                            torch.save(state, scratch)
                    watch.saved()

    @contextmanager
    def watching(
        self, title: str, budget: int, shown: tuple[str, ...], steps: int, spent: int, unit: str = "step"
    ) -> Iterator["Watch"]:
        """Opens the log and the progress bar, and holds signals back. TRL's loop, which `run` cannot drive, uses it."""
        with progress_bar(title, budget, unit, spent) as bar, stopping.deferred(), collecting_only_new_objects():
            yield Watch(MetricsLog(self.folder, steps), bar, budget, shown, self.save_seconds)


class Watch:
    """This reports a loop's steps, and tells it when to save."""

    def __init__(self, log: MetricsLog, bar: Any, budget: int, shown: tuple[str, ...], save_seconds: float) -> None:
        self._log, self._bar, self._budget, self._shown, self._every = log, bar, budget, shown, save_seconds
        self._saved_at, self._stopping = time.monotonic(), False

    def report(self, step: int, spent: int, metrics: dict[str, float]) -> None:
        """Logs a step, and moves the bar."""
        self._log.write(step, metrics)
        self._bar.set_postfix({name: metrics[name] for name in self._shown if name in metrics}, refresh=False)
        self._bar.update(min(spent, self._budget) - self._bar.n)

    def must_save(self) -> bool:
        """Tells whether any process's clock says so, or any was asked to stop."""
        wishes = ranks.gather((time.monotonic() - self._saved_at >= self._every, stopping.requested()))
        self._stopping = any(stop for _, stop in wishes)
        return any(map(any, wishes))

    def saved(self) -> None:
        """Restarts the clock. If a process was asked to stop, all of them now do."""
        self._saved_at = time.monotonic()
        if self._stopping:
            ranks.gather(None)  # none leaves before the first has saved
            raise KeyboardInterrupt
