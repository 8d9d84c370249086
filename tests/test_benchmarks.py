import json
import os
import subprocess
import sys

import pytest
import torch

from benchmarks import alignment, run, workload
from benchmarks.baselines import TrlUpdate, stock_model
from benchmarks.ours import Ours
from foresight.config.settings import ForesightSettings, RuntimeSettings, TrainSettings
from tests.oracle import relative_error, take_gradient
from tests.runs import ROOT
from tests.training.samples import trainer_for

pytestmark = pytest.mark.slow


def test_the_benchmark_runs_on_a_random_llama_without_a_download(monkeypatch, capsys):
    ratios = ["rollout_vs_generate", "update_vs_trl", "iteration_vs_recipe", "fopo_vs_trl"]
    monkeypatch.setattr(
        "sys.argv", ["run", "--json", "--quick", f"--model={workload.RANDOM_SMALL}", "--layers=1", "--only", *ratios]
    )
    run.main()
    assert list(json.loads(capsys.readouterr().out)["ratios"]) == ratios


def test_the_trl_baseline_computes_the_same_gradient_as_we_do(tmp_path):
    runtime = RuntimeSettings()
    policy = workload.make_policy(workload.RANDOM_SMALL, runtime, tmp_path, layers=1)
    ours, trl = Ours(policy, runtime), TrlUpdate(*stock_model(policy, runtime), runtime, tmp_path)
    (samples,) = ours.steps(ours.rollout(workload.FixedGames.of("WordTaboo", 2, policy), 2))
    trainer_for(ours.scorer, TrainSettings(), ForesightSettings()).add_gradient(samples)
    (batch,) = trl.batches(samples)
    trl.trainer.current_gradient_accumulation_steps = 1
    torch.Tensor.backward(trl.trainer.compute_loss(trl.model.train(), batch))
    assert relative_error(take_gradient(ours.scorer.model), take_gradient(trl.model)) < 1e-3


def check_gpu(out, *flags):
    command = ["bash", ROOT / "scripts/check_gpu.sh", "--rehearse", f"--out={out}", *flags]
    done = subprocess.run(command, env=os.environ | {"PYTHON": sys.executable}, capture_output=True, text=True)
    return done, {part["part"]: part for part in json.loads((out / "report.json").read_text())["parts"]}


def test_the_gpu_check_passes_its_rehearsal(tmp_path):
    stages = (
        "sft",
        "fopo",
        "online",
        "evaluation",
        "deepspeed",
    )  # the next test has `episodes`, and `ppo` is as `fopo`
    done, parts = check_gpu(tmp_path, "--minutes=20", "--only", *stages, "speed")
    assert done.returncode == 0, done.stdout
    for name in stages:
        assert parts[name]["result"] == "passed"
        assert min(parts[name]["peak_gb"], parts[name]["estimate_gb"]) > 0
    assert parts["online"]["resumed_after"] < parts["online"]["steps"]
    assert parts["fopo"]["sampler_gap"] < 1e-3
    assert min(parts["speed"][figure] for figure in ("update_vs_trl", "share_of_product_rate")) > 0
    assert "rollout_vs_generate" in done.stdout
    assert not list(tmp_path.rglob("*.safetensors"))


def test_a_part_of_the_gpu_check_that_fails_does_not_hide_the_next(tmp_path):
    done, parts = check_gpu(tmp_path, "--set=sft.instructions=missing.jsonl", "--only", "sft", "episodes")
    assert (done.returncode, parts["sft"]["result"], parts["episodes"]["result"]) == (1, "failed", "passed")
    assert "missing.jsonl" in done.stdout


def test_the_alignment_figures_see_through_noise():
    noise = torch.randn(2, 2000, 25, generator=torch.Generator().manual_seed(0))
    truth, across = torch.eye(25)[:2] * 5
    # A step's noise is as long as the true gradient. The term pushes back by half of that, and also sideways.
    found = alignment.figures(truth + noise[0], across - truth / 2 + noise[1])
    assert list(found.values()) == pytest.approx([0.5**0.5, -0.5 / 1.5, 0.5 / 3.25**0.5, -0.5], abs=0.02)
