"""Faster layers: LoRA with fewer passes over memory, and products with frozen weights through oneDNN.

PyTorch's default float32 product runs at half the speed of oneDNN's on AMD processors with AVX-512. On Intel's
it is the faster of the two.
"""

from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from foresight.hardware.devices import cpu_has_bfloat16

SMALLEST_FOR_ONEDNN = 100_000  # weights. Below this, the set-up for each new batch size costs more than it saves
ONEDNN_IS_FASTER = (  # for weights as they are stored. Elsewhere only packed weights gain
    torch.backends.cpu.get_cpu_capability() == "AVX512" and "Intel" not in torch.cpu.get_capabilities()["cpu_name"]
)
ADAPTER = "default"


def suits_onednn(weight: Tensor) -> bool:
    """Return whether oneDNN can multiply by this weight, and it is large enough to gain by that."""
    plain = weight.device.type == "cpu" and (weight.dtype == torch.float32 or cpu_has_bfloat16())
    return plain and weight.numel() >= SMALLEST_FOR_ONEDNN and torch.backends.mkldnn.is_available()


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `x @ weight.T + bias` through oneDNN, without derivatives."""
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `x @ weight.T + bias`, through oneDNN if the weight is frozen and that is faster."""
    if ONEDNN_IS_FASTER and weight.dtype == torch.float32 and not weight.requires_grad and suits_onednn(weight):
        product = _FrozenProduct.apply(x, weight)
        return product if bias is None else product + bias
    return nn.functional.linear(x, weight, bias)


class FrozenLinear(nn.Linear):
    """Stands in for a linear layer that is not trained, and takes the faster product."""

    def forward(self, x: Tensor) -> Tensor:
        """Return the layer's output."""
        return linear(x, self.weight, self.bias)


class _FrozenProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor) -> Tensor:
        context.weight = weight
        context.set_materialize_grads(False)  # or forward mode would fill a weight's worth of zeros
        return onednn_linear(x, weight)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return onednn_linear(gradients[0], context.weight.T), None

    @staticmethod
    def jvp(context: Any, *tangents: Tensor) -> Tensor:
        return onednn_linear(tangents[0], context.weight)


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
