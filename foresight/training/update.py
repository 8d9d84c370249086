"""The gradient of one optimizer step. Algorithms differ only in the advantages and foresight terms."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from foresight.algorithms.foresight import rescale, root_mean_square
from foresight.config.settings import ForesightSettings, TrainSettings
from foresight.models.scoring import Scorer, Scores
from foresight.runtime import ranks
from foresight.training.loss import clipped_objective, kl_estimate, ratio
from foresight.training.samples import Sample
from foresight.training.terms import foresight_terms


def add_policy_gradient(
    scorer: Scorer,
    samples: Sequence[Sample],
    settings: TrainSettings,
    foresight: ForesightSettings,
    backward: Callable[[Tensor], None],
    seed: int = 0,
) -> dict[str, float]:
    """Means are weighted over all of `samples`, so the gradient does not depend on how they are packed."""
    advantages = [sample.advantage for sample in samples]
    metrics = {"advantage_size": root_mean_square(advantages)}
    terms = foresight_terms(scorer, samples, settings.clip, foresight, seed)
    metrics["raw_foresight_size"] = root_mean_square(terms)
    if foresight.form == "rescaled":
        terms = rescale(terms, advantages)
    terms = [foresight.eta * term for term in terms]
    metrics["foresight_size"] = root_mean_square(terms)
    for sample, term in zip(samples, terms, strict=True):
        sample.foresight = term

    spans, total = [sample.span for sample in samples], sum(sample.weight for sample in samples)
    totals: dict[str, float] = defaultdict(float)
    for pack in scorer.packs(spans):
        scores = scorer.score(spans, pack)
        packed = [samples[member] for member in scores.members]
        shares = scores.logprobs.new_tensor([sample.weight / total for sample in packed]) * (not pack.spare)
        per_turn = _per_turn(scores, packed, settings, foresight.form == "published")
        means = {name: shares @ values for name, values in per_turn.items()}
        loss = settings.beta * means["kl"] - means.pop("objective") - settings.entropy * means["entropy"]
        backward(loss)
        for name, value in {"loss": loss, **means}.items():
            totals[name] += value.item()
    return metrics | ranks.add_up(totals)


def _per_turn(
    scores: Scores, samples: Sequence[Sample], settings: TrainSettings, bonus_outside_clip: bool
) -> dict[str, Tensor]:
    logprobs = scores.logprobs
    log_ratios = logprobs - torch.cat([sample.sampled for sample in samples]).to(logprobs.device)
    ratios = ratio(scores.means(log_ratios))
    advantages, bonus = logprobs.new_tensor([(sample.advantage, sample.foresight) for sample in samples]).T
    if not bonus_outside_clip:
        advantages = advantages + bonus
    if settings.clip_per_token:
        objective, binds = clipped_objective(ratio(log_ratios), advantages[scores.owners], settings.clip)
        objective, binds = scores.means(objective), scores.means(binds.float())
    else:
        objective, binds = clipped_objective(ratios, advantages, settings.clip)
    with torch.set_grad_enabled(settings.entropy > 0):
        entropy = scores.means(scores.entropy())
    reference = torch.cat([sample.reference for sample in samples]).to(logprobs.device)
    return {
        "objective": objective + ratios * bonus if bonus_outside_clip else objective,
        "kl": scores.means(kl_estimate(logprobs, reference)),
        "entropy": entropy,
        "clip_share": binds.float(),
    }
