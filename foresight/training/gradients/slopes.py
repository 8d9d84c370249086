"""How fast each span's mean log-prob changes as the trained weights move in one direction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn.attention import SDPBackend, sdpa_kernel

from foresight.errors import UserError
from foresight.models.scoring import Scorer, Span
from foresight.models.weights import Weights, trained_weights
from foresight.runtime import ranks


@torch.no_grad()
def slopes(scorer: Scorer, spans: Sequence[Span], direction: Weights) -> tuple[Tensor, Tensor]:
    """Returns the mean log-probs and their slopes, all from one forward-mode pass over fully shared rows."""
    found: dict[int, list[float]] = {}
    # The fused attention kernels have no forward-mode derivative.
    with forward_ad.dual_level(), sdpa_kernel(SDPBackend.MATH), _moving(scorer.model, direction):
        for pack in scorer.packs(spans):
            try:
                scores = scorer.score(spans, pack)
            except NotImplementedError as error:
                raise UserError(
                    f"This model has no forward-mode derivative ({error}), which `lola` and probes need. "
                    "Use `align`, or `reply` with foresight.norms=exact."
                ) from error
            mean, slope = forward_ad.unpack_dual(scores.means(scores.logprobs))
            assert slope is not None
            found.update(zip(scores.members, torch.stack([mean, slope], 1).tolist(), strict=True))
    found = ranks.merge(found)
    both = torch.tensor([found[member] for member in range(len(spans))]).reshape(-1, 2)
    return both[:, 0], both[:, 1]


@contextmanager
def _moving(model: Any, direction: Weights) -> Iterator[None]:
    """Replaces each trained weight by a dual number. Tied weights stay tied."""
    duals = {weight: forward_ad.make_dual(weight, direction[name]) for name, weight in trained_weights(model).items()}
    slots = [
        (module, name, weight)
        for module in model.modules()
        for name, weight in module.named_parameters(recurse=False)
        if weight in duals
    ]
    try:
        for module, name, weight in slots:
            module._parameters[name] = duals[weight]
        yield
    finally:
        for module, name, weight in slots:
            module._parameters[name] = weight
