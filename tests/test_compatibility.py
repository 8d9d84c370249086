"""The two promises: what was written against a release keeps working, and what it stored keeps opening."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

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


SECOND = ROOT / "tests" / "fixtures" / "release-0.2"
COMMANDS = yaml.safe_load((SECOND / "commands.yaml").read_text())


@pytest.fixture
def second(tmp_path, monkeypatch):
    """Runs of release 0.2, in the folder from which their commands were given."""
    monkeypatch.chdir(shutil.copytree(SECOND, tmp_path / "release"))
    return Path("stored/tiny")


def as_given(command):
    words = command.split()
    return [*words[:3], *COMMANDS["flags"].get(words[2], "").split(), *words[3:], "--out", "stored"]


@pytest.mark.parametrize("command", COMMANDS["finished"])
def test_what_release_0_2_finished_is_done(second, cli, command):
    plan = json.loads(cli(*as_given(command), "--dry-run", "--json"))
    assert {stage["state"] for stage in plan} == {"done"}


@pytest.mark.parametrize("cut_off", COMMANDS["cut_off"], ids=lambda cut_off: cut_off["in"])
def test_what_release_0_2_left_cut_off_resumes(second, cli, cut_off):
    run = second / "ipd"
    before = metrics(run / cut_off["in"])
    cli(*as_given(cut_off["command"]))
    after = metrics(run / cut_off["in"])
    assert after[:1] == before[:1] != after
    assert distance(run / cut_off["in"], run / cut_off["same_as"]) < 1e-4


def test_release_0_2s_figures_are_reported_the_same(second, cli):
    def figures(rows):  # that release paired `long-sft` with another SFT than its own
        kept = (r for r in rows if not (r["checkpoint"].endswith("long-sft") and r["metric"].endswith("less sft")))
        return sorted(kept, key=json.dumps)

    assert figures(json.loads(cli("report", second, "--json"))) == figures(json.loads(Path("report.json").read_text()))


def test_a_run_of_release_0_2_needs_none_of_its_flags(second, cli):
    for command in (["train", "tiny", "RSA", "--iterations=1"], ["eval", "tiny", "IPD", "--checkpoint=fopo"]):
        plan = json.loads(cli(*command, "--out=stored", "--dry-run", "--json"))
        assert {stage["state"] for stage in plan} == {"done"}
