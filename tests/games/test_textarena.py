"""TextArena's games, against TextArena itself."""

import json
import random

import pytest
import textarena

from foresight.config.settings import BoardSettings
from foresight.games.external.textarena import _LISTS_MOVES, textarena_game
from foresight.games.listed import random_legal
from tests.games.tables import play_all
from tests.runs import metrics


def directly(key, seed, replies):
    """Plays the replies in TextArena's own loop. Returns each mover's view, and the rewards."""
    env, views = textarena.make(key), []
    env.reset(num_players=2, seed=seed)
    for number, reply in enumerate(replies, 1):
        views.append(env.get_observation())
        done, _ = env.step(action=reply)
        assert done == (number == len(replies))
    return views, env.close()[0]


def careless(ask):
    draw = random.Random(ask.seed)
    random.random()  # as any library may, between two moves
    if draw.random() < 0.15:
        return "I pass."
    return random_legal(ask.game, ask.role, draw) if ask.game.scripts else draw.choice(["[roll]", "[roll]", "[hold]"])


@pytest.mark.parametrize("key", ["KuhnPoker-v0", "TicTacToe-v0", "PigDice-v0"])
def test_games_played_side_by_side_are_textarenas_own(key):
    episodes = play_all(f"textarena:{key}", careless, 12, "board.max_moves=2000")
    for episode in episodes:
        views, rewards = directly(key, episode.seed, [turn.text for turn in episode.turns])
        assert [episode.reward(f"player_{seat}") for seat in (0, 1)] == [rewards[0], rewards[1]]
        seen = {0: "", 1: ""}
        for turn, (seat, view) in zip(episode.turns, views, strict=True):
            assert (turn.role, turn.observation) == (f"player_{seat}", view.removeprefix(seen[seat]).strip())
            seen[seat] = view
        assert [turn.invalid for turn in episode.turns] == [turn.text == "I pass." for turn in episode.turns]
        assert (episode.outcome == "forfeit") == episode.turns[-1].invalid
    assert any(turn.invalid for episode in episodes for turn in episode.turns)


def test_a_game_leaves_the_global_random_numbers_alone():
    kind = textarena_game("KuhnPoker-v0")
    before = random.getstate()
    kind({}, BoardSettings(), 5)
    assert random.getstate() == before


@pytest.mark.parametrize("name", sorted(_LISTS_MOVES))
def test_every_listed_move_is_valid(name):
    episodes = play_all(
        f"textarena:{name}-v0", lambda ask: random_legal(ask.game, ask.role, random.Random(ask.seed)), 4
    )
    assert {episode.outcome for episode in episodes} == {"finished"}
    assert not any(turn.invalid for episode in episodes for turn in episode.turns)


def test_a_game_that_cannot_run_is_refused_with_the_cause(refused):
    assert "needs a network" in refused("check", "textarena:Debate-v0")
    assert "KuhnPoker-v0" in refused("check", "textarena:KuhnPoker")
    assert "with 3 players" in refused("check", "textarena:KuhnPoker-v0(players=3)")


def test_kuhn_poker_passes_the_check_and_trains(cli, quick):
    assert json.loads(cli("check", "textarena:KuhnPoker-v0", "--games=5", "--json"))
    steps = metrics(cli("train", "tiny", "textarena:KuhnPoker-v0", "--online", *quick))
    assert len(steps) == 3
    assert any(step["advantage_size"] for step in steps)
