import itertools

import pytest
import torch

from foresight.algorithms.critic import Critic
from foresight.config.settings import CriticSettings, TrainSettings
from foresight.training.data.samples import make_samples
from foresight.training.data.trainset import LabelledTurn, SeatRow
from tests.oracle import awkward_spans, stock_model

REWARD = {(0, 0): 1.0, (0, 1): 0.0, (1, 0): -1.0, (1, 1): -0.5}  # after two choices, each 0 or 1 at random


def two_choices(name, choices):
    turns = [
        LabelledTurn(index=n, round=n + 1, start=n, end=n + 1, text="", discounted_return=g, logprobs=[0.0])
        for n, g in enumerate([0.8 * REWARD[choices], REWARD[choices]])
    ]
    facts = {"game": "any", "group": "", "role": "a", "outcome": "over", "precision": "float32", "decay": 0.8}
    return SeatRow(episode=name, reward=REWARD[choices], weight=1, input_ids=choices, turns=turns, **facts)


def one_hot(spans):
    histories = [h for length in range(3) for h in itertools.product([0, 1], repeat=length)]
    places = [[histories.index(tuple(span.row[:end])) for end in (span.start, span.end)] for span in spans]
    return torch.eye(len(histories))[torch.tensor(places)]


def test_the_critic_finds_the_exact_advantages_of_a_small_tree_from_its_memory():
    critic = Critic(one_hot, 7, CriticSettings(width=32, replays=8000, batch=256, learning_rate=2e-3), seed=0)
    rows = [two_choices(str(i), choices) for i, choices in enumerate(REWARD)]
    critic.advantages(make_samples(rows[2:], TrainSettings()))
    critic.advantages(make_samples(rows[:1], TrainSettings()))
    critic.settings = critic.settings.model_copy(update={"replays": 40000})
    found = critic.advantages(make_samples(rows[1:2], TrainSettings()))
    after = {first: (REWARD[first, 0] + REWARD[first, 1]) / 2 for first in (0, 1)}
    assert found == pytest.approx([0.8 * (after[0] - after[1]) / 2, REWARD[0, 1] - after[0]], abs=0.08)


@pytest.mark.parametrize("family", ["gemma2", "gpt2", "bloom"])
def test_features_are_the_stock_models_last_states(backbone, scorer_for, family):
    stock, spans = stock_model(backbone(family)), awkward_spans()
    for span, found in zip(spans, scorer_for(backbone(family), budget=60).features(spans), strict=True):
        states = stock(input_ids=torch.tensor([span.row]), output_hidden_states=True).hidden_states[-1][0].float()
        truth = torch.stack([states[span.start - 1], states[span.start : span.end].mean(0)])
        assert torch.allclose(found, truth, atol=1e-4)
