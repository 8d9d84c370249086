"""Find a model's tokenizer and chat template, wherever its makers or an adapter's put them."""

from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from foresight.errors import UserError
from foresight.io import read_json
from foresight.models.architecture import load_config
from foresight.models.source import PROCESSOR_TEMPLATE, TEMPLATE, TOKENIZER_CONFIG, VOCABULARIES, Source, optional_file
from foresight.runtime import trusts_remote_code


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
