from dataclasses import replace

import pytest
import torch

from foresight.errors import UserError
from foresight.training.gradients.norms import exact_norms, logit_norms, probed_norms
from foresight.training.gradients.own_token_norms import own_token_norms
from tests.backbones import FAMILIES
from tests.oracle import awkward_spans, gradient_of, stock_logprobs, stock_model

pytestmark = pytest.mark.usefixtures("onednn")


def by_one_autograd_call_each(policy, spans):
    stock = stock_model(policy)
    means = [stock_logprobs(stock, span, 1.2).mean() for span in spans]
    return [mean.item() for mean in means], [gradient_of(mean, stock).square().sum().item() for mean in means]


@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize(("family", "lora"), [*((family, True) for family in FAMILIES), ("gemma2", False)])
def test_exact_norms(backbone, scorer_for, family, lora, checkpointing):
    policy = backbone(family) if lora else replace(backbone(family), checkpoint=None)
    spans = awkward_spans()
    means, norms = by_one_autograd_call_each(policy, spans)
    for budget in (60, 999):
        scorer = scorer_for(policy, 1.2, budget, gradient_checkpointing=checkpointing)
        found = exact_norms(scorer, spans)
        assert [m.mean_logprob for m in found] == pytest.approx(means, abs=1e-4)
        assert [m.squared_norm for m in found] == pytest.approx(norms, rel=1e-4)
        assert all(weight.grad is None for weight in scorer.model.parameters())


@pytest.mark.parametrize(("family", "lora"), [("llama3", True), ("gemma2", False)])
@pytest.mark.slow
def test_probes_converge_to_the_norms(backbone, scorer_for, family, lora):
    policy = backbone(family) if lora else replace(backbone(family), checkpoint=None)
    spans = awkward_spans()[:4]
    means, norms = by_one_autograd_call_each(policy, spans)
    found = probed_norms(scorer_for(policy, 1.2, gradient_checkpointing=True), spans, probes=120, seed=0)
    assert [m.mean_logprob for m in found] == pytest.approx(means, abs=1e-4)
    assert [m.squared_norm for m in found] == pytest.approx(norms, rel=4 * (2 / 120) ** 0.5)


def test_exact_norms_on_the_plain_path_are_refused_where_weights_are_sharded(backbone, scorer_for):
    scorer = scorer_for(backbone("llama3"), fast_paths=False)
    next(scorer.model.parameters()).ds_id = 0  # as ZeRO-3 marks them
    with pytest.raises(UserError, match="Use zero2"):
        exact_norms(scorer, awkward_spans())


def test_a_model_without_forward_mode_derivatives_is_told_what_to_use(backbone, scorer_for):
    with pytest.raises(UserError, match=r"with foresight\.norms=exact"):
        probed_norms(scorer_for(backbone("bloom")), awkward_spans(), 1, 0)


@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "bloom"])
def test_probes_are_the_same_on_the_plain_path(backbone, scorer_for, family):
    fast, plain = (
        [m.squared_norm for m in probed_norms(scorer_for(backbone(family), fast_paths=on), awkward_spans(), 2, 0)]
        for on in (True, False)
    )
    assert min(fast) > 0
    assert fast == pytest.approx(plain, rel=1e-3)


@pytest.mark.parametrize(("family", "lora"), [("llama3", True), ("gemma2", False), ("bloom", True)])
def test_logit_norms_are_those_of_autograd_at_the_logits(backbone, scorer_for, family, lora):
    policy = backbone(family) if lora else replace(backbone(family), checkpoint=None)
    spans, stock, means, norms = awkward_spans(), stock_model(policy), [], []
    for span in spans:
        logits = stock(torch.tensor([span.row])).logits[0, span.start - 1 : span.end - 1].detach().requires_grad_()
        mean = -torch.nn.functional.cross_entropy(logits / 1.2, torch.tensor(span.reply))
        means.append(mean.item())
        norms.append(torch.autograd.grad(mean, logits)[0].square().sum().item())
    found = logit_norms(scorer_for(policy, 1.2, 60), spans)
    assert [m.mean_logprob for m in found] == pytest.approx(means, abs=1e-4)
    assert [m.squared_norm for m in found] == pytest.approx(norms, rel=1e-4)


def after_a_constant_cache(stock, span):
    """The mean log-prob, with no gradient through the earlier tokens or the embeddings."""
    with torch.no_grad():
        cache = stock(torch.tensor([span.row[: span.start - 1]]), use_cache=True).past_key_values
        inputs = stock.get_input_embeddings()(torch.tensor([span.row[span.start - 1 : span.end - 1]]))
    logits = stock(inputs_embeds=inputs, past_key_values=cache).logits[0]
    return -torch.nn.functional.cross_entropy(logits / 1.2, torch.tensor(span.reply))


@pytest.mark.parametrize(
    ("family", "lora", "checkpointing"),
    [("llama3", True, True), ("mistral", True, False), ("gpt2", True, False), ("gemma2", False, True)],
)
def test_own_token_norms_are_those_of_autograd_after_a_constant_cache(
    backbone, scorer_for, family, lora, checkpointing
):
    policy = backbone(family) if lora else replace(backbone(family), checkpoint=None)
    spans, stock = awkward_spans(), stock_model(policy)
    spans += [replace(spans[0], start=spans[0].start - 6), replace(spans[1], end=spans[1].start + 1)]
    matrices = [weight for weight in stock.parameters() if weight.requires_grad and weight.ndim == 2]
    means = [after_a_constant_cache(stock, span) for span in spans]
    norms = [sum(g.square().sum().item() for g in torch.autograd.grad(mean, matrices)) for mean in means]
    for budget in (60, 999):
        scorer = scorer_for(policy, 1.2, budget, gradient_checkpointing=checkpointing)
        found = own_token_norms(scorer, spans)
        assert [m.mean_logprob for m in found] == pytest.approx([mean.item() for mean in means], abs=1e-4)
        assert [m.squared_norm for m in found] == pytest.approx(norms, rel=1e-4)
        assert all(weight.grad is None for weight in scorer.model.parameters())


def test_without_the_fast_paths_own_token_norms_are_taken_at_the_logits(backbone, scorer_for):
    scorer = scorer_for(backbone("bloom"), 1.2, 60)
    assert own_token_norms(scorer, awkward_spans()) == logit_norms(scorer, awkward_spans())
