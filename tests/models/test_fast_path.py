"""Which models get the fast paths is found out by trying them, and either path gives the stock model's numbers."""

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.models.llama import modeling_llama

from foresight.config.settings import RuntimeSettings
from foresight.models.attention import takes_layouts
from foresight.models.loading import Policy, add_adapter, load_model, save_checkpoint
from foresight.models.sampling import Request, make_sampler
from foresight.models.scoring import Scorer, Span
from foresight.models.source import find_source
from foresight.runtime import notice_once
from foresight.training.gradients.norms import exact_norms
from tests.backbones import FAMILIES, make_tokenizer
from tests.models.test_architectures import TEXT, VISION
from tests.oracle import awkward_spans, gradient_of, relative_error, stock_logprobs, stock_model, take_gradient

WINDOW = {"sliding_window": 9}  # longer than the check's rows, and shorter than the tests'
MIXED = WINDOW | {"layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8, "shared_expert_intermediate_size": 8}
FAST = {
    "smollm3": TEXT | {"no_rope_layer_interval": 2},
    "gemma3_text": TEXT | MIXED,
    "gemma3": {"text_config": TEXT | MIXED, "vision_config": VISION},
    "phi3": TEXT | WINDOW,
    "olmo2": TEXT,
    "qwen2_moe": TEXT | EXPERTS | MIXED | {"use_sliding_window": True},  # which tells only the mask of its window
}
PLAIN = {
    "stablelm": (TEXT, "layout"),  # its layers do not pass our argument on
    "gpt_oss": (TEXT | MIXED | {"num_local_experts": 2, "num_experts_per_tok": 1}, "s_aux"),  # attention sinks
    "lfm2": (TEXT | {"layer_types": ["conv", "full_attention"]}, "conv layers"),
}


def make_policy(architecture, sizes, folder):
    torch.manual_seed(0)
    auto = AutoModelForImageTextToText if "vision_config" in sizes else AutoModelForCausalLM
    auto.from_config(AutoConfig.for_model(architecture, **sizes)).save_pretrained(folder / "base")
    make_tokenizer(FAMILIES["qwen3"]).save_pretrained(folder / "base")
    source = find_source(str(folder / "base"))
    adapted = add_adapter(load_model(Policy(source), RuntimeSettings(fast_paths=False)), rank=2, seed=0)
    for name, weight in adapted.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.1)
    save_checkpoint(adapted, source, folder / "adapter", folder)
    return Policy(source, folder / "adapter")


def assert_plays_and_trains_as_stock(model, policy):
    stock = stock_model(policy).float()  # experts have no kernel for float64
    scorer, spans = Scorer(model, 1.0, 999), awkward_spans()
    truth = [stock_logprobs(stock, span) for span in spans]
    assert (torch.cat(scorer.logprobs(spans)) - torch.cat(truth)).abs().max() < 1e-4
    for pack in scorer.packs(spans):
        scorer.score(spans, pack).logprobs.sum().backward()
    assert relative_error(take_gradient(model), gradient_of(torch.cat(truth).sum(), stock)) < 1e-4
    norm = exact_norms(scorer, spans[:2])[0].squared_norm
    assert norm == pytest.approx(float(gradient_of(truth[0].mean(), stock).square().sum()), rel=1e-3)
    requests = [Request("a", list(range(20, 40)), 5, 0), Request("b", [20, 21, 9], 3, 1)]
    for sample in make_sampler(model, [0], 1.0, 999).sample(requests):
        span = Span(sample.request.prompt + sample.ids, len(sample.request.prompt), sample.read + 1)
        assert sample.logprobs == pytest.approx(stock_logprobs(stock, span).tolist(), abs=1e-4)


@pytest.mark.usefixtures("onednn")
@pytest.mark.parametrize("architecture", FAST)
def test_a_model_that_passes_the_check_is_exact_on_the_fast_paths(architecture, tmp_path):
    policy = make_policy(architecture, FAST[architecture], tmp_path)
    model = load_model(policy, RuntimeSettings())
    assert takes_layouts(model)
    if architecture != "qwen2_moe":  # where rounding may pick another of so few experts
        assert takes_layouts(load_model(policy, RuntimeSettings(precision="bfloat16")))
    assert_plays_and_trains_as_stock(model, policy)


@pytest.mark.parametrize("architecture", PLAIN)
def test_a_model_that_fails_it_says_why_once_and_is_exact_on_the_plain_path(architecture, tmp_path, caplog):
    sizes, reason = PLAIN[architecture]
    policy = make_policy(architecture, sizes, tmp_path)
    notice_once.cache_clear()
    models = [load_model(policy, RuntimeSettings()) for _ in range(2)]
    assert not any(map(takes_layouts, models))
    assert caplog.text.count(f"{architecture} model has no fast path") == 1
    assert reason in caplog.text
    assert_plays_and_trains_as_stock(models[0], policy)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_known_name_does_not_help_a_model_that_mixes_tokens_outside_attention(backbone, monkeypatch, precision):
    runtime, forward = RuntimeSettings(precision=precision), modeling_llama.LlamaMLP.forward
    assert takes_layouts(load_model(backbone("llama3"), runtime))
    monkeypatch.setattr(modeling_llama.LlamaMLP, "forward", lambda self, x: forward(self, x.cumsum(1)))
    assert not takes_layouts(load_model(backbone("llama3"), runtime))
