import pytest

from foresight.credit.baselines import Return, advantages
from foresight.credit.foresight import Surrogate, next_replies, reply_term, rescale
from foresight.credit.returns import balancing_weights, turn_returns
from foresight.episode import Episode, Instance, Payoff, Turn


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


RETURNS = [
    Return(1.0, "a", "x", 1), Return(0.0, "a", "x", 1), Return(0.5, "a", "x", 1),
    Return(0.9, "a", "x", 2), Return(-1.0, "b", "x", 1), Return(5.0, "a", "y", 1, learner=False),
]  # fmt: skip


@pytest.mark.parametrize(
    ("baseline", "by_deviation", "expected"),
    [
        ("none", False, [1, 0, 0.5, 0.9, -1, 5]),
        ("role", False, [0.4, -0.6, -0.1, 0.3, 0, 4.4]),
        ("group", False, [0.75, -0.75, 0, 0.3, 0, 4.4]),
        ("group", True, [0.75 * 6**0.5, -0.75 * 6**0.5, 0, 0.3, 0, 4.4]),
    ],
)
def test_baselines(baseline, by_deviation, expected):
    assert advantages(RETURNS, baseline, by_deviation) == pytest.approx(expected)


@pytest.mark.parametrize("baseline", ["role", "group"])
def test_equal_returns_leave_exactly_nothing(baseline):
    assert advantages([Return(0.1, "a", "x", 1)] * 3, baseline, True) == [0, 0, 0]


def test_the_reply_is_the_next_turn_of_another_seat():
    assert next_replies("aabab") == [2, 2, 3, 4, None]


@pytest.mark.parametrize(("ratio", "advantage", "term"), [(1.1, 2, 21.78), (1.3, 2, 0), (0.7, -2, 0), (0.7, 2, 8.82)])
def test_a_clipped_reply_gives_no_term(ratio, advantage, term):
    assert reply_term(Surrogate(1, 3, 0.2), Surrogate(ratio, advantage, 0.2), 3) == pytest.approx(term)


def test_rescaling():
    assert rescale([300, -400], [6, 8]) == pytest.approx([6, -8])
    assert rescale([0, 0], [6, 8]) == [0, 0]
