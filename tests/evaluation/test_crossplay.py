import itertools
import json
from random import Random

import pytest

from foresight.evaluation.panel import cross_matches, cross_table, held_out_games, ratings, showings
from foresight.games import GAMES, Task
from foresight.games.matrix import MatrixSettings
from foresight.games.rsa import RsaSettings
from foresight.rollout.play import play
from foresight.rollout.players.scripted import ScriptedPlayer


def round_robin(game, settings, names):
    task, players = Task({game: settings}), {name: ScriptedPlayer(name) for name in names}
    boards = held_out_games(task, GAMES[game].instances(settings, "test", 30, Random(0)), 30, 0)
    pairs = itertools.combinations_with_replacement(names, 2)
    shown = [
        one for pair in pairs for one in showings(task, play(task, cross_matches(task, boards, *pair), players), pair)
    ]
    table = {(cell["checkpoint"], cell["other"]): cell["mean"] for cell in cross_table(shown)}
    return table, {rating["checkpoint"]: rating for rating in ratings(shown, 0)}


def test_the_table_has_the_payoffs_and_the_dominant_move_rates_highest():
    table, rated = round_robin("IPD", MatrixSettings(rounds=1), ["always-cooperate", "always-defect", "random"])
    assert len(table) == 9
    assert (table["always-cooperate", "always-defect"], table["always-defect", "always-cooperate"]) == (-3, 0)
    assert table["always-defect", "always-defect"] == -2
    assert rated["always-defect"]["mean"] > rated["random"]["mean"] > rated["always-cooperate"]["mean"]
    assert rated["always-defect"]["low"] > rated["always-cooperate"]["high"]


def test_players_that_do_the_same_rate_the_same():
    _, rated = round_robin("IPD", MatrixSettings(), ["grim", "tit-for-tat"])
    assert rated["grim"]["mean"] == pytest.approx(rated["tit-for-tat"]["mean"])


def test_partners_in_a_cooperative_game_are_rated_too():
    table, rated = round_robin("RSA", RsaSettings(), ["rational", "one-word"])
    assert table["rational", "rational"] == 1
    assert rated["rational"]["mean"] > rated["one-word"]["mean"]


def test_a_tournament_ranks_a_checkpoint_two_scripts_and_a_function(backbone, cli, refused, quick, tmp_path):
    mine, (model, adapter) = tmp_path / "mine.py", (backbone("qwen3").base.location, backbone("qwen3").checkpoint)
    mine.write_text("def play(game, role, rng):\n    return 'defect'\n")
    players = [f"--player={player}" for player in ("always-cooperate", "tit-for-tat", f"{mine}:play")]
    command = ["eval", model, "IPD", *quick, "--set=chat.legal_only=true", f"--checkpoint={adapter}", "--name=ours"]

    def tournament():
        rows = [row for row in json.loads(cli(*command, *players, "--json")) if row["matchup"] == "cross-play"]
        return {(row["checkpoint"], row.get("other", "rating")): row["mean"] for row in rows}

    table = tournament()
    assert len(table) == 4 * 4 + 4
    assert table["mine.py:play", "tit-for-tat"] == pytest.approx((0 - 2 - 2) / 3)
    assert table["mine.py:play", "rating"] > table["always-cooperate", "rating"]
    assert ("ours", "rating") in table
    mine.write_text("def play(game, role, rng):\n    return 'cooperate'\n")
    assert tournament()["mine.py:play", "tit-for-tat"] == -1
    assert "Two players go by the name grim" in refused(*command, "--player=grim", "--player=Grim")
