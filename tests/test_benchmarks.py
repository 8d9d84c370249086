import json

import pytest
import torch

from benchmarks import run, workload
from benchmarks.baselines import TrlUpdate, stock_model
from benchmarks.ours import Ours
from foresight.config.settings import ForesightSettings, RuntimeSettings, TrainSettings
from tests.oracle import relative_error, take_gradient
from tests.training.samples import trainer_for


@pytest.fixture(autouse=True)
def _a_small_llama(monkeypatch):
    sizes = {"vocab_size": 8000, "hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 8}
    monkeypatch.setattr(workload, "_LLAMA_3_8B", workload._LLAMA_3_8B | sizes)


def test_the_benchmark_runs_on_a_random_llama_without_a_download(monkeypatch, capsys):
    ratios = ["rollout_vs_generate", "update_vs_trl", "iteration_vs_recipe", "fopo_vs_trl"]
    monkeypatch.setattr(
        "sys.argv", ["run", "--json", "--quick", "--model=llama-3-8b-shape", "--layers=1", "--only", *ratios]
    )
    run.main()
    assert list(json.loads(capsys.readouterr().out)["ratios"]) == ratios


def test_the_trl_baseline_computes_the_same_gradient_as_we_do(tmp_path):
    runtime = RuntimeSettings()
    policy = workload.make_policy(workload.RANDOM_8B, runtime, tmp_path, layers=1)
    ours, trl = Ours(policy, runtime), TrlUpdate(*stock_model(policy, runtime), runtime, tmp_path)
    (samples,) = ours.steps(ours.rollout(workload.FixedGames.of("WordTaboo", 2, policy), 2))
    trainer_for(ours.scorer, TrainSettings(), ForesightSettings()).add_gradient(samples)
    (batch,) = trl.batches(samples)
    trl.trainer.current_gradient_accumulation_steps = 1
    torch.Tensor.backward(trl.trainer.compute_loss(trl.model.train(), batch))
    assert relative_error(take_gradient(ours.scorer.model), take_gradient(trl.model)) < 1e-3
