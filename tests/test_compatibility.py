"""The two promises: what was written against a release keeps working, and what it stored keeps opening."""

import json
import re
import shutil

import pytest

from foresight import api
from tests.runs import ROOT, distance, lines, metrics
from tests.servers import call, started_by

RELEASE = ROOT / "tests" / "fixtures" / "format-1"
PROMISED = {
    "Episode", "Game", "Instance", "Payoff", "Script", "Seat", "Section", "Turn", "UnusableReply", "UserError",
    "load_episodes", "pick", "random_legal", "run",
}  # fmt: skip


@pytest.fixture
def stored(tmp_path):
    """A copy of the stored run, and the arguments that it was made with."""
    runs = shutil.copytree(RELEASE / "stored", tmp_path / "runs")
    return runs / "tiny" / "ipd", ["tiny", "IPD", f"--config={RELEASE / 'settings.yaml'}", f"--out={runs}"]


@pytest.mark.parametrize(
    ("cut_off", "finished", "command"),
    [
        ("sft-again", "sft", ["sft"]),
        ("fopo-again", "fopo", ["train"]),
        ("online-again", "fopo-online", ["train", "--online", "--league"]),
    ],
)
def test_a_stored_stage_that_was_cut_off_resumes(stored, cli, cut_off, finished, command):
    run, arguments = stored
    (log,) = (run / cut_off).rglob("metrics.jsonl")
    before = lines(log)
    cli(*command, *arguments, f"--name={cut_off}")
    assert metrics(log.parent)[:1] == before  # with its speed, so the step was not taken again
    assert len(metrics(log.parent)) > 1
    assert distance(run / cut_off, run / finished) < 1e-4


def test_a_stored_run_opens(stored, cli):
    run, arguments = stored
    plan = json.loads(cli("eval", *arguments, "--checkpoint=fopo", "--dry-run", "--json"))
    assert {stage["state"] for stage in plan} == {"done"}
    assert "vs always-defect" in cli("report", run)
    assert len(list(api.load_episodes(run / "episodes" / "episodes.jsonl"))) == 4
    assert api.run("train", *arguments, "--algo", "grpo") == 0
    with started_by("view", run) as server:
        assert call(server, "/api/games?run=ipd")[1]["total"] > 4


def test_a_newer_format_is_refused(stored, refused, jsonl):
    run, arguments = stored
    newer = jsonl([lines(run / "episodes" / "episodes.jsonl")[0] | {"format": 2, "novelty": 1}])
    assert "line 1 has format 2" in refused("judge", "IPD", newer)
    (run / "sft" / "manifest.json").write_text('{"format": 2}')
    assert "Upgrade Foresight" in refused("train", *arguments)


def test_the_public_api_is_there_and_documented():
    documented = set(re.findall(r"`(\w+)", (ROOT / "docs" / "api.md").read_text()))
    assert PROMISED <= set(api.__all__) <= documented & set(vars(api))
