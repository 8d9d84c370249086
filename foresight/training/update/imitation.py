"""Cross-entropy on the acting seat's tokens, for SFT and for the share of it that RL can mix in."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from foresight.models.scoring import Scorer
from foresight.runtime import ranks
from foresight.training.data.encode import Example
from foresight.training.update.objective import kl_estimate


def add_imitation_gradient(
    scorer: Scorer,
    examples: Sequence[Example],
    backward: Callable[[Tensor], None],
    scale: float = 1.0,
    kl: float = 0.0,
    reference: Sequence[Tensor] = (),
) -> dict[str, float]:
    """Adds the gradient of the mean loss over all the examples' tokens. `reference` has one entry for each span."""
    spans = [span for example in examples for span in example.spans]
    weights = [example.weight for example in examples for _ in example.spans]
    total = sum(weight * len(span) for weight, span in zip(weights, spans, strict=True))
    metrics = {"cross_entropy": 0.0} | ({"kl": 0.0} if kl else {})
    for pack in scorer.packs(spans):
        scores = scorer.score(spans, pack)
        shares = scores.logprobs.new_tensor([weights[member] / total for member in scores.members]) * (not pack.spare)
        loss = -shares @ scores.sums(scores.logprobs)
        metrics["cross_entropy"] += loss.item()
        if kl:
            anchor = torch.cat([reference[member] for member in scores.members]).to(loss.device)
            divergence = shares @ scores.sums(kl_estimate(scores.logprobs, anchor))
            metrics["kl"] += divergence.item()
            loss = loss + kl * divergence
        backward(scale * loss)
    return ranks.add_up(metrics)
