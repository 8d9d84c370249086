"""Sampling on a transformers model in this process."""

import weakref
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from foresight.models.sampling import Completion, Sampler, make_sampler
from foresight.models.weights import Weights, using_weights
from foresight.rollout.engines.base import Engine

_SAMPLERS: weakref.WeakSet[Sampler] = weakref.WeakSet()


@dataclass(frozen=True)
class LocalEngine(Engine):
    """This engine samples from a transformers model in this process, packing up to `budget` tokens into a pass."""

    model: Any  # which may be in training
    budget: int

    def sampler(self, weights: Weights, stop_ids: Collection[int], temperature: float) -> Sampler:
        with using_weights(self.model, weights):
            sampler = make_sampler(self.model, stop_ids, temperature, self.budget)
        _SAMPLERS.add(sampler)
        return _SwappingSampler(sampler, self.model, weights) if weights else sampler

    @staticmethod
    def in_use() -> bool:
        """Return whether any player has such a sampler, whose cache grows with the games in play."""
        return bool(_SAMPLERS)


class _SwappingSampler(Sampler):
    def __init__(self, inner: Sampler, model: Any, weights: Weights) -> None:
        super().__init__(inner.stop_ids, inner.temperature, inner.precision)
        self._inner, self._using_weights = inner, partial(using_weights, model, weights)

    def _complete(self, samples: list[Completion]) -> None:
        with self._using_weights():
            self._inner._complete(samples)

    def forget(self, seat: str) -> None:
        self._inner.forget(seat)
