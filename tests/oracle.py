"""What the tests compare against: stock transformers and PEFT, one sequence at a time, in float64."""

from random import Random

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from foresight.models.scoring import Span


def stock_model(policy):
    model = AutoModelForCausalLM.from_pretrained(policy.base.location, attn_implementation="eager")
    if policy.checkpoint:
        model = PeftModel.from_pretrained(model, policy.checkpoint, is_trainable=True)
    return model.double().eval()


def stock_table(model, span, temperature=1.0):
    logits = model(input_ids=torch.tensor([span.row[: span.end]])).logits[0, span.start - 1 : -1]
    return (logits / temperature).log_softmax(-1)


def stock_logprobs(model, span, temperature=1.0):
    return stock_table(model, span, temperature)[range(len(span)), span.reply]


def trained(model):
    return [weight for weight in model.parameters() if weight.requires_grad]


def gradient_of(value, model):
    gradients = torch.autograd.grad(value, trained(model), retain_graph=True, materialize_grads=True)
    return torch.cat([g.flatten() for g in gradients])


def take_gradient(model):
    parts = [torch.zeros_like(w) if w.grad is None else w.grad for w in trained(model)]  # a vision tower has none
    gradient = torch.cat([part.flatten() for part in parts]).double()
    model.zero_grad()
    return gradient


def relative_error(ours, truth):
    assert truth.norm() > 0
    return float((ours - truth).norm() / truth.norm())


def awkward_spans(seed=0):
    """Rows of unequal length and several turns, with a common prefix, a twin, a fork and a stranger."""
    rng = Random(seed)

    def ids(count):
        return [rng.randrange(10, 300) for _ in range(count)]

    rules = ids(12)
    rows = [rules + ids(count) for count in (9, 21, 14)]
    rows += [list(rows[1]), rows[1][:17] + ids(8), ids(19)]
    spans = [Span(row, start, min(start + 4, len(row))) for row in rows for start in range(15, len(row), 7)]
    return rng.sample(spans, len(spans))
