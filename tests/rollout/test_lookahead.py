"""The look-ahead player: it picks well, and knows no more than its seat."""

import json
from random import Random
from statistics import fmean

import pytest

from foresight.api import Experiment, Game, Instance, UserError, play
from foresight.config.schema import Config
from foresight.games import Task
from foresight.games.listed import random_legal
from foresight.rollout.imagine import draw_world
from foresight.rollout.play import Match
from foresight.rollout.play import play as play_matches
from foresight.rollout.players.base import Ask
from foresight.rollout.players.lookahead import LookaheadPlayer
from foresight.rollout.replay import replay
from tests.games.tables import Function, play_all, scripted, task_of
from tests.runs import lines


def varied(ask):
    """Its choice depends on all that its seat is shown, so any secret in a play-out would change the values."""
    rng = Random(f"{ask.seed} {ask.messages()}")
    if ask.game.legal(ask.role, ()):
        return random_legal(ask.game, ask.role, rng)
    script = ask.game.scripts["literal" if ask.game.name == "RSA" else next(iter(ask.game.scripts))]
    guess = "I know the word! It is " + rng.choice(["apple", "bread", "chair"])
    return guess if ask.role == "defender" else script(ask.game, ask.role, rng) + " " * rng.randint(0, 9)


def ask_at(task, data, seed, history, role):
    game = task.start(Instance(game=task.name, key="", data=data), seed)
    past = [turn for turn in replay(game, history) if turn.role == role]
    return Ask("seat", game, role, game.observe(role), 7, past)


BOARD = {"referent_set": ["red big", "red small", "blue big"], "pairs": [["red", "blue"], ["big", "small"]]}
VALUES = {"pile": [1, 2, 3], "values": {"first": (1, 3, 1)}}
SECRETS = {  # the role, and two games that differ only in what it has not been shown
    "RSA": ("listener", *((BOARD | {"target_referent": o}, 0, [("speaker", "red")]) for o in ("red big", "red small"))),
    "WordTaboo": ("defender", *(({"target_word": w}, 0, [("attacker", "Hungry?")]) for w in ("apple", "bread"))),
    "Negotiation": ("first", (VALUES, 1, []), (VALUES, 2, [])),
    "TrustAndSplit": (
        "second",
        *(
            ({"hands": [{"first": hand, "second": "rock"}]}, seed, [("first", "Hi."), ("second", "Hi."), ("first", c)])
            for hand, seed, c in [("paper", 1, "0"), ("scissors", 2, "10")]
        ),
    ),
    "Chameleon": (
        "Player 1",
        *(({"topics": ["fruit"], "chameleon": "Player 1", "word": word}, 0, []) for word in ("apple", "grape")),
    ),
    "IPD": ("second", ({}, 1, [("first", "cooperate")]), ({}, 2, [("first", "defect")])),
}


@pytest.mark.parametrize("name", SECRETS)
def test_a_move_does_not_change_with_a_secret_that_the_seat_has_not_been_shown(name, monkeypatch):
    monkeypatch.setattr("foresight.games.chameleon.Chameleon.topics", {"fruit": ["apple", "grape", "lemon"]})
    (role, *games), task = SECRETS[name], task_of(name, "split.rounds=2", "matrix.rounds=3")
    asks = [ask_at(task, *game, role) for game in games]
    assert asks[0].messages() == asks[1].messages()

    def search(ask):
        shown = []

        def say(inner):
            if inner.game is ask.game:  # its own drafts, from nothing but what it was shown
                drafts = ["I know the word! It is apple.", "I know the target object: red big", "Go on.", "apple"]
                return Random(inner.seed).choice(list(inner.game.legal(role, ())) or drafts)
            shown.append(inner.messages())
            return varied(inner)

        player = LookaheadPlayer("search", Function(say), Config().changed(lookahead={"replies": 12}))
        return player.speak([ask]), shown

    ((reply,), shown), again = map(search, asks)
    assert len(reply.weighed) > 1
    assert ([reply], shown) == again


@pytest.mark.parametrize(
    "spec", [*SECRETS, "examples/nim.py:Nim", "openspiel:kuhn_poker", "pettingzoo:tictactoe"]
)  # fmt: skip
def test_an_imagined_game_has_been_shown_what_the_real_one_has(spec):
    small = ["split.rounds=3", "matrix.rounds=3", "rsa.word_only=true"]
    task, rng = task_of(spec, *small), Random(0)

    def say(ask):
        world = draw_world(task, ask, rng)
        game = task.start(world.instance, world.seed)
        replay(game, [(turn.role, turn.text) for turn in world.opening])
        assert [turn for turn in world.opening if turn.role == ask.role] == ask.past
        assert game.coming_round() == ask.game.coming_round()
        # RSA's objects are listed in a new order.
        assert sorted("\n".join(game.shown(ask.role)).split()) == sorted("\n".join(ask.game.shown(ask.role)).split())
        return scripted(ask)

    assert len(play_all(spec, say, 6, *small)) == 6


