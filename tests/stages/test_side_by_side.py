"""Several experiments in one folder, and the commands that look after it."""

import json
import shutil
from pathlib import Path

import pytest

from foresight import __version__
from foresight.cli.main import main
from tests.runs import quick_flags, results

pytestmark = pytest.mark.xdist_group("side by side")
_LEGAL = "--set=chat.legal_only=true"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    out = tmp_path_factory.mktemp("made") / "runs"
    assert main(["train", "tiny", "IPD", "--algo=ppo", _LEGAL, *quick_flags(out)]) == 0
    return out


@pytest.fixture
def runs(made, tmp_path):
    """A finished PPO run."""
    return shutil.copytree(made, tmp_path / "runs")


@pytest.fixture
def train(cli, runs):
    return lambda *flags: Path(cli("train", "tiny", "IPD", "--algo=ppo", _LEGAL, *quick_flags(runs), *flags).strip())


def stages(cli, runs):
    return {row["stage"]: row for row in json.loads(cli("status", runs, "--json"))}


@pytest.mark.parametrize(
    ("setting", "new"),
    [
        ("reward.decay=0.5", []),
        ("play.temperature=0.5", []),
        ("sft.learning_rate=0.002", ["sft"]),
        ("matrix.rounds=2", ["base", "sft"]),
    ],
)
@pytest.mark.slow
def test_any_setting_lives_beside_the_first_run_and_shares_the_rest(setting, new, train, runs, cli, tmp_path):
    before, flags = results(runs), ["--name=other", f"--set={setting}"]
    other = train(*flags)
    after = results(runs)
    assert {path: after[path] for path in before} == before
    assert sorted(path.name.partition("-")[0] for path in other.parent.glob("*-??????")) == new
    assert (train(), train(*flags), results(runs)) == (other.with_name("ppo"), other, after)

    alone = Path(cli("train", "tiny", "IPD", "--algo=ppo", _LEGAL, *quick_flags(tmp_path / "alone"), flags[1]).strip())
    assert next(other.glob("*.safetensors")).read_bytes() == next(alone.glob("*.safetensors")).read_bytes()


def test_redo_sets_results_aside_until_clean_is_told_to_delete(train, runs, cli, refused):
    before, changed = results(runs), "--set=sft.learning_rate=0.002"
    assert "--redo sft" in refused("train", "tiny", "IPD", "--algo=ppo", _LEGAL, *quick_flags(runs), changed)
    train(changed, "--redo=sft")
    adapter = Path("tiny/ipd/sft/adapter_model.safetensors")
    (kept,) = (runs / adapter.parent).glob(f".stale-*/{adapter.name}")
    assert kept.read_bytes() == before[adapter] != (runs / adapter).read_bytes()
    assert {row["state"] for row in stages(cli, runs).values()} == {"done"}

    listed = [Path(row["path"]) for row in json.loads(cli("clean", runs, "--json"))]
    assert kept.parent in listed
    assert kept.exists()
    live = {path: data for path, data in results(runs).items() if ".stale-" not in str(path)}
    cli("clean", runs, "--delete")
    assert results(runs) == live
    assert "no stage 'stf'" in refused("train", "tiny", "IPD", *quick_flags(runs), "--redo=stf")


def test_diff_gives_the_settings_and_the_paired_difference(train, runs, cli):
    first, second = train(), train("--name=bold", "--set=train.learning_rate=0.05")
    rows = json.loads(cli("eval", "tiny", "IPD", _LEGAL, *quick_flags(runs), "--json"))
    means = {r["checkpoint"]: r["mean"] for r in rows if (r["matchup"], r["metric"]) == ("self-play", "reward")}
    found = json.loads(cli("diff", first, second, "--json"))
    assert [(row["setting"], row["B"]) for row in found["settings"]] == [("train.learning_rate", 0.05)]
    (gain,) = (row["mean"] for row in found["differences"] if row["matchup"] == "self-play")
    assert gain == pytest.approx(means["bold"] - means["ppo"])
    assert gain != 0
    assert "B less A" in cli("diff", first, second)
    assert "only `eval` can tell" in stages(cli, runs)["tiny/ipd/ppo"]["verdict"]


def test_the_version(cli):
    assert cli("--version") == f"foresight {__version__}\n"
