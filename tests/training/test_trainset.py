from random import Random

import pytest

from foresight.algorithms.rewards import Rewards
from foresight.config.schema import Config
from foresight.config.settings import ChatSettings, PlaySettings, RewardSettings
from foresight.errors import UserError
from foresight.games import Task
from foresight.games.taboo.game import Taboo, TabooSettings
from foresight.models.loading import fingerprint, load_chat
from foresight.rollout.lineup import Lineup
from foresight.rollout.play import play
from foresight.rollout.players.model import load_player
from foresight.rollout.players.scripted import ScriptedPlayer
from foresight.training.data.encode import imitation_examples, seat_spans
from foresight.training.data.trainset import balanced, label
from tests.backbones import BACKBONES
from tests.oracle import stock_logprobs, stock_model

TASK = Task({"WordTaboo": TabooSettings(max_turns=3, wordings=3)})
CONTEXT = 300  # holds the rules and two exchanges, but not always three


def games(player, scripted_share=0.0):
    instances = Taboo.instances(TabooSettings(), "train", 8, Random(0))
    matches = Lineup(TASK, PlaySettings(plays=2, scripted_share=scripted_share)).matches(instances, 8, 0, 1)
    return play(TASK, matches, {"policy": player, "scripted": ScriptedPlayer()})


def model_player(policy, **chat):
    return load_player("policy", policy, 1.2, Config(chat=ChatSettings(reply_tokens=16, **chat)))


@pytest.fixture
def labelled(backbone, scorer_for):
    def run(episodes, family="llama3", context=4096, **settings):
        policy = backbone(family)
        chat = load_chat(policy.base, ChatSettings(context=context))
        reward = Rewards(TASK, RewardSettings(**settings))
        return list(label(episodes, chat, reward, fingerprint(policy), 1.2, lambda: scorer_for(policy, 1.2)))

    return run


@pytest.mark.parametrize("family", BACKBONES)
def test_sampled_ids_reach_the_rows_unchanged_at_ratio_1(backbone, labelled, family):
    player, stock = model_player(backbone(family)), stock_model(backbone(family))
    episodes = {episode.id: episode for episode in games(player, scripted_share=0.4)}
    rows, sampled = labelled(episodes.values(), family), []
    assert {row.weight for row in rows} == {0, 1}
    for row in rows:
        for turn, span in zip(row.turns, row.spans, strict=True):
            played = episodes[row.episode].turns[turn.index]
            assert played.role == row.role
            assert turn.logprobs == pytest.approx(stock_logprobs(stock, span, 1.2).tolist(), abs=1e-4)
            if played.tokens:
                assert span.reply == played.tokens.reply
                sampled.append(played)
    # The test has teeth only if encoding the text again would have given other ids.
    assert any(player.chat.encode(turn.text) != turn.tokens.reply for turn in sampled)
    assert any(max(turn.tokens.reply) >= len(player.chat.tokenizer) for turn in sampled)


@pytest.mark.parametrize("family", BACKBONES)
def test_sft_and_play_read_the_same_ids(backbone, family):
    """The model's sampler is made to say what the scripted teacher said."""
    player, taught = model_player(backbone(family)), games(ScriptedPlayer())
    lines = {f"{e.id}/{role}": iter(e.turns_of(role)) for e in taught for role in Taboo.roles}

    def recite(samples):
        for sample in samples:
            sample.ids = player.chat.encode_reply(next(lines[sample.request.seat]).text)

    player.sampler._complete = recite
    for teacher, student in zip(taught, games(player), strict=True):
        for role in Taboo.roles:
            from_text = seat_spans(teacher.turns_of(role), player.chat, as_sampled=False)
            assert from_text == seat_spans(student.turns_of(role), player.chat, as_sampled=True)


def test_a_view_that_restarts_gives_several_rows(backbone, labelled):
    stock = stock_model(backbone("llama3"))
    rows = labelled(games(model_player(backbone("llama3"), context=CONTEXT)))
    assert len(rows) > len({(row.episode, row.role) for row in rows})
    assert max(len(row.input_ids) for row in rows) <= CONTEXT
    for row in rows:
        assert row.turns[-1].logprobs == pytest.approx(stock_logprobs(stock, row.spans[-1], 1.2).tolist(), abs=1e-4)


def test_another_models_ids_are_not_trusted(backbone, labelled):
    chat = load_chat(backbone("llama3").base, ChatSettings())
    for row in labelled(games(model_player(backbone("qwen3")))):
        assert [chat.visible_text(span.reply) for span in row.spans] == [turn.text for turn in row.turns]


def test_a_role_without_wins_leaves_finite_weights(labelled):
    lost = [episode for episode in games(ScriptedPlayer()) if episode.outcome == "attacker_wins"]
    rows = labelled(lost, winners_only=True)
    assert {(row.role, row.weight) for row in balanced(lambda: rows)} == {("attacker", 1.0)}


def test_over_long_episodes_are_counted_and_none_left_is_an_error(backbone, labelled, caplog):
    episodes = games(ScriptedPlayer())
    episodes[0].turns[0].observation *= 20
    assert len({row.episode for row in labelled(episodes, context=900)}) == 7
    assert "1 episodes do not fit" in caplog.text
    with pytest.raises(UserError, match="8 episodes do not fit"):
        imitation_examples(episodes, load_chat(backbone("llama3").base, ChatSettings(context=30)))


def test_sft_can_imitate_winners_only(backbone):
    chat, episodes = load_chat(backbone("llama3").base, ChatSettings()), games(ScriptedPlayer())
    imitated = [chat.visible_text(s.reply) for e in imitation_examples(episodes, chat, True) for s in e.spans]
    assert imitated == [t.text for e in episodes for t in e.turns if e.reward(t.role) > 0]
