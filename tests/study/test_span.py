"""A study across models, tasks and evaluations."""

import csv
import json
import shlex
from collections import Counter
from pathlib import Path

import pytest

from tests.runs import distance

_FAIL = """
from pathlib import Path

def until_mended(step):
    if not Path(__file__).with_name("mended").exists():
        raise OSError("the card fell out")
"""


def made(folder):
    """Each stage's kind, by its folder."""
    files = folder.rglob("manifest.json")
    return {str(file.parent.relative_to(folder)): json.loads(file.read_text())["stage"] for file in files}


@pytest.mark.slow
def test_cells_share_their_work_outlast_a_failure_and_are_uploaded(
    backbone, cli, refused, quick, tmp_path, hub, monkeypatch
):
    base = Path(backbone("qwen3").base.location)
    monkeypatch.chdir(base.parent)  # where the name that an adapter records is found
    (tmp_path / "fail.py").write_text(_FAIL)
    failing = {"train": {"callbacks": [f"{tmp_path}/fail.py:until_mended"]}}
    plan = {
        "models": [str(base)],
        "tasks": ["IPD", "Chicken"],
        "evaluations": ["IPD", "GAMABench"],
        "seeds": 1,
        "settings": {"chat": {"legal_only": True}, "bench": {"games": ["Bar"]}, "train": {"learning_rate": 0.01}},
        "arms": {"base": {}, "ppo": {"offline": True}, "fopo": {"offline": True, "settings": failing}},
    }
    (tmp_path / "mine.yaml").write_text(json.dumps(plan))
    command, folder = ["study", tmp_path / "mine.yaml", *quick, "--jobs=1"], tmp_path / "runs/studies/mine"

    assert "qwen3 on Chicken, fopo, seed 0: OSError: the card fell out" in refused(*command)
    rows = json.loads((folder / "results.json").read_text())
    assert {(row["arm"], row["mean"] is None) for row in rows} == {("base", False), ("ppo", False), ("fopo", True)}
    places = {(row["task"], row["evaluation"]) for row in rows}  # a task that is not listed is judged on itself too
    assert places == {(task, on) for task in ("IPD", "Chicken") for on in (task, "IPD", "GAMABench")}
    assert "fopo   1 failed  1 failed" in cli("status", tmp_path / "runs")
    stages = made(folder)
    assert [Counter(stages.values())[kind] for kind in ("sft", "episodes", "gamabench")] == [2, 2, 3]

    (tmp_path / "mended").touch()
    rows = json.loads(cli(*command, "--json", "--push"))
    assert Counter(made(folder).values())["episodes"] == 2
    flags = [f"--checkpoint={folder}/seed-0/qwen3/chicken/ppo-0", "--set=chat.legal_only=true", "--json"]
    alone = json.loads(cli("eval", base, "IPD", *quick, *flags))
    (expected,) = (row["mean"] for row in alone if (row["matchup"], row["metric"]) == ("self-play", "reward"))
    assert [r["mean"] for r in rows if (r["task"], r["arm"], r["evaluation"]) == ("Chicken", "ppo", "IPD")] == [
        expected
    ]

    (games,) = folder.glob("seed-0/qwen3/ipd/episodes-*/episodes.jsonl")
    drawn = sum(len(turn["tokens"]["reply"]) for e in map(json.loads, games.open()) for turn in e["turns"]
                if turn["tokens"])  # fmt: skip
    costs = {(r["task"], r["arm"], r["metric"]): float(r["mean"]) for r in csv.DictReader((folder / "cost.csv").open())}
    assert costs["IPD", "fopo", "generated tokens"] == drawn
    assert costs["IPD", "fopo", "hours"] > 0

    kinds = ("data", "sft_qwen3", "ppo_episodes_qwen3", "ppo_qwen3", "fopo_qwen3")
    assert set(hub.repositories) == {f"ada/{task}_{kind}" for task in ("ipd", "chicken") for kind in kinds}
    files = hub.repositories["ada/chicken_ppo_qwen3"].files
    (tmp_path / "settings.yaml").write_bytes(files["settings.yaml"])
    (line,) = (line for line in files["README.md"].decode().splitlines() if line.startswith("foresight "))
    words = shlex.split(line.replace("settings.yaml", str(tmp_path / "settings.yaml")))
    assert distance(cli(*words[1:], f"--out={tmp_path}/again"), folder / "seed-0/qwen3/chicken/ppo-0") < 1e-6


@pytest.mark.slow
def test_the_paper_is_planned_for_described_gpus_without_the_hub(cli, tmp_path):
    flags = [
        "--dry-run",
        "--gpus=4x80",
        "--json",
        f"--out={tmp_path}",
        "--set=data.test=8",
        "--set=taboo.frequent_words=null",
    ]
    cells = json.loads(cli("study", "paper", "--seeds=1", "--task=RSA", *flags))
    assert [len({cell[axis] for cell in cells}) for axis in ("model", "arm")] == [4, 7]
    assert {cell["rates"] for cell in cells} == {"the specification of an A100 80 GB"}
    hours = {cell["arm"]: cell["hours"] for cell in cells if cell["model"] == "Qwen3-8B"}
    assert 0 < hours["base"] < hours["sft"] < hours["ppo"] < hours["fopo"]
    assert all(cell["disk_gb"] > 0 for cell in cells)
    assert not list(tmp_path.iterdir())


def test_no_estimate_is_faster_than_the_card_can_multiply(cli):
    report = json.loads(cli("doctor", "Meta-Llama-3-8B-Instruct", "IPD", "--gpus=1x80", "--json"))
    least = report["tokens"]["sft"] * 4 * 7e9 / 312e12 / 3600  # forward and backward through the layers' matrices
    assert least < report["hours"]["sft"] < 5 * least


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--arm=fpo"], "Did you mean fopo?"),
        (["--task=IPD", "--task=ipd", "--arm=base"], "tiny on IPD twice"),
        (["--gpus=4x80"], "for --dry-run"),
        (["--slurm", "--jobs=2"], "would ignore --jobs"),
    ],
)
def test_mistakes(refused, quick, tmp_path, flags, message):
    assert message in refused("study", "paper", "--model=tiny", "--seeds=1", *quick, *flags)
    assert not list(tmp_path.iterdir())
