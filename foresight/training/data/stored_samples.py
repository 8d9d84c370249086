"""A trainset's samples, whose tokens and episodes stay on disk until they are asked for.

Baselines and shuffling need all samples at once, but only a few numbers of each.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from pydantic import BaseModel
from torch import Tensor

from foresight.algorithms.sample import Sample
from foresight.config.settings import TrainSettings
from foresight.episode import Episode
from foresight.io import parse_line
from foresight.models.scoring import Span
from foresight.training.data.samples import in_order_of_play, plain_fields
from foresight.training.data.trainset import SeatRow

M = TypeVar("M", bound=BaseModel)
_KEPT = 1024  # of the lines that were read last, since a step asks for each several times


class _Lines(Generic[M]):
    def __init__(self, model: type[M], path: Path) -> None:
        self.model, self.path = model, path

    def __iter__(self) -> Iterator[tuple[int, M]]:
        """Yields each record after its offset."""
        offset = 0
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                yield offset, parse_line(self.model, line, f"{self.path}, line {number}")
                offset += len(line)

    def at(self, offset: int) -> M:
        with self.path.open("rb") as file:
            file.seek(offset)
            return parse_line(self.model, file.readline(), str(self.path))


class _Reply(NamedTuple):
    text: str
    span: Span
    sampled: Tensor


class _Files:
    def __init__(self, trainset: Path, games: Path | None) -> None:
        self.rows, self._games = _Lines(SeatRow, trainset), _Lines(Episode, games) if games else None
        self._offsets = {episode.id: offset for offset, episode in self._games or ()}
        self.replies = functools.lru_cache(_KEPT)(self._replies)
        self.episode = functools.lru_cache(_KEPT)(self._episode)

    def _replies(self, offset: int) -> dict[int, _Reply]:
        row = self.rows.at(offset)
        turns = zip(row.turns, row.spans, strict=True)
        return {turn.index: _Reply(turn.text, span, torch.tensor(turn.logprobs)) for turn, span in turns}

    def _episode(self, name: str) -> Episode | None:
        return self._games.at(self._offsets[name]).as_text() if self._games and name in self._offsets else None


class _OnDisk:
    """Stands for a field that is read whenever it is asked for, unless a value has been assigned to it."""

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read = read

    def __get__(self, sample: Any, kind: type) -> Any:
        return self if sample is None else self._read(sample)


class _StoredSample(Sample):
    text: Any = _OnDisk(lambda sample: sample.reply.text)
    span: Any = _OnDisk(lambda sample: sample.reply.span)
    sampled: Any = _OnDisk(lambda sample: sample.reply.sampled)
    reference: Any = _OnDisk(lambda sample: sample.reply.sampled)
    episode: Any = _OnDisk(lambda sample: sample.files.episode(sample.episode_id))

    def __init__(self, files: _Files, offset: int, **fields: Any) -> None:
        self.files, self.offset = files, offset
        for name, value in fields.items():
            setattr(self, name, value)

    @property
    def reply(self) -> _Reply:
        return self.files.replies(self.offset)[self.index]


def stored_samples(trainset: Path, games: Path | None, settings: TrainSettings) -> list[Sample]:
    """Returns what `make_samples` would for these files."""
    files, dialogues = _Files(trainset, games), defaultdict[str, list[Sample]](list)
    for offset, row in files.rows:
        dialogue = dialogues[row.episode]
        for turn in row.turns:
            dialogue.append(_StoredSample(files, offset, dialogue=dialogue, **plain_fields(row, turn, settings)))
    return in_order_of_play(dialogues.values())
