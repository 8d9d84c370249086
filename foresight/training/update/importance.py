"""The gap between sampler and trainer, and its correction by truncated importance sampling.

In 16 bits, the sampler's kernels and the trainer's round differently, so the games come from a policy that differs
a little from the one that is trained. PPO's ratio is then taken against the trainer's own log-probs from before the
update, and each turn's objective is weighted by

    min(p_trainer(turn) / p_sampler(turn), train.importance_cap)
"""

import math
from collections.abc import Sequence
from statistics import fmean

import torch
from torch import Tensor

from foresight.algorithms.sample import Sample
from foresight.errors import UserError
from foresight.models.loading import precision_of
from foresight.models.scoring import Scorer
from foresight.runtime import notice_once

# All are mean differences of a token's log-prob.
NEGLIGIBLE_GAP = 1e-3  # which float32 stays far below
USUAL_GAP = {"float32": NEGLIGIBLE_GAP, "bfloat16": 0.1}
GROSS_GAP = 0.5
_GAP_SAMPLE = 16  # turns
_CAUSES = (
    "The games may not have been sampled from these weights at this temperature. "
    "A vLLM server needs --logprobs-mode processed_logprobs."
)


def sampler_gap(scorer: Scorer, samples: Sequence[Sample]) -> float:
    """Measures how far the trainer's log-probs are from the sampler's. It refuses a gap that no rounding explains."""
    samples = samples[:_GAP_SAMPLE]
    ours = torch.cat(scorer.logprobs([sample.span for sample in samples]))
    gap = (ours - torch.cat([sample.sampled for sample in samples])).abs().mean().item()
    if not gap <= GROSS_GAP:
        raise UserError(
            f"Before any update, the trainer's log-probs differ from the sampler's by {gap:.2g} a token; the "
            f"limit is {GROSS_GAP}. {_CAUSES}"
        )
    usual = max(USUAL_GAP[name] for name in {precision_of(scorer.model), *(sample.precision for sample in samples)})
    if gap > usual:
        notice_once(f"`sampler_gap` is above {usual}, which is unusual. Importance weights correct for it. {_CAUSES}")
    return gap


def correct(samples: Sequence[Sample], trainers: Sequence[Tensor], cap: float) -> dict[str, float]:
    """Gives each sample its importance weight, and the trainer's log-probs in the sampler's place. Returns metrics."""
    for sample, logprobs in zip(samples, trainers, strict=True):
        log_ratio = float((logprobs - sample.sampled).sum())
        sample.importance = cap if log_ratio >= math.log(cap) else math.exp(log_ratio)
        if sample.reference is sample.sampled:  # the policy that played is the reference
            sample.reference = logprobs
        sample.sampled = logprobs
    weights = [sample.importance for sample in samples]
    return {"importance": fmean(weights), "importance_capped": fmean(weight == cap for weight in weights)}
