"""The arithmetic of the one loss that every algorithm uses."""

import torch
from torch import Tensor

MAX_LOG_RATIO = 20.0  # exp of more would overflow, in the value or in Adam's square of the gradient


def ratio(log_ratio: Tensor) -> Tensor:
    return log_ratio.clamp(max=MAX_LOG_RATIO).exp()


def clipped_objective(ratios: Tensor, advantages: Tensor, clip: float) -> tuple[Tensor, Tensor]:
    """PPO's surrogate, and where the clip binds."""
    free, bounded = ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages
    binds = bounded < free
    return torch.where(binds, bounded, free), binds


def kl_estimate(logprobs: Tensor, reference: Tensor) -> Tensor:
    """Per token; unbiased for KL(policy || reference) on the policy's own samples, and never negative."""
    difference = (reference - logprobs).clamp(max=MAX_LOG_RATIO)
    return difference.expm1() - difference
