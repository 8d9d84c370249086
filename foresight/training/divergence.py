"""Stop a run whose model has blown up, before it is saved as a checkpoint or asked to play."""

import math
from collections.abc import Sequence
from typing import NoReturn

import torch

from foresight.errors import UserError
from foresight.models.scoring import Scorer, Span
from foresight.models.weights import is_sharded, trained_weights
from foresight.runtime import log

_MOST_GROWTH = 100  # of the largest trained weight, counted from at least 1. Adam moves it by a learning rate a step
_MOST_SKIPPED = 3  # steps in a row


class DivergenceCheck:
    """Watches a model through training. One step that is not finite is only skipped, and passes here."""

    def __init__(self, scorer: Scorer, setting: str) -> None:
        """`setting` names the learning rate for the user."""
        self._scorer, self._setting, self._skipped = scorer, setting, 0
        self._weights = list(trained_weights(scorer.model).values())
        self._limit = _MOST_GROWTH * max(1.0, self._largest_weight())

    def after_step(self, step: int, gradient_norm: float) -> None:
        """Raises a UserError if the weights have exploded, or if the gradients have stopped being finite."""
        self._skipped = 0 if math.isfinite(gradient_norm) else self._skipped + 1
        if self._skipped:
            log.warning("A step's gradient is not finite, so the weights are left as they were.")
        if self._skipped >= _MOST_SKIPPED:
            self._stop(step, f"{self._skipped} gradients in a row were not finite")
        if not (largest := self._largest_weight()) <= self._limit:
            self._stop(step, f"a weight has grown to {largest:.3g}")

    def probe(self, step: int, spans: Sequence[Span]) -> list[torch.Tensor]:
        """Returns these replies' log-probs, and raises a UserError if the model can no longer score them."""
        found = self._scorer.logprobs(spans)
        if not all(logprobs.isfinite().all() for logprobs in found):
            self._stop(step, "the model's log-probs are no longer finite")
        return found

    def _largest_weight(self) -> float:
        if is_sharded(self._scorer.model):  # under ZeRO-3 no process has them, and the other two checks must do
            return 0.0
        return float(torch.nn.utils.get_total_norm([weight.detach() for weight in self._weights], math.inf))

    def _stop(self, step: int, cause: str) -> NoReturn:
        advice = f"These weights are not saved. Lower {self._setting}."
        raise UserError(f"Training has diverged at step {step}: {cause}. {advice}")
