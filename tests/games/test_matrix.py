from random import Random

import pytest

from foresight.errors import UserError
from foresight.games import GAMES, Task
from foresight.games.matrix import MATRIX_GAMES, MatrixSettings
from foresight.rollout.play import Match, play
from foresight.rollout.players.scripted import ScriptedPlayer


def duel(game, first, second, **settings):
    task = Task({game: MatrixSettings(**settings)})
    (instance,) = GAMES[game].instances(task.settings[game], "test", 1, Random(0))
    match = Match("0", instance, 0, {"first": first, "second": second})
    return play(task, [match], {name: ScriptedPlayer(name) for name in (first, second)})[0]


@pytest.mark.parametrize(
    ("game", "first", "second", "rewards"),
    [
        ("IPD", "tit-for-tat", "grim", (-8, -8)),
        ("IPD", "tit-for-tat", "always-defect", (-3 - 14, 0 - 14)),
        ("IPD", "always-defect", "always-cooperate", (0, -24)),
        ("StagHunt", "always-hare", "grim", (3 + 14, 0 + 14)),
        ("Chicken", "always-straight", "always-straight", (-80, -80)),
        ("MatchingPennies", "always-tails", "tit-for-tat", (-1 + 7, 1 - 7)),
        ("RockPaperScissors", "always-scissors", "always-paper", (8, -8)),
    ],
)
def test_scripted_duels(game, first, second, rewards):
    episode = duel(game, first, second)
    assert (episode.reward("first"), episode.reward("second")) == rewards
    assert [(turn.round, turn.simultaneous) for turn in episode.turns] == [(n // 2 + 1, True) for n in range(16)]
    assert GAMES[game].score(episode, "first") == rewards[0] / 8


def test_a_move_is_sealed_until_both_are_in():
    game = GAMES["IPD"]({}, MatrixSettings(wordings=3), 0)
    game.observe("second")
    game.act("first", "I will DEFECT, and you should be afraid.")
    assert (game.observe("second"), game.to_move()) == ("", ("second",))
    game.act("second", "cooperate")
    assert game.observe("second") == "Other: defect"


def test_each_seat_is_told_its_own_payoffs():
    first, second = (turn.observation for turn in duel("MatchingPennies", "random", "random", wordings=3).turns[:2])
    assert "heads against heads: 1;" in first
    assert "heads against heads: -1;" in second


@pytest.mark.parametrize("kind", MATRIX_GAMES)
@pytest.mark.parametrize("text", ["", "hmm", "{0} or {1}"])
def test_silence_never_pays(kind, text):
    game = kind({}, MatrixSettings(rounds=3), 0)
    assert (game.act("first", text.format(*kind.moves)), game.act("second", kind.moves[0])) == (False, True)
    worst = min(cell[0] for row in kind.usual_payoffs for cell in row)
    assert [payoff.reward for payoff in game.payoffs if payoff.role == "first"] == [worst] * 3
    assert game.outcome == "forfeit"
    assert not kind.zero_sum or sum(payoff.reward for payoff in game.payoffs) == 0


def test_payoffs_are_a_setting():
    assert duel("IPD", "grim", "grim", payoffs=[[(3, 3), (0, 5)], [(5, 0), (1, 1)]]).reward("first") == 24
    with pytest.raises(UserError, match="2 rows of 2 pairs"):
        duel("IPD", "grim", "grim", payoffs=[[(3, 3)]])
    with pytest.raises(UserError, match="must be symmetric"):
        duel("IPD", "grim", "grim", payoffs=[[(3, 2), (0, 5)], [(5, 0), (1, 1)]])
