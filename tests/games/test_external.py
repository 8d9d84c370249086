from random import Random

import chess
import pyspiel
import pytest

from foresight.config.settings import BoardSettings
from foresight.errors import UserError
from tests.games.tables import play_all, rewards, scripted, start, task_of


def after(spec, *texts):
    game = start(spec)
    for text in texts:
        assert game.act(game.to_move()[0], text), text
    return game


@pytest.mark.parametrize(
    ("spec", "moves", "paid"),
    [
        ("pettingzoo:tictactoe", ["X: (1, 1)", "2,1", "(1,2)", "(2, 2)", "I play (1, 3)!"], [1, -1]),
        ("pettingzoo:tictactoe", ["1 1", "2 1", "1 2", "2 2", "3 3", "2 3"], [-1, 1]),
        ("pettingzoo:connect_four", list("12321272"), [-1, 1]),
        ("pettingzoo:chess", ["f2f3", "Move (4, 6) to (4, 4)", "g4", "Qh4#"], [-1, 1]),
    ],
)
def test_board_games_pay_the_right_seat(spec, moves, paid):
    game = after(spec, *moves)
    assert (game.outcome, rewards(game)) == ("finished", paid)


def test_boards_are_readable():
    view = after("pettingzoo:tictactoe", "(1, 3)", "(2, 1)").observe("player_1")
    assert "  1 2 3\n1 . . X\n2 O . .\n3 . . .\nLegal moves: (1, 1); (3, 1); (1, 2)" in view
    assert "6 . X . . . . .\nLegal moves: 1; 2" in after("pettingzoo:connect_four", "2").observe("player_1")


@pytest.mark.parametrize("text", ["(1, 1)", "(1, 2) or (2, 2)", "(4, 1)", "pass"])
def test_an_illegal_move_forfeits(text):
    game = after("pettingzoo:tictactoe", "(1, 1)")
    assert (game.act("player_2", text), game.outcome, rewards(game)) == (False, "forfeit", [1, -1])


def test_the_listed_chess_moves_are_python_chesss():
    (episode,), board = play_all("pettingzoo:chess", scripted, 1, "board.max_moves=60"), chess.Board()
    for turn in episode.turns:
        assert set(turn.observation.split("Legal moves: ")[1].split("; ")) == {move.uci() for move in board.legal_moves}
        board.push_uci(turn.text)
    assert episode.outcome == "limit"


def test_any_other_discrete_environment_plays_by_numbers():
    (episode,) = play_all("pettingzoo:rps", scripted)
    assert (episode.outcome, len(episode.turns)) == ("finished", 30)
    assert sum(payoff.reward for payoff in episode.payoffs) == 0


@pytest.mark.parametrize("name", ["kuhn_poker", "leduc_poker", "battleship", "matrix_rps"])
def test_openspiel_games_pay_what_openspiel_says(name):
    for seed in range(3):
        game, rng = start(f"openspiel:{name}", seed), Random(seed)
        while game.to_move():
            assert game.act(game.to_move()[0], f"I choose {rng.choice(game.legal(game.to_move()[0], ()))}")
        state = pyspiel.load_game_as_turn_based(name).new_initial_state()
        for action in game.state.history():
            state.apply_action(action)
        assert (state.is_terminal(), state.returns()) == (True, rewards(game))


@pytest.mark.parametrize("name", ["kuhn_poker", "leduc_poker"])
def test_a_seat_sees_its_own_card_and_not_the_others(name):
    kind = task_of(f"openspiel:{name}").games[0]
    one, other_card, own_card = (
        kind({"chance": deal}, BoardSettings(), 0).observe("player_0") for deal in ([0, 1], [0, 2], [2, 1])
    )
    assert one == other_card != own_card


@pytest.mark.parametrize(
    ("spec", "message"),
    [("pettingzoo:tictactoo", "Did you mean tictactoe"), ("openspiel:kun_poker", "Did you mean kuhn_poker"),
     ("examples/nim.py:Nym", "Did you mean Nim"), ("no_such.module:Game", "Cannot import"),
     ("json:loads", "not a subclass"), ("foresight.games.base:Game", "lacks resolve, name")],
)  # fmt: skip
def test_unknown_games(spec, message):
    with pytest.raises(UserError, match=message):
        task_of(spec)


def test_a_game_plugs_in_by_entry_point(tmp_path, monkeypatch):
    info = tmp_path / "mine-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[foresight.games]\nstones = examples.nim:Nim\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert start("Stones", 0, "nim.most_stones=5").stones == 5
