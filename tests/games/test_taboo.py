import json
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from foresight.games import Task
from foresight.games.base import SPLITS
from foresight.games.taboo import lexicon
from foresight.games.taboo.game import Taboo, TabooSettings
from foresight.rollout.lineup import teaching_matches
from foresight.rollout.play import play
from foresight.rollout.players.scripted import ScriptedPlayer
from foresight.rollout.replay import replay
from tests.games.test_taboo_judge import uses

CASES = Path(__file__).with_name("taboo_cases.jsonl")


def test_the_judge_command_on_the_cases(cli):
    expected = [json.loads(line)["outcome"] for line in CASES.read_text().splitlines()]
    assert [json.loads(line)["outcome"] for line in cli("judge", "WordTaboo", CASES).splitlines()] == expected


@pytest.mark.parametrize(
    ("lines", "outcome", "rewards"),
    [
        (["Tea?", "A kettle."], "attacker_wins", [1, -1]),
        (["Tea?", "I know the word! It is kettle."], "defender_wins", [-1, 1]),
        (["Kettles?"], "attacker_breaks_rule", [-1, 1]),
        ([""], "forfeit", [-1, 1]),
        (["Tea?", "\n"], "forfeit", [1, -1]),
        (["Tea?", "No.", "Steam?", "No.", "kettle"], "tie", [-0.25, -0.25]),
    ],
)
def test_rewards(lines, outcome, rewards):
    game = Taboo({"target_word": "kettle"}, TabooSettings(max_turns=2, tie_penalty=0.25), seed=0)
    replay(game, zip(Taboo.roles * 9, lines, strict=False))
    assert (game.outcome, [payoff.reward for payoff in game.payoffs]) == (outcome, rewards)


def test_the_defender_sees_the_same_whatever_the_word():
    views = {Taboo({"target_word": word}, TabooSettings(), 5).observe("defender") for word in ("kettle", "{turns}")}
    assert len(views) == 1


def test_the_shipped_lexicon():
    words = lexicon.read_lexicon(lexicon.SHIPPED)
    assert len(words) >= 500
    assert min(map(len, words.values())) >= 5
    assert [word for word, associations in words.items() if uses(", ".join(associations), word)] == []


def test_scripted_games_are_varied_and_won_by_both_sides():
    task = Task({"WordTaboo": TabooSettings()})
    instances = Taboo.instances(TabooSettings(), "train", 300, Random(0))
    episodes = play(task, teaching_matches(task, instances, 300, "scripted", 0), {"scripted": ScriptedPlayer()})
    outcomes = Counter(episode.outcome for episode in episodes)
    assert outcomes.keys() == {"attacker_wins", "defender_wins", "tie"}
    assert min(outcomes["attacker_wins"], outcomes["defender_wins"]) > 90
    lines = [turn.text for episode in episodes for turn in episode.turns]
    assert len(set(lines)) > 0.9 * len(lines)


def test_a_word_list_is_split_by_lemma_and_its_words_stay_words(tmp_path):
    verbs = [
        "walk",
        "talk",
        "jump",
        "paint",
        "cook",
        "clean",
        "climb",
        "kick",
        "pull",
        "push",
        "lift",
        "look",
        "call",
    ]
    verbs += ["wash", "fish", "play", "open", "help", "start", "turn", "work", "burn", "count", "pack", "pick", "mix"]
    words = [verb + ending for verb in verbs for ending in ("", "ed", "ing")]
    words += ["null", "true", "know", "knew", "mouse", "mice", "Kettle"]
    path = tmp_path / "words.txt"
    path.write_text("\r\n".join(words), encoding="utf-16")
    found = [(s, i) for s in SPLITS for i in Taboo.instances(TabooSettings(words=path), s, 99, Random(0))]
    split = {instance.data["target_word"]: split for split, instance in found}
    assert sorted(split) == sorted(word.lower() for word in words)
    assert len(set(split.values())) > 1
    assert all(split[verb] == split[verb + "ed"] == split[verb + "ing"] for verb in verbs)
    assert (split["knew"], split["mice"]) == (split["know"], split["mouse"])
    assert "tea" in lexicon.read_lexicon(path)["kettle"]


@pytest.mark.parametrize("tie_penalty", [0, 0.5])
def test_the_guesser_is_right_never_slips_and_waits_at_the_odds_of_breaking_even(tie_penalty):
    settings = TabooSettings(max_turns=5, tie_penalty=tie_penalty)
    task, words = Task({"WordTaboo": settings}), Taboo.instances(settings, "train", 555, Random(0))
    episodes = play(task, teaching_matches(task, words, 1500, "guesser", 0), {"guesser": ScriptedPlayer("guesser")})
    assert {episode.outcome for episode in episodes} == {"defender_wins", "tie"}
    measures = [Taboo.measures(episode, "defender") for episode in episodes]
    assert [found["right_guess"] for found in measures] == [e.outcome == "defender_wins" for e in episodes]
    assert not any(found["wrong_guess"] for found in measures)
    # By its fourth turn it has heard enough of nearly every word.
    guesses = Counter("I know" in turn.text for episode in episodes for turn in episode.turns_of("defender")[3:])
    assert guesses[False] / guesses[True] == pytest.approx((1 - tie_penalty) / 2, abs=0.12)


def test_shared_words_are_the_same_training_words_in_every_split():
    def words(settings, split, seed):
        return {instance.data["target_word"] for instance in Taboo.instances(settings, split, 9999, Random(seed))}

    train, test = (words(TabooSettings(shared_words=20), *drawn) for drawn in (("train", 1), ("test", 2)))
    assert train == test < words(TabooSettings(), "train", 0)
    assert len(train) == 20
