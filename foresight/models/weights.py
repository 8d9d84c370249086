"""A policy's trained weights, apart from its model: one model can then be the learner, its reference and its past."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

Weights = Mapping[str, Tensor]


def trained_weights(model: Any) -> dict[str, nn.Parameter]:
    """Return the parameters that take gradients, by name."""
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}


def is_sharded(model: Any) -> bool:
    """Return whether ZeRO-3 has sliced the weights, so that all processes must join in reading or writing one."""
    return hasattr(next(model.parameters()), "ds_id")


def whole(model: Any, writing: bool = False) -> AbstractContextManager[Any]:
    """Return a context within which the trained weights have their full shapes."""
    if not is_sharded(model):
        return nullcontext()
    from deepspeed import zero

    return zero.GatheredParameters(list(trained_weights(model).values()), modifier_rank=0 if writing else None)


def snapshot(model: Any) -> Weights:
    """Return a copy of the trained weights."""
    with whole(model):
        return {name: weight.detach().clone() for name, weight in trained_weights(model).items()}


def current(model: Any) -> Weights:
    """Return the trained weights without copying them, so that they hold only until the next optimizer step."""
    return snapshot(model) if is_sharded(model) else {name: w.detach() for name, w in trained_weights(model).items()}


@torch.no_grad()
def assign(model: Any, weights: Weights) -> None:
    """Copy the given weights into the model."""
    with whole(model, writing=True):
        for name, weight in weights.items():
            model.get_parameter(name).copy_(weight)


@contextmanager
def using_weights(model: Any, weights: Weights) -> Iterator[None]:
    """Swap the tensors in and back out, so that nothing can drift. Shards cannot be swapped, and are copied."""
    if is_sharded(model):
        saved = snapshot(model)
        assign(model, weights)
        yield
        assign(model, saved)  # not after an error, which the other processes may not have met
        return
    slots = {name: model.get_parameter(name) for name in weights}
    own = {name: slot.data for name, slot in slots.items()}
    try:
        for name, slot in slots.items():
            slot.data = weights[name].to(slot)
        yield
    finally:
        for name, slot in slots.items():
            slot.data = own[name]
