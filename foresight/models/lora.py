"""Plain LoRA layers with fewer passes over memory. They stay PEFT's layers, and save and merge as such."""

from typing import Any

from peft.tuners import lora
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from foresight.models.products import FrozenLinear, linear

ADAPTER = "default"


class FusedLora(lora.Linear):
    """Scales the narrow middle rather than the wide output, and adds into the base layer's result."""

    def factors(self, x: Tensor) -> tuple[Tensor, Tensor, float]:
        """Return A and B in the activations' precision, as under autocast, and the scale."""
        down, up = self.lora_A[ADAPTER].weight, self.lora_B[ADAPTER].weight
        return down.to(x.dtype), up.to(x.dtype), self.scaling[ADAPTER]

    @property
    def base_weight(self) -> Tensor:
        """Return the frozen weight as [outputs, inputs], however the base layer stores it."""
        return self.base_layer.weight.T if self.fan_in_fan_out else self.base_layer.weight

    def forward(self, x: Tensor) -> Tensor:
        """Return the base layer's output with the adapter's added."""
        down, up, scale = self.factors(x)
        tokens = x.flatten(0, -2)
        output = linear(tokens, self.base_weight, self.base_layer.bias)
        return output.addmm_(tokens @ down.T * scale, up.T).unflatten(0, x.shape[:-1])


def fuse(model: Any) -> None:
    """Turn the model's plain LoRA layers into fused ones. DoRA and quantised layers are left to PEFT."""
    for layer in model.modules():
        plain = type(layer) is lora.Linear and not layer.lora_variant and layer.lora_B[ADAPTER].bias is None
        if plain and type(layer.base_layer) in (nn.Linear, Conv1D):
            layer.__class__ = FusedLora
    head = model.get_output_embeddings()
    if type(head) is nn.Linear and not head.weight.requires_grad:
        head.__class__ = FrozenLinear
