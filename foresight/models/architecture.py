"""What a model's config says: which class reads its text, and how long a row it can read."""

from collections.abc import Collection
from typing import Any

from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.models.auto import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

from foresight.errors import UserError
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
