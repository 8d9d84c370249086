from dataclasses import replace

import pytest
import torch
from datasets import Dataset
from trl import SFTConfig, SFTTrainer

from foresight.config.settings import ChatSettings, RuntimeSettings
from foresight.models.loading import load_chat
from foresight.training.data.encode import Example
from foresight.training.sft import SftPlan, fine_tune
from foresight.training.update.policy import add_imitation_gradient
from tests.oracle import awkward_spans, gradient_of, relative_error, stock_logprobs, stock_model, take_gradient, trained


def flat(model):
    return torch.cat([weight.detach().flatten() for weight in trained(model)])


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_packed_training_ends_where_stock_trl_does(backbone, scorer_for, tmp_path):
    policy, spans = backbone("qwen3"), awkward_spans()
    tokenizer = load_chat(policy.base, ChatSettings()).tokenizer
    ours, theirs = scorer_for(policy).model, scorer_for(policy, fast_paths=False).model
    start = flat(ours)
    plan = SftPlan([Example([span]) for span in spans], steps=5, examples_per_step=5, learning_rate=1e-3, seed=3)
    fine_tune(ours, plan, RuntimeSettings(pack_tokens=40), tmp_path, tmp_path / "ours")

    rows = [{"input_ids": span.row[: span.end], "labels": [-100] * span.start + span.reply} for span in spans]
    config = SFTConfig(
        tmp_path / "theirs", max_steps=5, per_device_train_batch_size=5, learning_rate=1e-3, seed=3, use_cpu=True,
        bf16=False, gradient_checkpointing=False, report_to="none", save_strategy="no",
    )  # fmt: skip
    SFTTrainer(theirs, config, train_dataset=Dataset.from_list(rows), processing_class=tokenizer).train()
    assert relative_error(flat(ours) - start, flat(theirs) - start) < 1e-3


def test_weights_and_the_kl_to_the_base_model(backbone, scorer_for):
    policy, spans = backbone("llama3"), awkward_spans()[:3]
    stock, base = stock_model(policy), stock_model(replace(policy, checkpoint=None))
    reference = [stock_logprobs(base, span).detach() for span in spans]
    total = 0
    for span, anchor, weight in zip(spans, reference, [1, 1, 3], strict=True):
        logprobs = stock_logprobs(stock, span)
        total += weight * (-logprobs + 0.1 * ((anchor - logprobs).exp() - (anchor - logprobs) - 1)).sum()
    truth = gradient_of(total / (len(spans[0]) + len(spans[1]) + 3 * len(spans[2])), stock)
    scorer, examples = scorer_for(policy, budget=30), [Example(spans[:2]), Example(spans[2:], weight=3)]
    add_imitation_gradient(scorer, examples, torch.Tensor.backward, kl=0.1, reference=[r.float() for r in reference])
    assert relative_error(take_gradient(scorer.model), truth) < 1e-4
