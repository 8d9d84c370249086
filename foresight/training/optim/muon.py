"""Muon (Jordan et al., 2024): momentum that is made orthogonal before each step, for the layers' matrices.

A small model learns to filter and to count several times sooner with it than with AdamW alone. `torch.optim.Muon` does
the same in bfloat16, which on a processor without that type takes longer than the rest of such a model's step.
"""

import math
from typing import Any

import torch
from torch import Tensor

from foresight.io import Record
from foresight.training.optim.adam import Optimizer

_MOMENTUM = 0.95
_QUINTIC = (3.4445, -4.7750, 2.0315)  # its iterates take every singular value to between about 0.7 and 1.2
_ITERATIONS = 5


class MuonOptimizer(Optimizer):
    """Muon trains the matrices between the embeddings, at `muon_rate`, and AdamW all other weights."""

    def __init__(self, model: Any, learning_rate: float, max_norm: float, muon_rate: float) -> None:
        super().__init__(model, learning_rate, max_norm)
        embeddings = model.get_input_embeddings(), model.get_output_embeddings()
        ends = {id(weight) for layer in embeddings for weight in layer.parameters()}
        matrices = {name: w for name, w in self.weights.items() if w.ndim == 2 and id(w) not in ends}
        self.muon_rate = muon_rate
        self.momenta = {name: torch.zeros_like(weight, dtype=torch.float32) for name, weight in matrices.items()}

    @torch.no_grad()
    def _update(self, rate_factor: float) -> None:
        for name, momentum in self.momenta.items():
            weight = self.weights[name]
            if weight.grad is not None:
                gradient, weight.grad = weight.grad.float(), None  # so that AdamW passes it over
                ahead = gradient.lerp(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
                rows, columns = weight.shape
                weight.sub_(orthogonal(ahead), alpha=rate_factor * self.muon_rate * math.sqrt(max(1, rows / columns)))
        super()._update(rate_factor)

    def state_dict(self) -> Record:
        return super().state_dict() | {"momenta": self.momenta}

    def load_state_dict(self, state: Record) -> None:
        super().load_state_dict(state)
        self.momenta = {name: state["momenta"][name].to(now) for name, now in self.momenta.items()}


def orthogonal(matrix: Tensor) -> Tensor:
    """Returns the matrix with its singular values moved near to 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonal(matrix.T).T
    (a, b, c), x = _QUINTIC, matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x
