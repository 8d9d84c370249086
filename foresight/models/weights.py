"""A policy's trained weights, apart from its model: one model can then be the learner, its reference and its past."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from foresight.models.roles import copies_of, joined, parted
from foresight.runtime import ranks

Weights = Mapping[str, Tensor]


def trained_weights(model: Any) -> dict[str, nn.Parameter]:
    """Return the parameters that take gradients, by name: the active role's, where each role has its own."""
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}


def all_trained(model: Any) -> dict[str, nn.Parameter]:
    """Return the same for every role."""
    return joined(copies_of(model)) or trained_weights(model)


def _slots(model: Any, weights: Weights) -> list[tuple[nn.Parameter, Tensor]]:
    """Pairs each of the weights with its parameter. Weights that name no role are for every role."""
    if not (copies := copies_of(model)):
        return [(model.get_parameter(name), weight) for name, weight in weights.items()]
    given = ((owner, own) for role, own in parted(weights).items() for owner in ([role] if role else copies))
    return [(copies[owner][name], weight) for owner, own in given for name, weight in own.items()]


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
        return {name: weight.detach().clone() for name, weight in all_trained(model).items()}


def current(model: Any) -> Weights:
    """Return the trained weights without copying them, so that they hold only until the next optimizer step."""
    return snapshot(model) if is_sharded(model) else {name: w.detach() for name, w in all_trained(model).items()}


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
        for slot, weight in _slots(model, weights):
            slot.copy_(weight)


@contextmanager
def using_weights(model: Any, weights: Weights) -> Iterator[None]:
    """Swap the tensors in and back out, so that nothing can drift. Shards cannot be swapped, and are copied."""
    if is_sharded(model):
        saved = snapshot(model)
        assign(model, weights)
        yield
        assign(model, saved)  # not after an error, which the other processes may not have met
        return
    slots = _slots(model, weights)
    own = [(slot, slot.data) for slot, _ in slots]
    try:
        for slot, weight in slots:
            slot.data = weight.to(slot)
        yield
    finally:
        for slot, data in own:
            slot.data = data
