"""What a training loop saves so that it can resume."""

import time
from collections.abc import Callable
from pathlib import Path

import torch

from foresight.io.files import Record, atomic
from foresight.runtime import ranks, stopping


class SavedState:
    def __init__(self, work: Path, every_seconds: float) -> None:
        self._path, self._every = work / "state.pt", every_seconds
        self._saved_at = time.monotonic()

    def load(self) -> Record | None:
        return ranks.from_first(self._read)

    def _read(self) -> Record | None:
        return torch.load(self._path, map_location="cpu", weights_only=True) if self._path.exists() else None

    def save_if_due(self, collect: Callable[[], Record], **more: object) -> None:
        """It is also due if any process was told to stop, and then all of them do."""
        wishes = ranks.gather((time.monotonic() - self._saved_at >= self._every, stopping.requested()))
        if any(map(any, wishes)):
            state = collect() | more  # which may take every process
            if ranks.is_first():
                with atomic(self._path) as scratch:
                    torch.save(state, scratch)
            self._saved_at = time.monotonic()
        if any(stop for _, stop in wishes):
            ranks.gather(None)  # none leaves before the first has saved
            raise KeyboardInterrupt
