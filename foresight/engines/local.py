"""Sampling on a transformers model in this process."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from foresight.engines.base import Engine
from foresight.models.sampling import Sample, Sampler, make_sampler
from foresight.models.weights import Weights, wearing


@dataclass(frozen=True)
class LocalEngine(Engine):
    model: Any  # which may be in training
    budget: int

    def sampler(self, weights: Weights, stop_ids: Collection[int], temperature: float) -> Sampler:
        with wearing(self.model, weights):
            sampler = make_sampler(self.model, stop_ids, temperature, self.budget)
        return _Wearing(sampler, self.model, weights) if weights else sampler


class _Wearing(Sampler):
    def __init__(self, inner: Sampler, model: Any, weights: Weights) -> None:
        super().__init__(inner.stop_ids, inner.temperature, inner.precision)
        self._inner, self._wearing = inner, partial(wearing, model, weights)

    def _complete(self, samples: list[Sample]) -> None:
        with self._wearing():
            self._inner._complete(samples)

    def forget(self, seat: str) -> None:
        self._inner.forget(seat)
