"""A copy of a model that is made for sampling. The model itself is never changed."""

import copy
from typing import Any

import torch
from peft import PeftModel
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

from foresight.models.lora import FrozenLinear, FusedLora, onednn_linear, suits_onednn


class PackedLinear(nn.Module):
    """Multiplies through oneDNN with weights laid out in advance, up to twice as fast in a decoding step."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), 64)
        self._bias = None if bias is None else bias.detach()

    def forward(self, x: Tensor) -> Tensor:
        """Return the layer's output, without derivatives."""
        return onednn_linear(x, self._weight, self._bias)


class PackedLora(PackedLinear):
    """Adds an adapter to a packed layer's output. In bfloat16, merging it would round a small update away."""

    def __init__(self, layer: FusedLora) -> None:
        super().__init__(layer.base_weight, layer.base_layer.bias)
        down, up, self._scale = layer.factors(layer.base_weight)
        self._down, self._up = down.detach().T.contiguous(), up.detach().T.contiguous()

    def forward(self, x: Tensor) -> Tensor:
        """Return the layer's output with the adapter's added, without derivatives."""
        tokens = x.flatten(0, -2)
        return super().forward(tokens).addmm_(tokens @ self._down * self._scale, self._up).unflatten(0, x.shape[:-1])


def inference_copy(model: Any) -> Any:
    """Return a model to sample from: a copy with CPU weights packed, and in float32 with its adapter merged.

    With 4-bit weights, or in bfloat16 on a GPU, the model is used as it is.
    """
    merges = model.dtype == torch.float32
    if getattr(model, "is_quantized", False) or not (merges or model.device.type == "cpu"):
        return model.eval()
    # The copy borrows the weights, except for those that merging is about to write to.
    merged = {id(p) for layer in model.modules() if merges and isinstance(layer, LoraLayer) for p in layer.parameters()}
    twin = copy.deepcopy(model, {id(p): p for p in model.parameters() if id(p) not in merged})
    if merges and isinstance(twin, PeftModel):
        twin = twin.merge_and_unload()
    _pack(twin)
    return twin.eval()


def _pack(module: Any) -> None:
    for name, layer in list(module.named_children()):
        if isinstance(layer, FusedLora) and suits_onednn(layer.base_weight):
            setattr(module, name, PackedLora(layer))
        elif type(layer) in (nn.Linear, FrozenLinear) and suits_onednn(layer.weight):
            setattr(module, name, PackedLinear(layer.weight, layer.bias))
        elif not isinstance(layer, LoraLayer):  # PEFT's own layers read their children's weights
            _pack(layer)
