"""Checks of a model and a checkpoint, so that a misfit is refused before any long work."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig

from foresight.errors import UserError
from foresight.io import read_json, role_folders
from foresight.models.architecture import auto_class, has_own_chat, load_config, load_tokenizer
from foresight.models.chat import Chat
from foresight.models.source import ADAPTER_CONFIG, Source, check_access, is_adapter, shipped_shapes
from foresight.models.stored import Shapes, check_stored, stored_shapes
from foresight.models.template import ChatTemplateError, Template, learn_frame
from foresight.runtime import trusts_remote_code

_SHORT = 1 / 3  # of the median row's length
_ALIKE = 0.999  # as a cosine
_ROWS_AT_ONCE = 8192


def config_of(source: Source) -> Any:
    """Returns the model's transformers config."""
    if source.described:
        return AutoConfig.for_model(**shipped_shapes()[source.location])
    check_access(source)
    return load_config(source.location, source.revision)


def skeleton(source: Source) -> Any:
    """Return the model's modules and shapes, without memory for its weights. A folder must hold them all."""
    config, folder = config_of(source), Path(source.location)
    shapes = stored_shapes(folder) if folder.is_dir() else None
    if shapes == {}:
        raise UserError(f"{folder} has no weights as safetensors. A pickle (.bin) can run code, and is not read.")
    model = skeleton_of(config, source)
    if shapes:
        check_stored(folder, shapes, model)
    return model


def skeleton_of(config: Any, source: Source) -> Any:
    """Return the modules and shapes that the source's config describes, whether or not its weights can be had."""
    try:
        return empty_model(config)
    except ValueError as error:
        raise UserError(f"{source.location} is a {config.model_type} model, not a causal language model.") from error


def empty_model(config: Any, adapter_names: Collection[str] = ()) -> Any:
    """Return the config's model, with no memory for its weights."""
    with torch.device("meta"):
        return auto_class(config, adapter_names).from_config(config, trust_remote_code=trusts_remote_code())


def check_checkpoint(checkpoint: Path, base: Source, model: Any | None) -> None:
    """Refuse a checkpoint that is damaged, incomplete, or made for another model or chat template.

    `model` is the base's skeleton, or None if the base has yet to be built.
    """
    if not checkpoint.is_dir():
        raise UserError(f"There is no checkpoint folder {checkpoint}.")
    if folders := role_folders(checkpoint):
        for folder in folders.values():
            check_checkpoint(folder, base, model)
        return
    shapes = stored_shapes(checkpoint)
    if not shapes:
        raise UserError(f"{checkpoint} has no adapter_model.safetensors with {ADAPTER_CONFIG}, and no whole model.")
    if is_adapter(checkpoint):
        _check_base_name(checkpoint, base)
    if model is None:
        return
    if is_adapter(checkpoint):
        config = load_config(base.location, base.revision)
        model = model if auto_class(config, shapes) is auto_class(config) else empty_model(config, shapes)
    expected = {name: tuple(weight.shape) for name, weight in model.state_dict().items()}
    for name, shape in shapes.items():
        if not _fits(name, shape, expected, model):
            its_base = base.identity if base.adapter else base.name
            raise UserError(f"{checkpoint} does not fit {its_base}: {name} {list(shape)} has no place in it.")
    if not is_adapter(checkpoint):
        check_stored(checkpoint, shapes, model)
    if checkpoint != base.adapter and has_own_chat(checkpoint):
        _check_same_chat(checkpoint, base)


def _check_same_chat(checkpoint: Path, base: Source) -> None:
    """A checkpoint is played with MODEL's tokenizer and template, so it must not have learnt others."""
    ours, its = load_tokenizer(base), load_tokenizer(replace(base, adapter=checkpoint))
    if not ours.get_vocab().items() <= its.get_vocab().items():
        raise UserError(f"{checkpoint} has another tokenizer than {base.name}. Give it as MODEL, and its own is used.")
    if ours.chat_template == its.chat_template:
        return
    try:
        same = learn_frame(Template(ours, thinking=False)) == learn_frame(Template(its, thinking=False))
    except ChatTemplateError as error:
        raise ChatTemplateError(f"The chat template of {checkpoint} cannot be used: {error}.") from error
    if not same:
        raise UserError(f"{checkpoint} has another chat template than {base.name}. Give it as MODEL to use its own.")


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


def _fits(name: str, shape: tuple[int, ...], expected: Shapes, model: Any) -> bool:
    name = name.removeprefix("base_model.model.")
    layer, is_lora, matrix = name.partition(".lora_")
    if not is_lora:
        name = name.replace(".base_layer.", ".")  # PEFT stores the embeddings that it adapts
        return expected.get(name, shape) == shape  # transformers renames some weights as it loads them
    if f"{layer}.weight" not in expected:
        return ".experts" in layer  # fused experts are parameters, not layers
    outputs, inputs = expected[f"{layer}.weight"]
    if not isinstance(model.get_submodule(layer), torch.nn.Linear):
        outputs, inputs = inputs, outputs  # GPT-2's Conv1D is stored transposed
    return {"A.weight": shape[-1] == inputs, "B.weight": shape[0] == outputs}.get(matrix, True)


def check_token_ids(chat: Chat, rows: int, name: str) -> None:
    """Refuse a tokenizer that could give an id beyond the model's `rows` embeddings.

    A special token that the template does not write, such as Gemma 3's for images, never reaches the model.
    """
    tokenizer, frame, template = chat.tokenizer, chat.frame, chat.template
    written = template.control.findall(frame.opening + frame.past.around("") + frame.bridge + frame.newest.around(""))
    unused = template.controls.keys() - written
    tokens = tokenizer.convert_ids_to_tokens(range(rows, len(tokenizer)))
    if beyond := [token for token in tokens if token not in unused]:
        raise UserError(
            f"{name} has {rows} embeddings, but its tokenizer has tokens beyond them, such as {beyond[0]!r}. "
            "Give it the tokenizer that it was trained with, or save it again after `resize_token_embeddings`."
        )


def check_end_token(model: Any, chat: Chat, name: str) -> None:
    """Refuse a model that an adapter cannot teach to stop, such as a base model with its instruct model's template."""
    head = model.get_output_embeddings()
    if type(head) is nn.Linear and _looks_untrained(head.weight, chat.end_id):  # a quantised one has no plain rows
        raise UserError(
            f"The embedding of {chat.frame.newest.end}, which ends a reply, looks untrained in {name}. An adapter "
            "cannot train it, so no reply would stop. Take the instruct model, or train all weights with "
            "sft.lora_rank=0. If the model does stop, set runtime.check_end_token=false."
        )


@torch.no_grad()
def _looks_untrained(weight: Tensor, token: int) -> bool:
    """Such a row is near zero, or the mean of the rows, or has moved in step with those of other unseen tokens."""
    row = weight[token].float()
    lengths, cosines, total = [], [], torch.zeros_like(row)
    for part in weight.split(_ROWS_AT_ONCE):
        rows = part.float()
        lengths.append(rows.norm(dim=1))
        cosines.append(rows @ row / (lengths[-1] * row.norm()))
        total += rows.sum(0)
    twins = int((torch.cat(cosines) > _ALIKE).sum()) - 1
    is_mean = torch.cosine_similarity(total, row, dim=0) > _ALIKE
    return bool(twins > 0 or is_mean or row.norm() < _SHORT * torch.cat(lengths).median())
