"""Checks of a model and a checkpoint that read no weights, so that they can come before any long work."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from transformers import AutoModelForCausalLM

from foresight.errors import UserError
from foresight.io import read_json
from foresight.models.loading import is_adapter, load_config, weight_files
from foresight.models.source import ADAPTER_CONFIG, Source, check_access
from foresight.runtime.plugins import trusts_remote_code


def skeleton(source: Source) -> Any:
    """The model's modules and shapes, without memory for its weights."""
    check_access(source)
    config = load_config(source.location)
    if Path(source.location).is_dir():
        _check_local_weights(Path(source.location))
    try:
        with torch.device("meta"):
            return AutoModelForCausalLM.from_config(config, trust_remote_code=trusts_remote_code())
    except ValueError as error:
        raise UserError(f"{source.location} is a {config.model_type} model, not a causal language model.") from error


def _check_local_weights(folder: Path) -> None:
    if not _shapes(folder):
        raise UserError(f"{folder} has no weights as safetensors. A pickle (.bin) can run code, and is not read.")


def check_checkpoint(checkpoint: Path, base: Source, model: Any | None) -> None:
    """`model` is the base's skeleton, or None if the base has yet to be built."""
    if not checkpoint.is_dir():
        raise UserError(f"There is no checkpoint folder {checkpoint}.")
    shapes = _shapes(checkpoint)
    if not shapes:
        raise UserError(f"{checkpoint} has no adapter_model.safetensors with {ADAPTER_CONFIG}, and no whole model.")
    if is_adapter(checkpoint):
        _check_base_name(checkpoint, base)
    if model is None:
        return
    expected = {name: tuple(weight.shape) for name, weight in model.state_dict().items()}
    for name, shape in shapes.items():
        if not _fits(name, shape, expected, model):
            raise UserError(f"{checkpoint} does not fit {base.name}: {name} {list(shape)} has no place in it.")


def _check_base_name(adapter: Path, base: Source) -> None:
    config = read_json(adapter / ADAPTER_CONFIG)
    if not isinstance(config, dict) or config.get("peft_type") != "LORA":
        raise UserError(f"{adapter / ADAPTER_CONFIG} does not describe a LoRA adapter.")
    trained_on = config.get("base_model_name_or_path")
    if trained_on and Path(trained_on).name.casefold() != Path(base.identity).name.casefold():
        raise UserError(
            f"The adapter {adapter} was trained on {trained_on}, not on {base.identity}. Give that model as MODEL; "
            f"if they are the same weights, correct base_model_name_or_path in its {ADAPTER_CONFIG}."
        )


def _shapes(folder: Path) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for file in weight_files(folder):
        try:
            with safe_open(file, "pt") as tensors:
                names = tensors.keys()
                shapes.update({name: tuple(tensors.get_slice(name).get_shape()) for name in names})
        except SafetensorError as error:
            raise UserError(f"{file} is damaged: {error}.") from error
    return shapes


def _fits(name: str, shape: tuple[int, ...], expected: dict[str, tuple[int, ...]], model: Any) -> bool:
    name = name.removeprefix("base_model.model.")
    layer, is_lora, matrix = name.partition(".lora_")
    if not is_lora:
        return expected.get(name, shape) == shape  # transformers renames some weights as it loads them
    if f"{layer}.weight" not in expected:
        return ".experts" in layer  # fused experts are parameters, not layers
    outputs, inputs = expected[f"{layer}.weight"]
    if not isinstance(model.get_submodule(layer), torch.nn.Linear):
        outputs, inputs = inputs, outputs  # GPT-2's Conv1D is stored transposed
    return {"A.weight": shape[-1] == inputs, "B.weight": shape[0] == outputs}.get(matrix, True)
