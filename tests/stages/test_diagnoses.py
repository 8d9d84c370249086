"""A run that learns nothing says why."""

import pytest

from foresight.evaluation.verdict import verdict
from foresight.training.rl.diagnostics import game_metrics
from tests.games.tables import play_all
from tests.runs import metrics

_GAME = '''
from foresight.api import Game


class Barren(Game):
    """Whatever is said, nobody earns anything."""

    name, roles, cooperative = "Barren", ("only",), True

    def __init__(self, data, settings, seed):
        super().__init__(data, settings, seed)
        self.show("only", "Speak.")

    def to_move(self):
        return () if self.outcome else ("only",)

    def resolve(self, role, text):
        self.finish("over", {"only": 0.0})
'''


@pytest.fixture
def verdict_of(cli, quick, caplog):
    def run(task, *flags):
        cli("train", "tiny", task, "--algo=ppo", *quick, *flags)
        (said,) = (message for message in caplog.messages if message.startswith("Verdict"))
        return said

    return run


@pytest.mark.parametrize("mode", [["--online"], []])
def test_a_game_whose_rewards_are_all_0(mode, verdict_of, tmp_path):
    (tmp_path / "barren.py").write_text(_GAME)
    assert "nothing to learn from: every reward was 0" in verdict_of(f"{tmp_path}/barren.py:Barren", *mode)


@pytest.mark.parametrize("mode", [["--online"], []])
def test_a_game_that_is_mostly_forfeits(mode, verdict_of):
    assert "of the games were forfeits" in verdict_of("openspiel:tic_tac_toe", "--set=chat.legal_only=false", *mode)


@pytest.mark.parametrize(("rate", "too_high"), [(0.3, True), (0.001, False)])
def test_a_rate_that_is_far_too_high(rate, too_high, verdict_of):
    said = verdict_of("IPD", "--online", "--set=chat.legal_only=true", f"--set=train.learning_rate={rate}")
    assert ("far too high" in said) == too_high


def test_each_step_logs_its_diagnostics(cli, quick):
    (step, *_) = metrics(cli("train", "tiny", "RSA", "--online", "--set=play.plays=2", *quick))
    assert {"invalid_share", "cut_off_share", "reply_tokens", "flat_group_share", "reply_diversity"} <= step.keys()
    assert sum(share for name, share in step.items() if name.startswith("outcome.")) == pytest.approx(1)


def test_a_seat_that_never_spoke_counts_in_its_roles_reward():
    episodes = play_all("openspiel:tic_tac_toe", lambda ask: "nonsense", 3)
    for seat in (seat for episode in episodes for seat in episode.seats):
        seat.learner = True
    first, second = (seat.role for seat in episodes[0].seats)
    assert not episodes[0].turns_of(second)
    found = game_metrics(episodes, [])
    assert (found[f"reward_{first}"], found[f"reward_{second}"]) == (-1, episodes[0].reward(second))
    assert (found["outcome.forfeit"], found["invalid_share"], found["reply_diversity"]) == (1, 1, 1 / 3)


@pytest.mark.parametrize(("slope", "words"), [(0.02, "It learnt"), (-0.02, "got worse"), (0, "within its noise")])
def test_the_verdict_follows_the_reward(slope, words):
    steps = [{"step": n, "reward": 0.5 + slope * n + 0.03 * (-1) ** n, "advantage_size": 1} for n in range(1, 21)]
    assert words in verdict(steps).text


@pytest.mark.parametrize("offline", [True, False])
@pytest.mark.parametrize(
    ("rewards", "finding", "words"),
    [
        ([0.2, 0.2, 0.8, 0.8], "unknown", "from 0.80 to 0.80"),  # the second seat merely earns more
        ([0.8, 0.8, 0.2, 0.2], "unknown", "from 0.20 to 0.20"),
        ([0.6, 0.8, 0.2, 0.2], "learnt", "Level 1: It learnt"),
        ([0.2, 0.4, 0.8, 0.6], "not learnt", "Level 2: It got worse"),
    ],
)
def test_each_level_is_compared_with_itself(offline, rewards, finding, words):
    steps = [
        {"level": part // 2 + 1, "step": n, "reward": reward + 0.03 * (-1) ** n, "advantage_size": 1}
        | ({"iteration": part + 1} if offline else {})
        for part, reward in enumerate(rewards)
        for n in range(1, 9)
    ]
    assert verdict(steps).finding == finding
    assert words in verdict(steps).text
