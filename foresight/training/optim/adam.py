"""AdamW on the sum of all processes' gradients, clipped."""

import math
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from foresight.io import Record
from foresight.models.weights import assign, trained_weights
from foresight.runtime import ranks


class Optimizer:
    """Every process has all of the model and of Adam's state, as in DDP. The gradients are added once a step."""

    def __init__(self, model: Any, learning_rate: float, max_norm: float) -> None:
        self.model, self.learning_rate, self.max_norm = model, learning_rate, max_norm
        self.weights = trained_weights(model)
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
