"""A reference for the KL term that slowly follows the policy."""

from collections.abc import Sequence

import torch

from foresight.algorithms.sample import Sample
from foresight.models.scoring import Scorer
from foresight.models.weights import Weights, current, snapshot, using_weights


class Anchor:
    """A moving average of the trained weights, which starts at their present values."""

    def __init__(self, scorer: Scorer, rate: float) -> None:
        self.scorer, self.rate = scorer, rate
        # In bfloat16, a small step towards the policy would be rounded away.
        self.weights: Weights = {name: weight.float() for name, weight in snapshot(scorer.model).items()}

    def read(self, samples: Sequence[Sample]) -> None:
        """Gives each sample the anchor's log-probs as its reference."""
        with using_weights(self.scorer.model, self.weights):
            for sample, logprobs in zip(samples, self.scorer.logprobs([s.span for s in samples]), strict=True):
                sample.reference = logprobs

    @torch.no_grad()
    def follow(self) -> None:
        """Moves towards the policy's weights."""
        for name, weight in current(self.scorer.model).items():
            self.weights[name].lerp_(weight.to(self.weights[name]), self.rate)
