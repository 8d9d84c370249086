"""The trainset as the trainer sees it: turns with advantages, in batches of whole episodes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from random import Random

import torch
from torch import Tensor

from foresight.config.settings import TrainSettings
from foresight.models.scoring import Span
from foresight.training.trainset import LabelledTurn, SeatRow


@dataclass(eq=False)
class Sample:
    span: Span
    row: SeatRow
    turn: LabelledTurn
    weight: float
    sampled: Tensor  # the sampler's log-probs
    reference: Tensor
    advantage: float = 0.0
    foresight: float = 0.0  # eta F, as of the sample's latest step
    episode: "list[Sample]" = field(default_factory=list, repr=False)  # all its samples, the untrained ones too

    @property
    def role(self) -> str:
        return self.row.role

    @property
    def round(self) -> int:
        return self.turn.round

    @property
    def simultaneous(self) -> bool:
        return self.turn.simultaneous


def make_samples(rows: Iterable[SeatRow], settings: TrainSettings) -> list[Sample]:
    """In the order of play, as yet without advantages. Until it is replaced, a sample's reference is its sampler."""
    episodes: dict[str, list[Sample]] = defaultdict(list)
    for row in rows:
        for turn, span in zip(row.turns, row.spans, strict=True):
            weight = row.weight * (len(span) if settings.turn_weight == "tokens" else 1)
            sampled, episode = torch.tensor(turn.logprobs), episodes[row.episode]
            episode.append(Sample(span, row, turn, weight, sampled, sampled, episode=episode))
    for episode in episodes.values():
        episode.sort(key=lambda sample: sample.turn.index)
    return [sample for episode in episodes.values() for sample in episode]


def episodes_of(samples: Iterable[Sample]) -> list[list[Sample]]:
    return list({sample.row.episode: sample.episode for sample in samples}.values())


def make_steps(samples: Sequence[Sample], settings: TrainSettings, rng: Random) -> list[list[Sample]]:
    """The trained samples. The plays of one instance stay side by side, because they share their prompts."""
    groups: dict[str, list[list[Sample]]] = defaultdict(list)
    for episode in episodes_of(sample for sample in samples if sample.weight):
        groups[episode[0].row.group].append([sample for sample in episode if sample.weight])
    steps: list[list[Sample]] = []
    for _ in range(settings.epochs):
        steps.append([])
        for group in rng.sample(list(groups.values()), len(groups)):
            for trained in group:
                if len(steps[-1]) >= settings.turns_per_step:
                    steps.append([])
                steps[-1] += trained
    return steps
