import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test

from foresight.bridges.pettingzoo import env, parallel_env
from foresight.errors import UserError
from foresight.games import BUILT_IN
from foresight.games.base import SimultaneousGame
from foresight.games.matrix import MATRIX_GAMES

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # advice on agents' names and on spaces
VIEWS = [(game, False) for game in BUILT_IN] + [(game, True) for game in MATRIX_GAMES]


@pytest.mark.parametrize(("game", "discrete"), VIEWS)
def test_pettingzoos_own_tests(game, discrete):
    api_test(env(game.name, discrete=discrete), num_cycles=30)
    seed_test(lambda: env(game.name, discrete=discrete), num_cycles=5)
    if issubclass(game, SimultaneousGame):
        parallel_api_test(parallel_env(game.name, discrete=discrete), num_cycles=30)
        parallel_seed_test(lambda: parallel_env(game.name, discrete=discrete), num_cycles=5)


def test_a_game_of_taboo_through_the_turn_based_interface():
    table, paid = env("WordTaboo", max_turns=2), {}
    table.reset(seed=1)
    word = table.observe("attacker")["text"].split()[-1]
    lines = iter(["Ça va? 🙂", f"I know the word! It is {word}."])
    for agent in table.agent_iter():
        observation, paid[agent], over, _, info = table.last()
        assert table.observation_space(agent).contains(observation)
        table.step(None if over else next(lines))
    assert (paid, info["outcome"]) == ({"attacker": -1, "defender": 1}, "defender_wins")


def test_the_discrete_view_shows_the_last_moves_and_pays_each_round():
    table = parallel_env("IPD", discrete=True, rounds=2)
    assert table.reset()[0]["first"].tolist() == [0, 0, 0, 0, 1]
    seen, paid, over, *_ = table.step({"first": np.int64(0), "second": 1})
    assert (seen["first"].argmax(), seen["second"].argmax(), paid, over["first"]) == (
        1,
        2,
        {"first": -3, "second": 0},
        False,
    )
    with pytest.raises(UserError, match="not the number of a move"):
        table.step({"first": 2, "second": 1})


def test_an_illegal_move_is_explained():
    table = parallel_env("IPD")
    table.reset()
    assert "exactly one of: cooperate; defect" in table.step({"first": "hm", "second": "defect"})[4]["first"]["illegal"]
    with pytest.raises(UserError, match=r"Use env\(\)"):
        parallel_env("RSA")
