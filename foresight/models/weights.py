"""A policy's trained weights, apart from its model: one model can then be the learner, its reference and its past."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from foresight.runtime import ranks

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


def master_weights(model: Any) -> Weights:
    """Return the trained weights in full precision, to be saved. Every process must ask; only the first need get them.

    Under DeepSpeed the model has only shards or rounded copies of them, and the optimizer the real ones.
    """
    weights = trained_weights(model)
    if not is_sharded(model) and not any(hasattr(weight, "_hp_mapping") for weight in weights.values()):
        return current(model)
    from deepspeed.utils import safe_get_full_fp32_param

    return for_first((name, safe_get_full_fp32_param(weight)) for name, weight in weights.items())


def for_first(gathered: Iterable[tuple[str, Tensor]]) -> dict[str, Tensor]:
    """Keep each tensor that is gathered in the first process alone, so that the others hold one at a time."""
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in gathered if ranks.is_first()}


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
