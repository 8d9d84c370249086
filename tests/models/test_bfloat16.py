"""The paths that only bfloat16 takes on a CPU, against float64."""

import pytest
import torch
from transformers.masking_utils import causal_mask_function, sliding_window_causal_mask_function

from foresight.config.settings import RuntimeSettings
from foresight.hardware.devices import cpu_has_bfloat16
from foresight.models.attention import Kernel, Mask, masked_attention
from foresight.models.inference import SamplingLora
from foresight.models.loading import load_model
from foresight.models.sampling import Request, make_sampler
from foresight.models.scoring import Span
from tests.oracle import relative_error, stock_logprobs, stock_model


@pytest.mark.parametrize(("offset", "window"), [(0, None), (0, 5), (300, None)])
def test_attention_and_its_gradients_are_right_even_with_large_scores(offset, window):
    torch.manual_seed(0)
    query, key, value = torch.randn(2, 4, 7, 16), torch.randn(2, 2, 12, 16), torch.randn(2, 2, 12, 16)
    key[..., 0], weights = offset, torch.randn_like(query)  # as Qwen 2's key bias does, this shifts a query's scores
    rounded = [x.bfloat16().requires_grad_() for x in (query, key, value)]
    exact = [x.detach().double().requires_grad_() for x in rounded]
    positions = torch.arange(5, 12).expand(2, 7)
    sees = sliding_window_causal_mask_function(window) if window else causal_mask_function
    ours = masked_attention(Kernel(0, None, None, sees), *rounded, Mask(positions, 12))
    age = positions[0, :, None] - torch.arange(12)
    truth = torch.nn.functional.scaled_dot_product_attention(
        *exact, (age >= 0) & (age < (window or 12)), enable_gqa=True
    )
    assert relative_error(ours.detach(), truth.detach()) < 0.01
    found, wanted = (
        torch.autograd.grad((x * weights).sum(), inputs) for x, inputs in ((ours, rounded), (truth, exact))
    )
    for mine, true in zip(found, wanted, strict=True):
        assert relative_error(mine[..., 1:], true[..., 1:]) < 0.02


@pytest.mark.skipif(not cpu_has_bfloat16(), reason="the processor has no bfloat16")
@pytest.mark.usefixtures("onednn")
@pytest.mark.parametrize("family", ["llama3", "r1", "gpt2"])
def test_packed_weights_play_as_the_model_with_its_adapter(backbone, family):
    policy, prompt = backbone(family), list(range(20, 40))
    model = load_model(policy, RuntimeSettings(precision="bfloat16"))
    sampler = make_sampler(model, (), 1.0, 64)
    packed = [[isinstance(layer, SamplingLora) for layer in one.modules()] for one in (sampler.model, model)]
    assert any(packed[0]) and not any(packed[1])
    (sample,) = sampler.sample([Request("seat", prompt, 24, 0)])
    span, stock = Span(prompt + sample.ids, 20, 44), stock_model(policy)

    def gap():
        return (stock_logprobs(stock, span) - torch.tensor(sample.logprobs)).abs().mean().item()

    with stock.disable_adapter():
        without_adapter = gap()
    assert gap() < 0.05 < without_adapter / 4
