"""A policy's trained weights, apart from its model: one model can then be the learner, its reference and its past."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

Weights = Mapping[str, Tensor]


def trained_weights(model: Any) -> dict[str, nn.Parameter]:
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}


def snapshot(model: Any) -> Weights:
    return {name: weight.detach().clone() for name, weight in trained_weights(model).items()}


@contextmanager
def wearing(model: Any, weights: Weights) -> Iterator[None]:
    """Swaps the tensors in and back out. The model's own are not written to, so nothing can drift."""
    slots = {name: model.get_parameter(name) for name in weights}
    own = {name: slot.data for name, slot in slots.items()}
    try:
        for name, slot in slots.items():
            slot.data = weights[name].to(slot.device)
        yield
    finally:
        for name, slot in slots.items():
            slot.data = own[name]
