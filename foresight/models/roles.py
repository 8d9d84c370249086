"""Trained weights of its own for each role, with `train.per_role`. One model holds them all, and one role is active."""

import weakref
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from torch import nn

from foresight.errors import UserError

T = TypeVar("T")
_COPIES: "weakref.WeakKeyDictionary[Any, dict[str, dict[str, nn.Parameter]]]" = weakref.WeakKeyDictionary()
_BAR = "|"  # between a role and a weight's name


def give_roles(model: Any, roles: Sequence[str]) -> None:
    """Gives each role that has none yet a copy of the model's trained weights."""
    trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    copies = _COPIES.setdefault(model, {})
    for role in (role for role in roles if role not in copies):
        copies[role] = {name: nn.Parameter(w.detach().clone()) for name, w in trained.items()} if copies else trained


def copies_of(model: Any) -> Mapping[str, Mapping[str, nn.Parameter]]:
    """Returns each role's weights by name, or nothing if the roles share them."""
    return _COPIES.get(model, {})


def activate(model: Any, role: str) -> None:
    """Makes the model compute with this role's weights, if the roles have their own. Tied weights stay tied."""
    if not (copies := copies_of(model)):
        return
    if role not in copies:
        raise UserError(f"Each role has weights of its own ({', '.join(copies)}), and none are for {role!r}.")
    new = {id(w): copies[role][name] for other in copies.values() for name, w in other.items()}
    for module in model.modules():
        module._parameters.update({name: new[id(w)] for name, w in module._parameters.items() if id(w) in new})


def joined(by_role: Mapping[str, Mapping[str, T]]) -> dict[str, T]:
    """Returns the roles' weights as one set, in which each name begins with its role."""
    return {f"{role}{_BAR}{name}": weight for role, weights in by_role.items() for name, weight in weights.items()}


def parted(weights: Mapping[str, T]) -> dict[str, dict[str, T]]:
    """Undoes `joined`. Weights that the roles share are those of the role ""."""
    by_role: dict[str, dict[str, T]] = {}
    for full_name, weight in weights.items():
        role, _, name = full_name.rpartition(_BAR)
        by_role.setdefault(role, {})[name] = weight
    return by_role
