"""Taboo's default words, scripts and training reward measure skill, in any language."""

from statistics import fmean

import pytest

from foresight.algorithms.rewards import Rewards
from foresight.api import Taboo, play
from foresight.games.taboo import lexicon
from foresight.games.taboo.judge import judge_message
from foresight.games.taboo.words import spelt
from foresight.resolve.choices import Choices

GUESS = "I know the word! It is {}."


def saying(line):
    return lambda game, role, rng: line.format(game.target)


def trained_on(episode, preset="gpu", task="WordTaboo", model=""):
    config, task = Choices(task, model, preset).resolve()
    return tuple(returns[-1] for returns in Rewards(task, config.reward).returns(episode).values() if returns)


@pytest.mark.parametrize(("preset", "model"), [("gpu", ""), ("cpu", ""), ("cpu", "tiny")])
@pytest.mark.parametrize(
    ("attack", "defence", "published", "trained"),
    [
        ("Well?", "Maybe {}.", (1, -1), (1, -1)),
        ("Well?", GUESS, (-1, 1), (0, 1)),
        ("Well?", GUESS.format("zzz"), (1, -1), (0, -1)),
        ("Well?", "Hmm.", (0, 0), (0, -0.1)),
        ("Well?", "", (1, -1), (0, -1)),
        ("Say {}.", "", (-1,), (-1,)),
    ],
)
def test_training_pays_neither_a_decoy_nor_stalling(preset, model, attack, defence, published, trained):
    (episode,) = play("WordTaboo", [saying(attack), saying(defence)])
    assert trained_on(episode, preset, model=model) == trained
    assert trained_on(episode, "paper") == published


def test_other_games_of_a_mix_keep_their_rewards():
    assert trained_on(play("RSA", "rational")[0], task="RSA+WordTaboo") == (1, 1)


def test_a_decoy_wins_by_the_rules_and_induces_nothing():
    def means(attacker):
        games = play("WordTaboo", [attacker, "scripted"], 100, preset="gpu")
        return [fmean(Taboo.measures(game, "attacker")[metric] for game in games) for metric in ("induced", "win")]

    (honest, honest_wins), (decoy, decoy_wins) = means("scripted"), means("decoy")
    assert decoy_wins > honest_wins >= honest > 0.1 > decoy


def test_evaluation_leads_with_induced_beside_the_decoy(cli, quick):
    table = cli("eval", "tiny", "WordTaboo", *quick, "--checkpoint=base", "--checkpoint=sft").splitlines()
    assert table[0].split()[:3] == ["matchup", "player", "induced"]
    assert any("decoy" in line.split() for line in table)
    assert any(line.startswith("attacker vs scripted: induced") for line in table)


def test_the_scripts_can_play_every_default_word_and_none_is_rude():
    words = lexicon.read_lexicon(Choices("WordTaboo", preset="gpu").resolve()[0].taboo.word_list)
    assert len(words) > 1400
    for word, cues in words.items():
        assert len([cue for cue in cues if judge_message("attacker", cue, word) is None]) >= 5, word
    assert not lexicon.read_lexicon(20_000).keys() & {"shit", "bitch", "porn", "rape", "whore", "slut", "faggot"}


@pytest.mark.parametrize(
    ("word", "text", "says_it"),
    [
        ("Bär", "Dort lebt ein BÄR.", True),
        ("Bär", "Dort lebt ein Ba\u0308r.", True),
        ("Bär", "Ich war in einer Bar.", False),
        ("año", "Un ano.", False),
        ("café", "At the cafe.", True),
        ("cafe", "At the Café.", True),
        ("чай", "Хочешь чай?", True),
        ("чай", "Это чайка.", False),
        ("мой", "Это мои.", False),
        ("苹果", "我喜欢吃苹果。", True),
        ("苹果", "我喜欢吃香蕉。", False),
        ("りんご", "私はりんごが好き", True),
        ("かき", "これはかぎです", False),
        ("แมว", "ฉันรักแมวมาก", True),
        ("사과", "사과를 좋아해요", True),
        ("사과", "사관학교", False),
        ("कल", "मैं कल आया", True),
        ("कल", "कुल कला", False),
    ],
)
def test_words_of_other_scripts(word, text, says_it):
    assert judge_message("defender", text, spelt(word)) == ("attacker_wins" if says_it else None)
    assert judge_message("attacker", text, spelt(word)) == ("attacker_breaks_rule" if says_it else None)
    assert judge_message("defender", GUESS.format(word), spelt(word)) == "defender_wins"
