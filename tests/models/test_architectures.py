"""Architectures that need more than `AutoModelForCausalLM` and LoRA on all linear layers."""

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from foresight.config.settings import ChatSettings, RuntimeSettings
from foresight.models.chat import ContextError, View
from foresight.models.loading import Policy, load_chat, load_model
from foresight.models.sampling import Request, make_sampler
from foresight.models.scoring import Scorer, Span
from foresight.models.source import find_source
from tests.backbones import FAMILIES, make_tokenizer
from tests.oracle import stock_logprobs
from tests.runs import distance

TEXT = {
    "vocab_size": 720, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2,
    "num_key_value_heads": 2, "head_dim": 16, "initializer_range": 0.2,
    "bos_token_id": None, "eos_token_id": 0, "pad_token_id": None,
}  # fmt: skip
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
MAMBA = {"mamba_d_ssm": 32, "mamba_n_heads": 4, "mamba_d_head": 8, "mamba_d_state": 4, "mamba_chunk_size": 16}
DELTA_NET = {
    "layer_types": ["linear_attention", "full_attention"], "linear_num_key_heads": 2, "linear_num_value_heads": 2,
    "linear_key_head_dim": 8, "linear_value_head_dim": 8,
}  # fmt: skip
SWITCH = 48
LONG_ROPE = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 8, "long_factor": [9.0] * 8}
CONFIGS = {
    "falcon_h1": TEXT | MAMBA,
    "mistral3": {"text_config": TEXT | {"model_type": "mistral"}, "vision_config": VISION | {"head_dim": 8}},
    "qwen3_5": {
        "text_config": TEXT | DELTA_NET,
        "vision_config": {
            "hidden_size": 16,
            "intermediate_size": 16,
            "depth": 1,
            "num_heads": 2,
            "out_hidden_size": 32,
        },
    },
    "phimoe": TEXT | {"num_local_experts": 4, "router_jitter_noise": 0.3, "input_jitter_noise": 0.3},
    "phi3": TEXT | {"rope_parameters": LONG_ROPE, "original_max_position_embeddings": SWITCH},
}


def make_model(architecture, parent):
    folder, config = parent / architecture, AutoConfig.for_model(architecture, **CONFIGS[architecture])
    torch.manual_seed(0)
    auto = AutoModelForImageTextToText if "vision_config" in CONFIGS[architecture] else AutoModelForCausalLM
    auto.from_config(config).save_pretrained(folder)
    make_tokenizer(FAMILIES["qwen3"]).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("architecture", ["falcon_h1", "mistral3", "phimoe"])
def test_it_trains_with_a_new_adapter(architecture, cli, quick, tmp_path):
    cli("train", make_model(architecture, tmp_path), "IPD", *quick)
    run = tmp_path / "runs" / architecture / "ipd"
    assert distance(run / "sft", run / "fopo") > 0


def test_experts_are_chosen_in_training_as_in_play(tmp_path):
    folder, span = make_model("phimoe", tmp_path), Span(list(range(20, 52)), 8, 32)
    ours = load_model(Policy(find_source(str(folder))), RuntimeSettings()).train()
    (found,) = Scorer(ours, 1.0, 99).logprobs([span])
    played = stock_logprobs(AutoModelForCausalLM.from_pretrained(folder), span)
    assert found.tolist() == pytest.approx(played.tolist(), abs=1e-4)


def test_an_adapter_made_on_the_whole_vision_model_is_applied_and_trains(cli, quick, tmp_path):
    whole = AutoModelForImageTextToText.from_pretrained(make_model("qwen3_5", tmp_path))
    adapted = get_peft_model(whole, LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False))
    adapted.save_pretrained(tmp_path / "adapter")
    ours = load_model(Policy(find_source(str(tmp_path / "adapter"))), RuntimeSettings())
    span = Span(list(range(20, 32)), 8, 12)
    (found,) = Scorer(ours, 1.0, 99).logprobs([span])
    assert found.tolist() == pytest.approx(stock_logprobs(adapted.eval(), span).tolist(), abs=1e-4)
    assert distance(cli("train", tmp_path / "adapter", "IPD", *quick), tmp_path / "adapter") > 0


def test_longrope_is_never_taken_past_its_switch(tmp_path):
    source = find_source(str(make_model("phi3", tmp_path)))
    chat, model = load_chat(source, ChatSettings()), load_model(Policy(source), RuntimeSettings())
    assert chat.context == SWITCH
    with pytest.raises(ContextError, match="the model's own limit"):
        View(chat).show("rules " * SWITCH, 4)

    # Each fits, but the long prompt would pass the switch while it waits for the long reply.
    requests = [Request("a", list(range(20, 18 + SWITCH)), 2, 0), Request("b", [11, 12], 20, 1)]
    samples = make_sampler(model, [0], 1.0, 999).sample(requests)
    spans = [Span(s.request.prompt + s.ids, len(s.request.prompt), s.read + 1) for s in samples]
    for sample, logprobs in zip(samples, Scorer(model, 1.0, 999).logprobs(spans), strict=True):
        assert logprobs.tolist() == pytest.approx(sample.logprobs, abs=1e-4)
