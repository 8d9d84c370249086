"""A copy of a model that is made for sampling. The model itself is never changed."""

import copy
from typing import Any

import torch
from peft import PeftModel
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

from foresight.models.products import FrozenLinear, onednn_linear, suits_onednn


class PackedLinear(nn.Module):
    """Multiplies through oneDNN with weights laid out in advance, up to twice as fast in a decoding step."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 64)
        self._bias = None if linear.bias is None else linear.bias.detach()

    def forward(self, x: Tensor) -> Tensor:
        """Return the layer's output, without derivatives."""
        return onednn_linear(x, self._weight, self._bias)


def inference_copy(model: Any) -> Any:
    """Return a model to sample from: in float32, a copy with adapters merged and CPU weights packed.

    In bfloat16 or 4 bits the model is used as it is: merging would round a small update away.
    """
    if model.dtype != torch.float32 or getattr(model, "is_quantized", False):
        return model.eval()
    # The copy borrows the weights, except for those that merging is about to write to.
    merged = {id(p) for layer in model.modules() if isinstance(layer, LoraLayer) for p in layer.parameters()}
    twin = copy.deepcopy(model, {id(p): p for p in model.parameters() if id(p) not in merged})
    if isinstance(twin, PeftModel):
        twin = twin.merge_and_unload()
    for name, module in list(twin.named_modules()):
        if type(module) in (nn.Linear, FrozenLinear) and suits_onednn(module.weight):
            twin.set_submodule(name, PackedLinear(module))
    return twin.eval()
