"""The trainset as the trainer sees it: turns with advantages, in batches of whole episodes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor

from foresight.credit.baselines import Return, advantages
from foresight.credit.foresight import next_replies
from foresight.models.scoring import Span
from foresight.settings import TrainSettings
from foresight.train.trainset import SeatRow


@dataclass(eq=False)
class Move:
    span: Span
    row: SeatRow
    advantage: float
    weight: float
    sampled: Tensor  # the sampler's log-probs
    reference: Tensor
    reply: "Move | None" = None  # the counterpart's next turn


def make_episodes(rows: Sequence[SeatRow], settings: TrainSettings) -> list[list[Move]]:
    """Each episode's trained moves. Until it is replaced, a move's reference is its sampler."""
    turns = [(row, turn, span) for row in rows for turn, span in zip(row.turns, row.spans, strict=True)]
    returns = [Return(t.discounted_return, (r.game, r.role), r.group, t.round, r.weight > 0) for r, t, _ in turns]
    credit = advantages(returns, settings.baseline, settings.group_deviation)
    by_episode: dict[str, dict[int, Move]] = defaultdict(dict)
    for (row, turn, span), advantage in zip(turns, credit, strict=True):
        weight = row.weight * (len(span) if settings.turn_weight == "tokens" else 1)
        sampled = torch.tensor(turn.logprobs)
        by_episode[row.episode][turn.index] = Move(span, row, advantage, weight, sampled, sampled)
    episodes = []
    for by_index in by_episode.values():
        moves = [by_index[index] for index in sorted(by_index)]
        for move, reply in zip(moves, next_replies([move.row.role for move in moves]), strict=True):
            move.reply = None if reply is None else moves[reply]
        episodes.append([move for move in moves if move.weight])
    return [moves for moves in episodes if moves]


def make_steps(episodes: Sequence[list[Move]], settings: TrainSettings, rng: Random) -> list[list[Move]]:
    """The plays of one instance stay side by side, because they share their prompts' computation."""
    groups: dict[str, list[list[Move]]] = defaultdict(list)
    for moves in episodes:
        groups[moves[0].row.group].append(moves)
    steps: list[list[Move]] = []
    for _ in range(settings.epochs):
        steps.append([])
        for group in rng.sample(list(groups.values()), len(groups)):
            for moves in group:
                if len(steps[-1]) >= settings.turns_per_step:
                    steps.append([])
                steps[-1] += moves
    return steps
