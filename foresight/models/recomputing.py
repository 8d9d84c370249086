"""Gradient checkpointing: recompute activations in the backward pass, for the packs that would not fit otherwise."""

from copy import deepcopy
from typing import Any

import torch
from peft import PeftModel

from foresight.config.settings import RuntimeSettings
from foresight.hardware.footprint import Footprint, Shape
from foresight.hardware.machine import Machine
from foresight.models.attention import PackLayout, takes_layouts
from foresight.models.checks import empty_model
from foresight.models.lora import ADAPTER

_USUAL_ROW = 1024  # tokens, as the estimate assumes. What attention keeps for a token can grow with its row


def recompute_where_needed(model: Any, runtime: RuntimeSettings, machine: Machine | None = None) -> None:
    """Apply `runtime.gradient_checkpointing` to a model that is to be trained on `machine`, or else on this one."""
    if not runtime.gradient_checkpointing:
        return
    # The method was renamed within the range of transformers that is supported.
    enable = getattr(model, "activation_checkpointing_enable", None) or model.gradient_checkpointing_enable
    enable({"use_reentrant": False})
    if runtime.gradient_checkpointing != "auto" or not takes_layouts(model):  # the estimate knows only our attention
        return
    longest = footprint_of(model, machine or Machine.here(runtime)).longest_kept_pack(runtime)

    def choose(_: Any, __: Any, arguments: dict[str, Any]) -> None:
        """Layers recompute only in training mode, which without dropout changes nothing else."""
        layout = arguments["layout"]
        if torch.is_grad_enabled() and isinstance(layout, PackLayout):
            recomputes = layout.tokens * max(1, layout.longest_row / _USUAL_ROW) > longest
            if model.training != recomputes:
                model.train(recomputes)

    model.get_decoder().register_forward_pre_hook(choose, with_kwargs=True)


def footprint_of(model: Any, machine: Machine) -> Footprint:
    """Return the footprint of a model that is loaded."""
    shape = Shape.of(empty_model(deepcopy(model.config)))  # whose layers are neither adapted nor quantised
    return Footprint(shape, machine, model.peft_config[ADAPTER].r if isinstance(model, PeftModel) else 0)
