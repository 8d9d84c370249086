from random import Random

import pytest
import torch

from foresight.algorithms.align import align_terms
from foresight.algorithms.baselines import RoleBaseline, role_means
from foresight.algorithms.fopo import Surrogate, next_replies, reply_term
from foresight.algorithms.grpo import GroupBaseline
from foresight.algorithms.lola import lola_terms
from foresight.algorithms.rewards import balancing_weights, turn_returns
from foresight.algorithms.sample import Sample
from foresight.config.schema import Config
from foresight.episode import Episode, Instance, Payoff, Turn
from foresight.training.update.objective import rescale


def episode(turns, payoffs):
    return Episode(
        id="0",
        instance=Instance(game="any", key="k", data={}),
        seed=0,
        seats=[],
        turns=[Turn(role="ab"[i % 2], round=i // 2 + 1, observation="", text="") for i in range(turns)],
        payoffs=[Payoff(role=role, round=n, reward=reward) for role, n, reward in payoffs],
        outcome="over",
    )


def test_a_final_reward_decays_by_the_rounds_left():
    game = episode(5, [("a", 3, -1), ("b", 3, 1)])
    assert turn_returns(game, "a", 0.8) == pytest.approx([-0.64, -0.8, -1])
    assert turn_returns(game, "b", 0.8) == pytest.approx([0.64, 0.8])
    assert turn_returns(game, "b", 0.8, scale=True) == pytest.approx([4 / 9, 5 / 9])


def test_rewards_each_round_count_from_that_round_on():
    assert turn_returns(episode(4, [("a", 1, 2), ("a", 2, 4)]), "a", 0.5) == [4, 4]


def test_balanced_roles_weigh_the_same():
    assert balancing_weights("aaab") == pytest.approx({"a": 2 / 3, "b": 2})


def turn(value, role, group, number, weight=1):
    return Sample("0", "g", group, role, 0, number, False, "", value, 1.0, value, weight, None, None, None)


def advantages(baseline, samples, by_deviation=False):
    return baseline(Config(train={"group_deviation": by_deviation}), None).advantages(samples)


RETURNS = [
    turn(1.0, "a", "x", 1), turn(0.0, "a", "x", 1), turn(0.5, "a", "x", 1),
    turn(0.9, "a", "x", 2), turn(-1.0, "b", "x", 1), turn(5.0, "a", "y", 1, weight=0),
]  # fmt: skip


def test_baselines():
    assert advantages(RoleBaseline, RETURNS) == pytest.approx([0.4, -0.6, -0.1, 0.3, 0, 4.4])
    assert advantages(GroupBaseline, RETURNS) == pytest.approx([0.75, -0.75, 0, 0.3, 0, 4.4])
    assert advantages(GroupBaseline, RETURNS, True) == pytest.approx([0.75 * 6**0.5, -0.75 * 6**0.5, 0, 0.3, 0, 4.4])


def test_the_moving_average_goes_on_and_forgets_no_role():
    assert role_means(RETURNS, {"g/a": 1.6, "g/c": 7}, 0.9) == pytest.approx({"g/a": 1.5, "g/b": -1, "g/c": 7})


def test_equal_returns_leave_exactly_nothing():
    equal = [turn(0.1, "a", "x", 1) for _ in range(3)]
    assert advantages(RoleBaseline, equal) == advantages(GroupBaseline, equal, True) == [0, 0, 0]


def turns(roles, rounds, simultaneous=False):
    return [
        Turn(role=role, round=int(n), simultaneous=simultaneous, observation="", text="")
        for role, n in zip(roles, rounds, strict=True)
    ]


def test_the_reply_is_the_next_turn_of_another_seat_that_could_have_heard():
    assert next_replies(turns("aabab", "11122")) == [2, 2, 3, 4, None]
    assert next_replies(turns("abab", "1122", simultaneous=True)) == [3, 2, None, None]


@pytest.mark.parametrize("seats", [2, 3])
def test_align_and_lola_against_their_formulas_as_matrices(seats):
    rng, rounds, decay = Random(seats), 5, 0.9
    game = turns("abc"[:seats] * rounds, [n for n in range(rounds) for _ in range(seats)])
    advantages, slopes = ([rng.gauss(0, 1) for _ in game] for _ in "as")
    a, s = (torch.tensor(values, dtype=torch.float64).view(rounds, seats) for values in (advantages, slopes))
    powers = decay ** (torch.arange(rounds)[:, None] - torch.arange(rounds)).abs().double()

    def of_others(values):
        return (values.sum(1, keepdim=True) - values) / (seats - 1)

    align = decay * (powers.tril(-1) @ a) * of_others(a)
    lola = of_others(a * (powers.tril() @ s) + powers.triu(1) @ (a * s))
    assert align_terms(game, advantages, decay) == pytest.approx(align.flatten().tolist())
    assert lola_terms(game, advantages, slopes, decay) == pytest.approx(lola.flatten().tolist())


def test_a_counterpart_that_never_got_its_turn_has_no_advantage():
    assert align_terms(turns("aba", "112"), [1, 2, 3], 0.5) == [0, 0, 0]


@pytest.mark.parametrize(("ratio", "advantage", "term"), [(1.1, 2, 21.78), (1.3, 2, 0), (0.7, -2, 0), (0.7, 2, 8.82)])
def test_a_clipped_reply_gives_no_term(ratio, advantage, term):
    assert reply_term(Surrogate(1, 3, 0.2), Surrogate(ratio, advantage, 0.2), 3) == pytest.approx(term)


def test_rescaling():
    assert rescale([300, -400], [6, 8]) == pytest.approx([6, -8])
    assert rescale([0, 0], [6, 8]) == [0, 0]
