from random import Random

import pytest

from foresight.algorithms.branch import playout_returns
from foresight.algorithms.rewards import Rewards
from foresight.config.schema import Config
from foresight.config.settings import ChatSettings, RewardSettings
from foresight.games import GAMES, Task
from foresight.games.matrix import MatrixSettings
from foresight.games.taboo.game import Taboo, TabooSettings
from foresight.models.scoring import Span
from foresight.rollout.lineup import branch_matches, teaching_matches
from foresight.rollout.play import Match, play
from foresight.rollout.players.model import load_player
from foresight.rollout.players.scripted import ScriptedPlayer
from tests.oracle import stock_logprobs, stock_model

PAYOFF = {"cc": -1, "cd": -3, "dc": 0, "dd": -2}


def test_branches_average_to_the_exact_value_of_each_situation():
    task, players = Task({"IPD": MatrixSettings(rounds=3)}), {n: ScriptedPlayer(n) for n in ("random", "tit-for-tat")}
    (instance,) = GAMES["IPD"].instances(MatrixSettings(), "train", 1, Random(0))
    episodes = play(task, [Match("0", instance, 1, {"first": "random", "second": "tit-for-tat"})], players)
    values = playout_returns(
        episodes, play(task, branch_matches(episodes, 600), players), 600, Rewards(task, RewardSettings())
    )

    def exact(seat, echo, rounds):
        """Over every way in which the random player can go on."""
        if not rounds:
            return 0
        return sum(PAYOFF[echo + m if seat else m + echo] + 0.9 * exact(seat, m, rounds - 1) for m in "cd") / 2

    turns = episodes[0].turns
    assert len(values) == 6
    for index, turn in enumerate(turns):
        echo = turns[2 * turn.round - 1].text[0]
        assert values["0", index] == pytest.approx(exact(index % 2, echo, 4 - turn.round), abs=0.2)


def test_a_model_goes_on_in_a_branch_from_the_very_ids_it_had(backbone):
    task, policy = Task({"WordTaboo": TabooSettings(max_turns=2)}), backbone("qwen3")
    players = {"policy": load_player("policy", policy, 1.0, Config(chat=ChatSettings(reply_tokens=5)))}
    words = Taboo.instances(TabooSettings(), "train", 1, Random(0))
    (episode,) = play(task, teaching_matches(task, words, 1, "policy", 0), players)
    branch = play(task, branch_matches([episode], 1), players)[2]
    assert branch.turns[:2] == episode.turns[:2]
    first, second = (turn.tokens for turn in branch.turns_of("attacker"))
    assert second.prompt == episode.turns[2].tokens.prompt
    assert second.reply != episode.turns[2].tokens.reply
    row = first.prompt + first.reply + second.prompt + second.reply
    truth = stock_logprobs(stock_model(policy), Span(row, len(row) - len(second.reply), len(row)))
    assert second.logprobs == pytest.approx(truth.tolist(), abs=1e-4)
