"""Check that the weights in a model's files are all that it needs, since libraries make up what is missing."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from peft import get_peft_model_state_dict
from safetensors import SafetensorError, safe_open
from transformers import GenerationConfig, logging

from foresight.errors import UserError
from foresight.models.source import ADAPTER_CONFIG, weight_files

Shapes = dict[str, tuple[int, ...]]
_NAMED = 3  # weights in a message


def stored_shapes(folder: Path) -> Shapes:
    """Return the name and shape of each weight in the folder, from the headers of its files alone."""
    shapes = {}
    for file in weight_files(folder):
        try:
            with safe_open(file, "pt") as tensors:
                names = tensors.keys()
                shapes.update({name: tuple(tensors.get_slice(name).get_shape()) for name in names})
        except SafetensorError as error:
            raise UserError(f"{file} is damaged: {error}.") from error
    return shapes


def check_loaded(location: str | Path, model: Any, report: Mapping[str, Any]) -> None:
    """Refuse a model that transformers has filled up with random weights or cut short, going by its loading report."""
    missing, unused = report["missing_keys"], report["unexpected_keys"]
    if missing:
        others = f" It has {_some(unused)}, for which the model has no place." if unused else ""
        raise UserError(f"{location} lacks {_some(missing)}, which would be left random.{others}")
    if report["mismatched_keys"]:
        name, stored, expected = min(report["mismatched_keys"])
        raise UserError(f"{location} does not fit its config.json: {name} is {list(stored)}, not {list(expected)}.")
    # Other unused weights, such as a value head's or a vision tower's, change no logit.
    stacks = tuple(f"{name}." for name, part in model.named_modules() if isinstance(part, torch.nn.ModuleList))
    if own := [name for name in unused if name.startswith(stacks)]:
        raise UserError(f"{location} has {_some(own)}, for which its config.json has no place. Is that file its own?")


def check_stored(folder: Path, shapes: Shapes, model: Any) -> None:
    """Refuse a folder whose `shapes` do not fill the skeleton `model`, without reading a weight."""
    if all(shapes.get(name) == weight.shape for name, weight in model.named_parameters()):
        return
    if getattr(model.config, "quantization_config", None):
        return  # packed weights have other shapes, and are checked when they are loaded
    # transformers renames and fuses weights as it loads them, so it is asked to load empty ones.
    empty = {name: torch.empty(shape, device="meta") for name, shape in shapes.items()}
    nothing_else = {"device_map": "meta", "use_kernels": False, "generation_config": GenerationConfig()}
    _, report = load_with_report(type(model), None, config=model.config, state_dict=empty, **nothing_else)
    check_loaded(folder, model, report)


def load_with_report(loader: Any, location: str | None, **options: Any) -> tuple[Any, Mapping[str, Any]]:
    """Return `loader.from_pretrained`'s model, and the report that `check_loaded` reads."""
    logging.disable_progress_bar()  # one for each load and save would bury ours
    return loader.from_pretrained(location, output_loading_info=True, ignore_mismatched_sizes=True, **options)


def check_adapter_loaded(adapter: Path, model: Any) -> None:
    """Refuse an adapter whose file lacks matrices that its config asks for. PEFT would only warn."""
    stored = stored_shapes(adapter)
    wanted = get_peft_model_state_dict(model, save_embedding_layers=False)
    # PEFT renames the matrices of experts that transformers has fused.
    if missing := [name for name in wanted if name not in stored and ".experts" not in name]:
        raise UserError(f"{adapter} lacks {_some(missing)}, which its {ADAPTER_CONFIG} asks for.")


def _some(names: Collection[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return f"the weights {', '.join(sorted(names)[:_NAMED])}{more}"
