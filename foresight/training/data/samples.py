"""From the trainset's rows to samples with advantages and reference log-probs, and from those to batches."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from random import Random

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from foresight.algorithms.base import Baseline
from foresight.algorithms.branch import PlayoutReturns
from foresight.algorithms.sample import Sample, dialogues_of
from foresight.config.settings import TrainSettings
from foresight.episode import Credit, Episode
from foresight.errors import UserError
from foresight.io import Record, atomic, chunks
from foresight.models.scoring import Scorer, Span
from foresight.runtime import ranks
from foresight.training.data.trainset import LabelledTurn, SeatRow

_CHUNK = 4096  # turns that are in memory at a time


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
    return fields | {"episode_id": row.episode, "weight": row.weight * length}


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
