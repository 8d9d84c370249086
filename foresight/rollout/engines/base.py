"""The interface of an engine, and the one that samples from a transformers model in this process."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from foresight.errors import UserError
from foresight.hardware.machine import Place
from foresight.models.legal import OneOf
from foresight.models.sampling import Completion, Request, Sampler, make_sampler
from foresight.models.weights import Weights, using_weights

Drawn = tuple[list[int], list[float]]  # token ids, and their log-probs at the sampling temperature
_SAMPLERS: weakref.WeakSet[Sampler] = weakref.WeakSet()


class Engine(ABC):
    """An engine holds a policy that is loaded once, and can sample with other versions of its trained weights."""

    @abstractmethod
    def sampler(self, weights: Weights, stop_ids: Collection[int], temperature: float) -> Sampler:
        """Return a sampler that uses these trained weights, or the policy's own if `weights` is empty."""

    def is_apart_from(self, trainers: Sequence[Place]) -> bool:
        """Return whether the engine has devices of its own, so that it can play while these processes train."""
        return False

    def rest(self) -> None:  # noqa: B027 (most engines hold nothing that a trainer needs)
        """Leave the GPU to the trainer until the next reply is asked for."""


class OutsideSampler(Sampler):
    """A sampler in another process or library. A reply that must be legal is drawn a token at a time."""

    @abstractmethod
    def _draw(self, requests: Sequence[Request]) -> list[Drawn]: ...

    def _complete(self, samples: list[Completion]) -> None:
        while waiting := [sample for sample in samples if not self._take_forced_tokens(sample)]:
            for sample, (ids, logprobs) in zip(waiting, self._draw([*map(_rest_of, waiting)]), strict=True):
                if not ids:
                    raise UserError("The engine gave no token. Is its context as long as chat.context?")
                for token, logprob in zip(ids, logprobs, strict=True):
                    if not sample.done:
                        self._append(sample, token, logprob)

    def _take_forced_tokens(self, sample: Completion) -> bool:
        """Returns whether the reply is complete."""
        while not sample.done and sample.request.constraint and len(allowed := sample.request.constraint.allowed) == 1:
            self._append(sample, allowed[0], 0.0)
        return sample.done


def _rest_of(sample: Completion) -> Request:
    request, drawn = sample.request, len(sample.ids)
    rest = replace(request, prompt=request.prompt + sample.ids, limit=request.limit - drawn, drawn=drawn, watch=None)
    return replace(rest, limit=1, constraint=OneOf(request.constraint.allowed)) if request.constraint else rest


@dataclass(frozen=True)
class LocalEngine(Engine):
    """Samples from a transformers model in this process, packing up to `budget` tokens into a pass."""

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
