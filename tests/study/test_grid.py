"""From a grid of settings to a table and a figure for a paper."""

import csv
import json
import shutil
import subprocess

import pytest
from scipy import stats

from foresight.study.plan import Study
from tests.runs import ROOT

_GRID = """
task: IPD
preset: smoke
seeds: 2
share_sft: true
settings:
  matrix: {rounds: 2}
  chat: {legal_only: true}
  tiny: {steps: 2}
  data: {dialogues: 8}
  play: {games: 8}
  online: {steps: 2, games: 4, validate_every: 0}
  eval: {games: 4}
arms:
  on_line: {algo: ppo}
  off_line: {algo: ppo, offline: true}
grid: {train: {learning_rate: [0.001, 0.05]}}
"""


def test_a_grid_crosses_every_arm_but_sft_with_every_point():
    arms = Study.model_validate(
        {"task": "IPD", "arms": {"sft": {}, "ppo": {}}, "grid": {"train": {"beta": [0, 0.1]}, "play.plays": [2, 4]}}
    ).arms
    assert list(arms) == ["sft", *(f"ppo+beta={beta}+plays={plays}" for beta in (0, 0.1) for plays in (2, 4))]
    assert arms["ppo+beta=0.1+plays=2"].settings == {"train.beta": 0.1, "play.plays": 2}


@pytest.mark.slow
def test_a_grid_ends_in_a_table_and_figures_that_agree_with_its_seeds(cli, refused, tmp_path):
    (tmp_path / "mine.yaml").write_text(_GRID)
    command = ["study", tmp_path / "mine.yaml", "--jobs=1", f"--out={tmp_path}"]
    assert "play 8 games" in refused(*command, "--set=online.steps=3")
    latex, folder = cli(*command, "--format=latex"), tmp_path / "studies/mine"
    assert latex.strip() == (folder / "results.tex").read_text().strip()
    assert r"off\_line+learning\_rate=0.05" in latex

    seeds = json.loads((folder / "seeds.json").read_text())["arms"]
    table = {row["arm"]: row for row in csv.DictReader((folder / "results.csv").open())}
    report = {r["checkpoint"].rpartition("/")[2]: r for r in json.loads(cli("report", folder, "--over-seeds", "--json"))
              if (r["matchup"], r["metric"]) == ("self-play", "reward")}  # fmt: skip
    assert len(table) == 4
    for arm, figures in seeds.items():
        values = [figure["reward"] for figure in figures]
        high = sum(values) / 2 + stats.t.ppf(0.975, 1) * stats.sem(values)
        assert float(table[arm]["high"]) == pytest.approx(high) == report[arm]["high"]
    for name in ("results", "curves"):
        assert (folder / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    if shutil.which("pdflatex"):
        subprocess.run(["pdflatex", "-halt-on-error", "preview.tex"], cwd=folder, check=True, capture_output=True)


def test_the_documented_grid_has_four_points_and_three_seeds(cli, tmp_path):
    assert "foresight study grid" in (ROOT / "docs/online.md").read_text()
    plan = json.loads(cli("study", "grid", "--dry-run", "--json", f"--out={tmp_path}"))
    assert len({(row["arm"], row["seed"]) for row in plan if row["arm"] != "sft"}) == 12
