"""The listening loss and the belief term, against stock transformers."""

from dataclasses import replace
from random import Random

import pytest
import torch

from foresight.algorithms.belief import belief_gains, centred
from foresight.algorithms.rewards import Rewards
from foresight.algorithms.sample import Sample, dialogues_of
from foresight.config.settings import (
    ChatSettings,
    ForesightSettings,
    PlaySettings,
    RewardSettings,
    RuntimeSettings,
    TrainSettings,
)
from foresight.models.loading import load_chat, load_model, prepare_for_training
from foresight.models.scoring import Scorer
from foresight.models.weights import snapshot
from foresight.rollout.lineup import FROZEN, LEARNER, Lineup
from foresight.rollout.play import play
from foresight.rollout.players.scripted import ScriptedPlayer
from foresight.training.data.samples import make_samples
from foresight.training.data.trainset import label
from tests.games.tables import task_of
from tests.oracle import gradient_of, relative_error, stock_logprobs, stock_model, take_gradient
from tests.training.samples import trainer_for

GAMES = {"RSA": ["rsa.objects=4", "rsa.features=3"], "WordTaboo": ["taboo.max_turns=3"], "Chameleon": []}


def table(policy, game, script="scripted", budget=999, **play_settings):
    """Scripts play in the policy's name, so that the games make sense."""
    task, chat = (
        task_of(game, *GAMES[game], "taboo.frequent_words=null", "rsa.rational_rounds=null"),
        load_chat(policy.base, ChatSettings()),
    )
    scorer = Scorer(prepare_for_training(load_model(policy, RuntimeSettings()), RuntimeSettings()), 1.0, budget)
    instances = task.games[0].instances(task.settings[game], "train", 2, Random(0))
    matches = Lineup(task, PlaySettings(plays=2, **play_settings)).matches(instances, 4, 0, 1)
    episodes = play(task, matches, dict.fromkeys([LEARNER, FROZEN], ScriptedPlayer(script)))
    rows = label(episodes, chat, Rewards(task, RewardSettings()), LEARNER, 1.0, lambda: scorer)
    return task, chat, scorer, make_samples(rows, TrainSettings(), episodes)


@pytest.mark.parametrize("game", GAMES)
def test_each_turn_of_a_hearer_is_asked_on_a_branch_that_leaves_its_row_alone(backbone, game):
    task, chat, scorer, samples = table(backbone("qwen3"), game)
    rows = [list(sample.span.row) for sample in samples]
    spans = trainer_for(scorer, TrainSettings(), task=task, chat=chat).policy.secret_spans(dialogues_of(samples))
    assert rows == [sample.span.row for sample in samples]
    for sample in samples:
        played = task.start(sample.episode.instance, sample.episode.seed)
        hearer, answer = {
            "RSA": lambda g: ("listener", " ".join(g.instance.target)),
            "WordTaboo": lambda g: ("defender", g.target),
            "Chameleon": lambda g: (g.chameleon, g.word),
        }[game](played)
        assert (sample in spans) == (sample.role == hearer)
        if sample in spans:
            span, own = spans[sample], chat.decode(sample.span.row[: sample.span.start])
            assert chat.decode(span.reply).strip() == answer
            before = chat.decode(span.row[: span.start]).strip()
            if game == "Chameleon":
                before = "".join(before.rsplit("\nWhat is the word?", 1))
            assert before == own + played.secret_to_find().lead


@pytest.mark.parametrize("budget", [150, 9999])
def test_the_listening_loss_is_the_cross_entropy_of_the_secret(backbone, budget):
    task, chat, scorer, samples = table(backbone("llama3"), "RSA", "literal", budget)
    trainer = trainer_for(scorer, TrainSettings(listening=0.7, beta=0), task=task, chat=chat)
    stock, spans = stock_model(backbone("llama3")), trainer.policy.secret_spans(dialogues_of(samples)).values()
    truth = -sum(stock_logprobs(stock, span).sum() for span in spans) / len(spans)
    for number, sample in enumerate(samples):
        sample.advantage = (-1) ** number
    reinforce = sum(s.advantage * stock_logprobs(stock, s.span).sum() for s in samples) / sum(s.weight for s in samples)
    assert trainer.add_gradient(samples)["listening_loss"] == pytest.approx(truth.item(), rel=1e-4)
    assert relative_error(take_gradient(scorer.model), gradient_of(0.7 * truth - reinforce, stock)) < 1e-4


def test_a_role_that_is_not_trained_is_not_asked_to_listen(backbone):
    task, chat, scorer, samples = table(backbone("llama3"), "RSA", "literal", roles=["speaker"])
    trainer = trainer_for(scorer, TrainSettings(listening=0.7), task=task, chat=chat)
    assert trainer.policy.secret_spans(dialogues_of(samples))
    assert "listening_loss" not in trainer.add_gradient([sample for sample in samples if sample.trained])


@pytest.mark.parametrize(("game", "script", "sign"), [("RSA", "literal", 1), ("WordTaboo", "scripted", -1)])
def test_belief_is_the_change_in_the_frozen_hearers_log_prob(backbone, game, script, sign):
    policy, speaker = backbone("llama3"), "speaker" if game == "RSA" else "attacker"
    task, chat, scorer, samples = table(policy, game, script, roles=[speaker])
    raw = ForesightSettings(term="belief", form="published", eta=1)
    trainer = trainer_for(scorer, TrainSettings(), raw, task=task, chat=chat)
    # With its adapter at zero, the frozen partner is the base model.
    trainer.policy.frozen = {name: torch.zeros_like(weight) for name, weight in snapshot(scorer.model).items()}
    trainer.add_gradient([sample for sample in samples if sample.trained])

    base, spans = stock_model(replace(policy, checkpoint=None)), trainer.policy.secret_spans(dialogues_of(samples))
    first, second = dialogues_of(samples)[:2]  # two plays of one instance
    for number in range(min(len(first), len(second)) // 2):
        beliefs = [[0, *(stock_logprobs(base, spans[t]).sum().item() for t in d[1::2])] for d in (first, second)]
        gains = [own[number + 1] - own[number] for own in beliefs]
        assert first[2 * number].foresight == pytest.approx(sign * (gains[0] - gains[1]), abs=1e-3)
    assert any(abs(sample.foresight) > 0.01 for sample in samples)


def test_a_vote_made_at_the_same_time_moves_no_belief_until_it_can_be_heard():
    def turn(index, role, number):
        return Sample("0", "g", "x", role, index, number, number == 2, "", 0, 1, 0, 1, None, None, None)

    clue, own_clue, vote, own_vote, guess = turns = [*map(turn, range(5), "ahahh", [1, 1, 2, 2, 3])]
    gains = belief_gains(turns, {own_clue: -5, own_vote: -3, guess: -2.5})
    assert gains == {clue: -5, vote: 0.5}
    assert centred(gains) == {clue: 0, vote: 0}  # neither has a peer


@pytest.mark.parametrize("flag", ["--set=train.listening=1", "--set=sft.listening=1", "--algo=belief"])
def test_a_game_without_a_secret_is_refused(refused, quick, flag):
    assert "IPD has none" in refused("train", "tiny", "IPD", *quick, flag)
