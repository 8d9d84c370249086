"""A researcher's own players, and games that go on from any turn."""

import json

import pytest

from foresight.api import UserError, play, replies
from tests.runs import lines

MINE = '''
def echo(game, role, rng):
    """Tit-for-tat, from nothing but what the seat has read."""
    return "defect" if game.shown(role)[-1].endswith("Other: defect") else "cooperate"

class Tiring:
    def __init__(self):
        self.turns = 0

    def __call__(self, game, role, rng):
        self.turns += 1
        return "cooperate" if self.turns == 1 else "defect"

def mute(game, role, rng):
    pass

class Needy(Tiring):
    def __init__(self, strength):
        pass
'''
BRIEF = {"matrix": {"wordings": 1, "rounds": 3}}


def said(episode, role):
    return [turn.text for turn in episode.turns_of(role)]


def test_a_function_reads_what_it_was_shown_and_a_class_starts_afresh_in_each_seat(write):
    write("mine.py", MINE)
    for episode in play("IPD", ["mine.py:echo", "mine.py:Tiring"], 3, BRIEF):
        assert said(episode, "second") == ["cooperate", "defect", "defect"]
        assert said(episode, "first") == ["cooperate", "cooperate", "defect"]


@pytest.mark.parametrize(
    ("name", "message"), [("mute", "returned None"), ("Needy", "no arguments"), ("eco", "has no 'eco'.*echo")]
)
def test_a_mistaken_player_is_named(write, name, message):
    write("mine.py", MINE)
    with pytest.raises(UserError, match=message):
        play("IPD", f"mine.py:{name}")


@pytest.mark.slow
def test_ones_own_player_teaches_partners_sits_and_judges_and_an_edit_is_noticed(write, cli, refused, quick, tmp_path):
    file, run = write("mine.py", MINE), tmp_path / "runs/tiny/ipd"
    own = ["--set=data.teacher=mine.py:echo", "--set=play.scripts=[mine.py:Tiring]", "--set=play.scripted_share=1"]
    command = ["tiny", "IPD", *quick, "--set=chat.legal_only=true", *own]
    for flags, games in [([], "ppo/iteration-1"), (["--online"], "ppo-online")]:
        cli("train", *command, "--algo=ppo", *flags)
        played = lines(next((run / games / "games").iterdir()))
        assert {seat["player"] for game in played for seat in game["seats"]} == {"policy", "mine.py:Tiring"}
    assert {t["text"] for game in lines(next(tmp_path.rglob("sft.jsonl"))) for t in game["turns"]} == {"cooperate"}
    for flag in ("--set=eval.partner=mine.py:echo", "--seat=second=mine.py:echo"):
        rows = json.loads(cli("eval", *command, "--checkpoint=ppo", flag, f"--name=by{len(flag)}", "--json"))
        assert "vs mine.py:echo" in {row["matchup"] for row in rows}
    file.write_text(MINE.replace("== 1", "== 2"))
    for flags in ([], ["--online"]):
        assert "source of mine.py:Tiring" in refused("train", *command, "--algo=ppo", *flags)


@pytest.mark.slow
def test_a_study_meets_ones_own_player_and_looks_ahead(write, cli, tmp_path):
    write("mine.py", MINE)
    settings = {"chat.legal_only": True, "matrix.rounds": 2, "tiny.steps": 4, "data.dialogues": 8}
    study = {"task": "IPD", "preset": "smoke", "seeds": 1, "arms": {"search": {"algo": "sft", "lookahead": True}}}
    study["settings"] = settings | {"eval": {"partner": "mine.py:Tiring", "games": 4}}
    write("mine.yaml", json.dumps(study | {"metrics": {"met": {"matchup": "vs mine.py:Tiring"}}}))
    assert [row["metric"] for row in json.loads(cli("study", "mine.yaml", "--json"))] == ["met"]
    assert "weighed" in next(tmp_path.rglob("eval/search-0/episodes.jsonl")).read_text()


def test_a_game_goes_on_from_any_turn_with_other_players():
    (whole,) = play("IPD", "always-cooperate", settings=BRIEF)
    for turn in range(7):
        for episode in play("IPD", "always-defect", 2, BRIEF, start=whole.before(turn)):
            assert [t.text for t in episode.turns] == ["cooperate"] * turn + ["defect"] * (6 - turn)
            assert len(episode.payoffs) == 6
    with pytest.raises(UserError, match="other settings"):
        play("IPD", "grim", start=whole.before(2))
    with pytest.raises(UserError, match="not of RSA"):
        play("RSA", "literal", start=whole.before(2))
    with pytest.raises(UserError, match="has ended"):
        replies("IPD", "grim", whole, settings=BRIEF)


def test_a_checkpoint_gives_several_replies_which_can_be_played_out(shared):
    sft, legal = shared.sft(), {"chat.legal_only": True}
    (whole,) = play("IPD", sft, settings=legal)
    options = replies("IPD", sft, whole.before(2), 16, legal | {"eval.temperature": 50})
    assert {option.turns[-1].text for option in options} == {"cooperate", "defect"}
    assert {option.turns[-1].observation for option in options} == {whole.turns[2].observation}
    (ended,) = play("IPD", [sft, "grim"], settings=legal, start=options[0])
    assert (ended.turns[:3], ended.outcome) == (options[0].turns, "finished")