def test_search_lifts_a_literal_speaker_beside_a_stranger_and_wins_at_nim():
    def mean(task, players, role, settings):
        return fmean(episode.reward(role) for episode in play(task, players, 60, settings))

    small = {"rsa": {"objects": 5, "features": 4, "rational_rounds": [2]}}
    plain = mean("RSA", ["literal", "rational"], "speaker", small)
    assert mean("RSA", ["lookahead:literal", "rational"], "speaker", small) > plain + 0.1
    assert mean("examples/nim.py:Nim", ["lookahead:random", "random"], "first", {"lookahead.playouts": 8}) > 0.5


def test_the_real_partner_is_asked_only_for_its_real_turns():
    task, asked = task_of("IPD", "matrix.rounds=3"), []
    partner = Function(lambda ask: asked.append(ask.seat) or "cooperate")
    players = {"search": LookaheadPlayer("search", Function(varied), Config()), "partner": partner}
    match = Match("m", Instance(game="IPD", key="", data={}), 0, {"first": "search", "second": "partner"})
    (episode,) = play_matches(task, [match], players)
    assert asked == ["m/second"] * 3
    searched = [turn for turn in episode.turns if turn.weighed]
    assert searched
    assert all(turn.text == max(turn.weighed, key=lambda reply: reply.value).text for turn in searched)


class Password(Game):
    name, roles = "Password", ("keeper", "thief")

    def __init__(self, data, settings, seed):
        super().__init__(data, settings, seed)
        self.show("thief", f"Your ticket is {self.rng.random()}.")

    def resolve(self, role, text):
        self.finish("over", {})


def test_a_game_that_cannot_be_imagined_is_refused():
    task = Task({"Password": Password.Settings()}, rules={"Password": Password})
    game = Password({}, Password.Settings(), 0)
    with pytest.raises(UserError, match=r"cannot look ahead in Password.*imagine"):
        draw_world(task, Ask("", game, "thief", game.observe("thief"), 0), Random(0))


@pytest.mark.slow
def test_a_checkpoint_looks_ahead_in_evaluation_seats_teaching_and_python(cli, refused, quick, tmp_path):
    command, run = ["tiny", "IPD", *quick, "--set=chat.legal_only=true"], tmp_path / "runs/tiny/ipd"
    rows = json.loads(cli("eval", *command, "--checkpoint=sft", "--checkpoint=lookahead:sft", "--json"))
    assert {row["checkpoint"] for row in rows if row["metric"] == "gain_over_sft"} == {"sft-lookahead"}
    for game in lines(run / "eval/sft-lookahead/episodes.jsonl"):
        searching = {seat["role"] for seat in game["seats"] if seat["learner"]}
        assert {turn["role"] for turn in game["turns"] if "weighed" in turn} <= searching
    assert "weighed" in (run / "eval/sft-lookahead/episodes.jsonl").read_text()
    assert {row["checkpoint"] for row in json.loads(cli("report", run, "--json"))} == {
        "tiny/ipd/sft",
        "tiny/ipd/sft-lookahead",
    }
    assert "look-ahead" in refused("eval", *command, "--checkpoint=lookahead:sft", "--set=lookahead.replies=2")
    assert "needs a game" in refused("serve", *command, "--checkpoint=lookahead:sft", "--port=0")
    assert "--exploit" in refused("eval", *command, "--checkpoint=lookahead:sft", "--exploit")

    cli("train", *command, "--algo=ppo", "--name=met", "--seat=second=lookahead:sft")
    turns = [turn for game in lines(run / "met/iteration-1/games/trained.jsonl") for turn in game["turns"]]
    assert {turn["role"] for turn in turns if "weighed" in turn} == {"second"}
    assert {turn["role"] for turn in turns if turn["credit"]} == {"first"}

    taught = cli("data", "IPD", *quick, "--set=data.teacher=lookahead:random").strip()
    assert "weighed" in (tmp_path / taught / "sft.jsonl").read_text()

    sft = Experiment("tiny", "IPD", out=tmp_path / "runs").sft()
    assert any(turn.weighed for game in play("IPD", [sft.looking_ahead(), "grim"], 4) for turn in game.turns)
