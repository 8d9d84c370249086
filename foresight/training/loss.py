"""The arithmetic of the one loss that every algorithm uses."""

import math

import torch
from torch import Tensor

_STEEPEST = 20.0


def _expm1(x: Tensor) -> Tensor:
    """Goes on as a straight line above `_STEEPEST`: it cannot overflow, and still pulls the right way."""
    return x.clamp(max=_STEEPEST).expm1() + math.exp(_STEEPEST) * (x - _STEEPEST).relu()


def ratio(log_ratio: Tensor) -> Tensor:
    return _expm1(log_ratio) + 1


def clipped_objective(ratios: Tensor, advantages: Tensor, clip: float) -> tuple[Tensor, Tensor]:
    """PPO's surrogate, and where the clip binds."""
    free, bounded = ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages
    binds = bounded < free
    return torch.where(binds, bounded, free), binds


def kl_estimate(logprobs: Tensor, reference: Tensor) -> Tensor:
    """Per token; unbiased for KL(policy || reference) on the policy's own samples, and never negative."""
    difference = reference - logprobs
    return _expm1(difference) - difference
