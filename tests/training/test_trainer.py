import json
import math
from random import Random
from statistics import fmean

import pytest
import torch

from foresight.config.settings import ForesightSettings, TrainSettings
from foresight.errors import UserError
from foresight.runtime import notice_once
from foresight.training.data.samples import make_batches
from foresight.training.rl.loop import RlLoop
from foresight.training.rl.offline import OfflineRollouts
from tests.oracle import stock_model
from tests.training.samples import all_samples, trainer_for


@pytest.fixture
def train(backbone, scorer_for, rows_for, tmp_path):
    """Returns the metrics of each step, and the names of the weights that changed."""

    def run(family="llama3", tamper=lambda samples: None, **settings):
        settings = TrainSettings(**{"turns_per_step": 99, "learning_rate": 1e-3, **settings})
        steps = make_batches(all_samples(rows_for(stock_model(backbone(family))), settings), settings, Random(0))
        tamper(steps[0])
        scorer = scorer_for(backbone(family))
        before = {name: weight.clone() for name, weight in scorer.model.state_dict().items()}
        trainer = trainer_for(scorer, settings, ForesightSettings(term="reply"))
        RlLoop(trainer, OfflineRollouts(steps, scorer, trainer.config, tmp_path)).run(tmp_path, tmp_path, 999)
        metrics = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
        return metrics, [name for name, w in scorer.model.state_dict().items() if not torch.equal(w, before[name])]

    return run


def test_steps_raise_the_objective_and_move_only_the_adapter(train):
    metrics, changed = train(epochs=5)
    assert metrics[0]["kl"] < 1e-9 < metrics[-1]["kl"]
    assert metrics[-1]["loss"] < metrics[0]["loss"] - 0.05
    assert changed
    assert all("lora_" in name for name in changed)
    logged = {"reward", "kl", "clip_share", "entropy", "sampler_gap", "foresight_size", "tokens_per_second"}
    assert logged <= metrics[0].keys()


@pytest.mark.parametrize("family", ["llama3", "gpt2"])
def test_at_learning_rate_0_the_ratio_stays_1_despite_saved_dropout(train, family):
    metrics, changed = train(family, learning_rate=0, epochs=3)
    assert max(step["kl"] for step in metrics) < 1e-9
    assert not changed


def test_a_gross_gap_to_the_sampler_stops_the_run(train):
    with pytest.raises(UserError, match=r"differ from the sampler's by 0\.6 a token"):
        train(tamper=lambda samples: [sample.sampled.add_(0.6) for sample in samples])


@pytest.mark.parametrize("gap", [0.01, 0.2, -0.2])
def test_a_smaller_gap_is_corrected_by_truncated_importance_weights(train, caplog, gap):
    notice_once.cache_clear()
    weights = []

    def tamper(samples):
        for sample in samples:
            sample.sampled.add_(gap)
            weights.append(min(math.exp(-gap * len(sample.sampled)), 2))

    (step,), _ = train(tamper=tamper)
    assert step["sampler_gap"] == pytest.approx(abs(gap), abs=1e-4)
    assert step["importance"] == pytest.approx(fmean(weights), rel=1e-3)
    assert step["importance_capped"] == fmean(weight == 2 for weight in weights)
    assert step["clip_share"] == 0  # the gap is not mistaken for a step of the policy
    assert "unusual" in caplog.text


def test_a_step_that_is_not_finite_leaves_the_weights_alone(train, caplog):
    _, changed = train(tamper=lambda samples: setattr(samples[0], "advantage", float("nan")))
    assert not changed
    assert "not finite" in caplog.text


def test_a_step_without_advantages_warns(train, caplog):
    notice_once.cache_clear()
    train(tamper=lambda samples: [setattr(sample, "advantage", 0.0) for sample in samples])
    assert "every advantage is 0" in caplog.text


def test_the_entropy_weight_is_annealed(train):
    metrics, _ = train(learning_rate=0, epochs=3, entropy=0.5, final_entropy=0.1)
    weights = [(metrics[-1]["loss"] - step["loss"]) / step["entropy"] + 0.1 for step in metrics]
    assert weights == pytest.approx([0.5, 0.3, 0.1], abs=1e-4)


def test_each_epoch_has_every_move_once_in_whole_episodes(backbone, rows_for):
    settings = TrainSettings(turns_per_step=5, epochs=2)
    samples = all_samples(rows_for(stock_model(backbone("llama3"))), settings)
    steps = make_batches(samples, settings, Random(0))
    assert len(steps) > 2
    assert all(sum(sample in step for step in steps) == 2 for sample in samples)
    assert all(other in step for step in steps for sample in step for other in sample.dialogue)
