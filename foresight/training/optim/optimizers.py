"""The optimizers: AdamW on the sum of all processes' gradients, clipped, and Muon for the layers' matrices."""

import math
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from foresight.io import Record
from foresight.models.weights import all_trained, assign, trained_weights
from foresight.runtime import ranks

_MOMENTUM = 0.95
_QUINTIC = (3.4445, -4.7750, 2.0315)  # its iterates take every singular value to between about 0.7 and 1.2
_ITERATIONS = 5


class Optimizer:
    """Every process has all of the model and of Adam's state, as in DDP. The gradients are added once a step."""

    def __init__(self, model: Any, learning_rate: float, max_norm: float) -> None:
        self.model, self.learning_rate, self.max_norm = model, learning_rate, max_norm
        self.weights = all_trained(model)
        self.adam = torch.optim.AdamW(self.weights.values(), learning_rate, weight_decay=0.0, fused=True)

    def backward(self, loss: Tensor) -> None:
        """Adds the gradient of one pack's loss."""
        loss.backward()

    def step(self, rate_factor: float = 1.0) -> float:
        """Takes a step and returns the gradient's norm. If that is not finite, the weights stay as they are."""
        ranks.add_up_tensors(self._gradients() if ranks.count() > 1 else ())
        norm = float(torch.nn.utils.clip_grad_norm_(self.weights.values(), self.max_norm))
        if math.isfinite(norm):
            self._update(rate_factor)
        self.adam.zero_grad()
        return norm

    def _update(self, rate_factor: float) -> None:
        self._set_rate(rate_factor)
        self.adam.step()

    def _gradients(self) -> list[Tensor]:
        """An expert that one process's tokens never reached has none there."""
        for weight in self.weights.values():
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
        return [weight.grad for weight in self.weights.values() if weight.grad is not None]

    def _set_rate(self, factor: float) -> None:
        for group in self.adam.param_groups:
            group["lr"] = factor * self.learning_rate

    def state_dict(self) -> Record:
        """Returns the same with and without DeepSpeed, so that a run can resume on other hardware."""
        return {"weights": self.weights, "adam": self.adam.state_dict()["state"]}

    def load_state_dict(self, state: Record) -> None:
        """Takes back what `state_dict` returned."""
        assign(self.model, state["weights"])
        self.adam.load_state_dict(self.adam.state_dict() | {"state": deepcopy(state["adam"])})


class MuonOptimizer(Optimizer):
    """Muon trains the matrices between the embeddings, at `muon_rate`, and AdamW all other weights.

    Muon (Jordan et al., 2024) makes the momentum orthogonal before each step, and a small model learns several times
    sooner with it. `torch.optim.Muon` does so in bfloat16, which is slow on a processor without that type.
    """

    def __init__(self, model: Any, learning_rate: float, max_norm: float, muon_rate: float) -> None:
        super().__init__(model, learning_rate, max_norm)
        embeddings = model.get_input_embeddings(), model.get_output_embeddings()
        ends = {id(weight) for layer in embeddings for weight in layer.parameters()}
        inner = tuple(name for name, w in trained_weights(model).items() if w.ndim == 2 and id(w) not in ends)
        matrices = {name: weight for name, weight in self.weights.items() if name.endswith(inner)}  # of every role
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
