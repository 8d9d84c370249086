"""What a training loop saves so that it can resume."""

import time
from pathlib import Path

import torch

from foresight.files import Record, atomic


class SavedState:
    def __init__(self, work: Path, every_seconds: float) -> None:
        self._path, self._every = work / "state.pt", every_seconds
        self._saved_at = time.monotonic()

    def load(self) -> Record | None:
        return torch.load(self._path, map_location="cpu", weights_only=True) if self._path.exists() else None

    def save_if_due(self, state: Record) -> None:
        if time.monotonic() - self._saved_at >= self._every:
            with atomic(self._path) as scratch:
                torch.save(state, scratch)
            self._saved_at = time.monotonic()
