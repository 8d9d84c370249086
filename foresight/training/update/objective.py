"""The arithmetic of the one loss that every algorithm uses."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from foresight.algorithms.sample import Sample
from foresight.config.schema import Config
from foresight.models.scoring import Scores

_STEEPEST = 20.0


def _expm1(x: Tensor) -> Tensor:
    """Goes on as a straight line above `_STEEPEST`: it cannot overflow, and still pulls the right way."""
    return x.clamp(max=_STEEPEST).expm1() + math.exp(_STEEPEST) * (x - _STEEPEST).relu()


def ratio(log_ratio: Tensor) -> Tensor:
    """Returns the probability ratio, given its logarithm."""
    return _expm1(log_ratio) + 1


def clipped_objective(ratios: Tensor, advantages: Tensor, clip: float) -> tuple[Tensor, Tensor]:
    """Returns PPO's surrogate, and where the clip binds."""
    free, bounded = ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages
    binds = bounded < free
    return torch.where(binds, bounded, free), binds


def kl_estimate(logprobs: Tensor, reference: Tensor) -> Tensor:
    """Estimates KL(policy || reference) at each token: unbiased on the policy's own samples, and never negative."""
    difference = reference - logprobs
    return _expm1(difference) - difference


def per_turn(scores: Scores, samples: Sequence[Sample], config: Config, with_entropy: bool) -> dict[str, Tensor]:
    """Returns each turn's `objective`, `kl`, `entropy` and `clip_share`. The entropy has a gradient only if asked."""
    logprobs, clip, published = scores.logprobs, config.train.clip, config.foresight.form == "published"
    log_ratios = logprobs - torch.cat([sample.sampled for sample in samples]).to(logprobs.device)
    ratios = ratio(scores.means(log_ratios))
    advantages, foresight = logprobs.new_tensor([(sample.advantage, sample.foresight) for sample in samples]).T
    if not published:
        advantages = advantages + foresight
    if config.train.clip_per_token:
        objective, binds = clipped_objective(ratio(log_ratios), advantages[scores.owners], clip)
        objective, binds = scores.means(objective), scores.means(binds.float())
    else:
        objective, binds = clipped_objective(ratios, advantages, clip)
    with torch.set_grad_enabled(with_entropy):
        entropy = scores.means(scores.entropy())
    reference = torch.cat([sample.reference for sample in samples]).to(logprobs.device)
    if published:
        objective = objective + ratios * foresight  # as published, F is not clipped
    return {
        "objective": objective * logprobs.new_tensor([sample.importance for sample in samples]),
        "kl": scores.means(kl_estimate(logprobs, reference)),
        "entropy": entropy,
        "clip_share": binds.float(),
    }


def root_mean_square(values: Sequence[float]) -> float:
    """Returns the typical size of some numbers, without overflow."""
    return math.hypot(*values) / math.sqrt(len(values))


def rescale(terms: Sequence[float], advantages: Sequence[float]) -> list[float]:
    """Scales foresight terms to the size of the advantages, so that one eta carries across models."""
    size = root_mean_square(terms)
    factor = root_mean_square(advantages) / size if size else 0.0
    return [term * factor for term in terms]
