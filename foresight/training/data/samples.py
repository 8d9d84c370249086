"""From the trainset's rows to samples with advantages and reference log-probs, and from those to batches.

Baselines and shuffling need all samples at once, but only a few numbers of each, so tokens can stay on disk.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from random import Random
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from pydantic import BaseModel
from safetensors.torch import load_file, save_file
from torch import Tensor

from foresight.algorithms.base import Baseline
from foresight.algorithms.branch import PlayoutReturns
from foresight.algorithms.sample import Sample, dialogues_of
from foresight.config.settings import TrainSettings
from foresight.episode import Credit, Episode
from foresight.errors import UserError
from foresight.io import Record, atomic, chunks, parse_line
from foresight.models.scoring import Scorer, Span
from foresight.runtime import ranks
from foresight.training.data.trainset import LabelledTurn, SeatRow

_CHUNK = 4096  # turns that are in memory at a time
M = TypeVar("M", bound=BaseModel)
_KEPT = 1024  # of the lines that were read last, since a step asks for each several times


def make_samples(rows: Iterable[SeatRow], settings: TrainSettings, episodes: Iterable[Episode] = ()) -> list[Sample]:
    """Returns the rows' turns in the order of play. Until it is replaced, a sample's reference is its sampler."""
    dialogues: dict[str, list[Sample]] = defaultdict(list)
    by_id = {episode.id: episode for episode in episodes}
    for row in rows:
        dialogue, episode = dialogues[row.episode], by_id.get(row.episode)
        for turn, span in zip(row.turns, row.spans, strict=True):
            sampled = torch.tensor(turn.logprobs)
            tensors: Record = {"text": turn.text, "span": span, "sampled": sampled, "reference": sampled}
            dialogue.append(Sample(**plain_fields(row, turn, settings), **tensors, episode=episode, dialogue=dialogue))
    return in_order_of_play(dialogues.values())


def plain_fields(row: SeatRow, turn: LabelledTurn, settings: TrainSettings) -> Record:
    """Returns those of a sample's fields that take no room to speak of."""
    fields = {name: getattr(row, name) for name in ("game", "group", "role", "reward", "decay", "precision")}
    fields |= {name: getattr(turn, name) for name in ("index", "round", "simultaneous", "discounted_return")}
    length = turn.end - turn.start if settings.turn_weight == "tokens" else 1
    return fields | {"episode_id": row.episode, "weight": row.weight * length * (not turn.context_only)}


def in_order_of_play(dialogues: Collection[list[Sample]]) -> list[Sample]:
    """Sorts each dialogue, and returns all their samples."""
    for dialogue in dialogues:
        dialogue.sort(key=lambda sample: sample.index)
    return [sample for dialogue in dialogues for sample in dialogue]


def assign_advantages(samples: Sequence[Sample], baseline: Baseline, playouts: PlayoutReturns | None = None) -> None:
    """Gives each sample the advantage that the baseline finds for it."""
    if playouts:
        for sample in samples:
            sample.playout_return = playouts[sample.episode_id, sample.index]
    found = baseline.advantages(samples)
    if isinstance(found, dict) or not hasattr(found, "__len__") or len(found) != len(samples):
        raise UserError(f"{type(baseline).__name__}.advantages must return a list with a number for each sample.")
    for sample, advantage in zip(samples, found, strict=True):
        sample.advantage = finite(advantage, f"{type(baseline).__name__}.advantages")


def finite(value: float, origin: str) -> float:
    """Refuses what a part returned in place of a number, since every step would then be skipped."""
    if not hasattr(value, "__float__") or not math.isfinite(value):
        raise UserError(f"{origin} returned {value!r}, not a finite number.")
    return float(value)


def make_batches(samples: Sequence[Sample], settings: TrainSettings, rng: Random) -> list[list[Sample]]:
    """Shuffles the trained samples into a batch for each optimizer step.

    The plays of one instance stay side by side, because they share their prompts.
    """
    groups: dict[str, list[list[Sample]]] = defaultdict(list)
    for dialogue in dialogues_of(sample for sample in samples if sample.trained):
        groups[dialogue[0].group].append([sample for sample in dialogue if sample.trained])
    batches: list[list[Sample]] = []
    for _ in range(settings.epochs if groups else 0):
        batches.append([])
        for group in rng.sample(list(groups.values()), len(groups)):
            for trained in group:
                if len(batches[-1]) >= settings.turns_per_step:
                    batches.append([])
                batches[-1] += trained
    return batches


def with_credit(episodes: Iterable[Episode], samples: Iterable[Sample]) -> Iterator[Episode]:
    """Writes each trained turn's credit and each measured belief into its episode, for people to read."""
    turns = {(turn.episode_id, turn.index): turn for dialogue in dialogues_of(samples) for turn in dialogue}
    for episode in episodes:
        for index, turn in enumerate(episode.turns):
            sample = turns.get((episode.id, index))
            turn.belief = sample.belief if sample else None
            if sample and sample.trained:
                turn.credit = Credit(**{name: getattr(sample, name) for name in Credit.model_fields})
        yield episode


def reference_logprobs(spans: Iterable[Span], load_scorer: Callable[[], Scorer], work: Path) -> list[Tensor]:
    """Returns the reference's log-probs of the spans, which are kept in `work` for a run that resumes."""
    path = work / "reference.safetensors"
    logprobs = ranks.from_first(lambda: load_file(path)["logprobs"] if path.exists() else None)
    if logprobs is not None:
        return list(logprobs.split([len(span) for span in spans]))
    scorer, lengths, parts = load_scorer(), list[int](), []
    for chunk in chunks(spans, _CHUNK):
        lengths += map(len, chunk)
        parts.append(torch.cat(scorer.logprobs(chunk, "reference")))
    logprobs = torch.cat(parts)
    with atomic(path) as scratch:
        save_file({"logprobs": logprobs}, scratch)
    return list(logprobs.split(lengths))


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
