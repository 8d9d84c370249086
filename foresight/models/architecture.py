"""What a model's files say: the class that reads its text, the longest row, and its tokenizer and chat template."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer
from transformers.models.auto import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

from foresight.errors import UserError
from foresight.io import read_json
from foresight.models.source import PROCESSOR_TEMPLATE, TEMPLATE, TOKENIZER_CONFIG, VOCABULARIES, Source, optional_file
from foresight.runtime import trusts_remote_code


def load_config(location: str, revision: str | None = None) -> Any:
    """Return the transformers config of a Hub id or a folder."""
    try:
        return AutoConfig.from_pretrained(location, revision=revision, trust_remote_code=trusts_remote_code())
    except (OSError, ValueError) as error:
        if "trust_remote_code" in str(error):
            raise UserError(f"{location} comes with Python code. If you trust it, add --trust-remote-code.") from error
        raise UserError(f"Cannot read the config of {location}: {error}") from error


def auto_class(config: Any, adapter_names: Collection[str] = ()) -> Any:
    """Return the auto class that loads the model, given the names of its adapter's weights, if it has one.

    A vision model is loaded whole if transformers has no class for its text alone, as with Mistral 3, or if the
    adapter was made on the whole. It is then given text only.
    """
    wraps_text_model = (
        type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        and type(config.get_text_config()) in MODEL_FOR_CAUSAL_LM_MAPPING
        and not config.is_encoder_decoder
        and not hasattr(config, "qformer_config")  # BLIP-2 and its kin cannot run without an image
    )
    made_on_whole = any(".language_model." in name for name in adapter_names)
    if wraps_text_model and (made_on_whole or type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING):
        return AutoModelForImageTextToText
    return AutoModelForCausalLM


def rope_switch(config: Any) -> int | None:
    """Return the length past which a LongRoPE model encodes all positions anew, or None for any other model.

    Past it, a token's log-prob depends on how long its row gets, so the sampler and the trainer cannot agree.
    """
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    by_layer_type = [rope, *(value for value in rope.values() if isinstance(value, dict))]
    switches = [its["original_max_position_embeddings"] for its in by_layer_type if its.get("rope_type") == "longrope"]
    return min(switches, default=None)


def position_limit(config: Any) -> int | None:
    """Return the longest row that the model can be played and trained on, or None if it names no limit."""
    return rope_switch(config) or getattr(config.get_text_config(), "max_position_embeddings", None)


def load_tokenizer(source: Source) -> Any:
    """Return the tokenizer, with one chat template or none. An adapter's own tokenizer and template come first."""
    adapter = source.adapter
    location = str(adapter) if adapter and has_tokenizer(adapter) else source.location
    if Path(location).is_dir() and not has_tokenizer(Path(location)):
        raise UserError(
            f"{location} has no tokenizer. If it is a checkpoint, give the model that it was trained from as MODEL, "
            "and this folder as --from or --checkpoint; or copy that model's tokenizer files into it."
        )
    config = load_config(source.location, source.revision)  # it has a say in the tokenizer's class
    try:
        options = {"revision": source.revision, "trust_remote_code": trusts_remote_code()}
        tokenizer = AutoTokenizer.from_pretrained(location, config=config, **options)
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot load the tokenizer of {location}: {error}") from error
    template = (adapter and _template_in(str(adapter))) or tokenizer.chat_template
    tokenizer.chat_template = _default_of(template or _template_in(source.location, source.revision), location)
    return tokenizer


def has_tokenizer(folder: Path) -> bool:
    """Return whether the folder holds a vocabulary."""
    return any(any(folder.glob(pattern)) for pattern in VOCABULARIES)


def has_own_chat(folder: Path) -> bool:
    """Return whether a checkpoint brings a tokenizer or a chat template along."""
    return has_tokenizer(folder) or bool(_template_in(str(folder)))


def _template_in(location: str, revision: str | None = None) -> Any:
    """Tokenizers do not read the processor's file, which is the only one that some vision models have."""
    for name in (TEMPLATE, TOKENIZER_CONFIG, PROCESSOR_TEMPLATE):
        file = optional_file(location, name, revision)
        if file is None:
            continue
        content = {"chat_template": file.read_text("utf-8")} if name == TEMPLATE else read_json(file)
        template = content.get("chat_template") if isinstance(content, dict) else None
        if template:
            return {its["name"]: its["template"] for its in template} if isinstance(template, list) else template
        if name == PROCESSOR_TEMPLATE:
            raise UserError(f"{file} has no chat_template.")
    return None


def _default_of(template: Any, location: str) -> str | None:
    if not isinstance(template, dict):
        return template
    if "default" not in template:
        raise UserError(f"{location} has the chat templates {', '.join(template)}, and none is named default.")
    return template["default"]
