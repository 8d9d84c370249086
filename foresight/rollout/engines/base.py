"""What every engine is."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace

from foresight.errors import UserError
from foresight.hardware.places import Place
from foresight.models.legal import OneOf
from foresight.models.sampling import Completion, Request, Sampler
from foresight.models.weights import Weights

Drawn = tuple[list[int], list[float]]
"""Token ids, and their log-probs at the sampling temperature."""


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
    """This sampler's model is out of the game's reach, so a reply that must be legal is drawn a token at a time."""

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
