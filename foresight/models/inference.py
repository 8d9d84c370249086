"""A copy of a model that is made for sampling. The model itself is never changed."""

import copy
from typing import Any

import torch
from peft import PeftModel
from peft.tuners.tuners_utils import BaseTunerLayer
from torch import Tensor, nn

from foresight.models.lora import FrozenLinear, FusedLora, onednn_linear, suits_onednn


class SamplingLinear(nn.Module):
    """A linear layer without derivatives. Where oneDNN suits the weight, it is laid out for that in advance.

    In a decoding step, such a packed weight is up to twice as fast.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight, self.bias = weight.detach().contiguous(), None if bias is None else bias.detach()
        if suits_onednn(weight):
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, 64)

    def forward(self, x: Tensor) -> Tensor:
        """Return the layer's output."""
        return (onednn_linear if self.weight.is_mkldnn else nn.functional.linear)(x, self.weight, self.bias)


class SamplingLora(SamplingLinear):
    """Adds an adapter to the layer's output. In bfloat16, merging it would round a small update away."""

    def __init__(self, layer: FusedLora) -> None:
        super().__init__(layer.base_weight, layer.base_layer.bias)
        down, up, self._scale = layer.factors(layer.base_weight)
        self._down, self._up = down.detach().T.contiguous(), up.detach().T.contiguous()

    def forward(self, x: Tensor) -> Tensor:
        """Return the layer's output with the adapter's added."""
        tokens = x.flatten(0, -2)
        return super().forward(tokens).addmm_(tokens @ self._down * self._scale, self._up).unflatten(0, x.shape[:-1])


@torch.no_grad()
def inference_copy(model: Any) -> Any:
    """Return a model to sample from: a copy with CPU weights packed, and in float32 with its adapter merged.

    With 4-bit weights, or in bfloat16 on a GPU, the model is used as it is.
    """
    if getattr(model, "is_quantized", False) or not (model.dtype == torch.float32 or model.device.type == "cpu"):
        return model.eval()
    # PEFT's wrapper is left out, since a copy of it would keep the whole model in memory.
    return _for_sampling(model.get_base_model() if isinstance(model, PeftModel) else model).eval()


def _for_sampling(module: Any) -> Any:
    """Returns a twin of the module, which borrows all that it does not replace."""
    if isinstance(module, FusedLora) and module.base_weight.dtype == torch.float32:
        down, up, scale = module.factors(module.base_weight)
        return SamplingLinear(torch.addmm(module.base_weight, up, down, alpha=scale), module.base_layer.bias)
    if isinstance(module, FusedLora) and suits_onednn(module.base_weight):
        return SamplingLora(module)
    if type(module) in (nn.Linear, FrozenLinear) and suits_onednn(module.weight):
        return SamplingLinear(module.weight, module.bias)
    if isinstance(module, BaseTunerLayer):  # PEFT's own layers read their children's weights
        return module
    twin = copy.copy(module)
    twin._modules = {name: None if child is None else _for_sampling(child) for name, child in module._modules.items()}
    return twin
