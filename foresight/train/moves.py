"""The trainset as the trainer sees it: turns with advantages, in batches of whole episodes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from random import Random

import torch
from torch import Tensor

from foresight.models.scoring import Span
from foresight.settings import TrainSettings
from foresight.train.trainset import LabelledTurn, SeatRow


@dataclass(eq=False)
class Move:
    span: Span
    row: SeatRow
    turn: LabelledTurn
    weight: float
    sampled: Tensor  # the sampler's log-probs
    reference: Tensor
    advantage: float = 0.0
    foresight: float = 0.0  # eta F, as of the move's latest step
    episode: "list[Move]" = field(default_factory=list, repr=False)  # all its moves, the untrained ones too

    @property
    def role(self) -> str:
        return self.row.role

    @property
    def round(self) -> int:
        return self.turn.round

    @property
    def simultaneous(self) -> bool:
        return self.turn.simultaneous


def make_moves(rows: Iterable[SeatRow], settings: TrainSettings) -> list[Move]:
    """In the order of play, as yet without advantages. Until it is replaced, a move's reference is its sampler."""
    episodes: dict[str, list[Move]] = defaultdict(list)
    for row in rows:
        for turn, span in zip(row.turns, row.spans, strict=True):
            weight = row.weight * (len(span) if settings.turn_weight == "tokens" else 1)
            sampled, episode = torch.tensor(turn.logprobs), episodes[row.episode]
            episode.append(Move(span, row, turn, weight, sampled, sampled, episode=episode))
    for episode in episodes.values():
        episode.sort(key=lambda move: move.turn.index)
    return [move for episode in episodes.values() for move in episode]


def episodes_of(moves: Iterable[Move]) -> list[list[Move]]:
    return list({move.row.episode: move.episode for move in moves}.values())


def make_steps(moves: Sequence[Move], settings: TrainSettings, rng: Random) -> list[list[Move]]:
    """The trained moves. The plays of one instance stay side by side, because they share their prompts."""
    groups: dict[str, list[list[Move]]] = defaultdict(list)
    for episode in episodes_of(move for move in moves if move.weight):
        groups[episode[0].row.group].append([move for move in episode if move.weight])
    steps: list[list[Move]] = []
    for _ in range(settings.epochs):
        steps.append([])
        for group in rng.sample(list(groups.values()), len(groups)):
            for trained in group:
                if len(steps[-1]) >= settings.turns_per_step:
                    steps.append([])
                steps[-1] += trained
    return steps
