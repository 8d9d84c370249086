"""The built-in spaces, and the sandbox that they share."""

import socket

import numpy as np
import pytest

from foresight.config.settings import EvolveSettings
from foresight.evolve.cartpole import CartPole
from foresight.evolve.credit import Credit, score
from foresight.evolve.sandbox import CandidateFailure, running
from foresight.evolve.space import Job, try_out
from tests.runs import distance

SETTINGS = EvolveSettings()
_IDLE = """
class Agent:
    def __init__(self, inputs, actions): pass
    def learn(self, *step): return 500
    def act(self, state): return ACTION
"""


@pytest.mark.parametrize("name", CartPole.seeds)
def test_each_seed_learns_cartpole(name):
    assert try_out("cartpole", SETTINGS, Job(CartPole.seeds[name], [0])).scores[0] > 150


def test_the_proxy_ranks_no_foresight_below_align():
    found = {name: try_out("foresight", SETTINGS, Job(Credit.seeds[name], [0])).scores[0] for name in ("none", "align")}
    assert found["none"] == pytest.approx(0.5, abs=0.03)
    assert found["align"] > 0.75


def test_the_proxys_score_is_that_of_known_strategies():
    dilemma = np.array([[-1, -3], [0, -2]])
    tables = {"defect": [0] * 5, "cooperate": [1] * 5, "tit-for-tat": [1, 0, 1, 0, 1]}
    found = [score(dilemma, np.array(table, float)) for table in tables.values()]
    assert found == pytest.approx([0.5, 0.5, (1 + 7 / 8) / 2])


def test_an_agent_cannot_claim_a_score():
    short = EvolveSettings(steps=20)
    claims = _IDLE.replace("ACTION", "0") + "print('{\"fitness\": 500}')\nfitness = 500\n"
    assert try_out("cartpole", short, Job(claims, [0])).scores[0] < 12
    assert "no action" in try_out("cartpole", short, Job(_IDLE.replace("ACTION", "{'fitness': 500}"), [0])).failure
    forges = "import os\nos.write(3, b'{\"fitness\": 500}\\n')\n" + _IDLE.replace("ACTION", "0")
    assert try_out("cartpole", short, Job(forges, [0])) == ([], "Its answer is malformed.")
    assert "no finite number" in try_out("foresight", short, Job("def credit(*_): return 1e999", [0])).failure


def test_a_candidate_has_a_scratch_folder_and_no_secrets(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "sesame")
    monkeypatch.chdir(tmp_path)
    with running("import os\nopen('mine', 'w')\ndef look(): return dict(os.environ)", 0, SETTINGS) as candidate:
        assert "sesame" not in str(candidate.call("look"))
    assert not list(tmp_path.iterdir())


def test_a_candidate_cannot_reach_a_server_on_this_machine():
    code = "import socket\ndef call(port): socket.create_connection(('127.0.0.1', port))"
    with (
        socket.create_server(("127.0.0.1", 0)) as ours,
        running(code, 0, SETTINGS) as candidate,
        pytest.raises(CandidateFailure, match=r"unreachable|refused"),
    ):
        candidate.call("call", ours.getsockname()[1])


def test_a_winner_trains_a_language_model_as_its_formula_says(cli, quick, tmp_path):
    Credit(SETTINGS).write_winner(Credit.seeds["align"], tmp_path)
    flags = ["tiny", "IPD", "--online", *quick, "--set=chat.legal_only=true", "--set=online.keep=last"]
    ours = cli("train", *flags, f"--algo={tmp_path}/winner.py:Evolved")
    assert distance(ours, cli("train", *flags, "--algo=align", "--set=foresight.eta=1.5")) < 1e-6
    assert distance(ours, cli("train", *flags, "--algo=grpo")) > 1e-5
    assert "evolved" in cli("study", tmp_path / "confirm.yaml", "--dry-run", f"--out={tmp_path}")
