from random import Random

import pytest
import torch

from foresight.config.settings import RuntimeSettings
from foresight.models.loading import load_model, prepare_for_training
from foresight.models.scoring import Scorer, Span
from foresight.training.data.trainset import LabelledTurn, SeatRow
from tests.oracle import stock_logprobs


@pytest.fixture
def scorer_for():
    def make(policy, temperature=1.0, budget=999, **settings):
        runtime = RuntimeSettings(**settings)
        return Scorer(prepare_for_training(load_model(policy, runtime), runtime), temperature, budget)

    return make


@pytest.fixture
def rows_for():
    """Zero-sum games of unequal length. `drift` moves each turn's sampler log-probs, so that some are clipped."""

    @torch.no_grad()
    def make(stock, temperature=1.0, drift=0.0, lengths=(5, 2, 4, 1)):
        rng, rows = Random(0), []
        for game, length in enumerate(lengths):
            for seat, role in enumerate("ab"[:length]):
                ids, turns, reward = list(range(20, 30)), [], (-1.0) ** (game + seat)
                for index in range(seat, length, 2):
                    prompt, reply = ([rng.randrange(10, 300) for _ in range(rng.randint(1, 6))] for _ in "pr")
                    ids += prompt + reply
                    span = Span(ids, len(ids) - len(reply), len(ids))
                    turn = LabelledTurn(
                        index=index,
                        round=index // 2 + 1,
                        start=span.start,
                        end=span.end,
                        text="",
                        discounted_return=reward * 0.8 ** ((length - 1) // 2 - index // 2),
                        logprobs=(stock_logprobs(stock, span, temperature) + rng.uniform(-drift, drift)).tolist(),
                    )
                    turns.append(turn)
                facts = {
                    "game": "any",
                    "group": str(game // 2),
                    "outcome": "over",
                    "precision": "float32",
                    "decay": 0.8,
                }
                rows.append(
                    SeatRow(episode=str(game), role=role, reward=reward, weight=1, input_ids=ids, turns=turns, **facts)
                )
        return rows

    return make
