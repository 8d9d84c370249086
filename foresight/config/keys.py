"""From settings as people write them, nested or dotted, to a checked `Config`."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from foresight.config.schema import OWN_SECTION, Config, fields_of, holds_keys
from foresight.errors import UserError, describe, suggest
from foresight.io import Record, parse_yaml


def parse_assignment(assignment: str) -> Record:
    """Reads the argument of `--set`."""
    key, equals, text = assignment.partition("=")
    if not equals or not text.strip():
        raise UserError(f"--set needs key=value, as in --set foresight.eta=0.5; got {assignment!r}.")
    return {key: parse_yaml(text, f"--set {key}")}


def flat_settings(schema: type[Config], written: Mapping[str, Any], source: str) -> Record:
    """Returns the settings under their flat keys, and refuses any that the schema does not have."""
    flat = Record()
    for key, value in _entries(schema, written, source, ""):
        if key in flat:
            raise UserError(f"{source}: {key} is given twice.")
        flat[key] = value
    return flat


def _entries(schema: type[Config], nested: Mapping[str, Any], source: str, outer: str) -> Iterator[tuple[str, Any]]:
    fields = fields_of(schema)
    for name, value in nested.items():
        written = f"{outer}{name}"
        key = written if written in fields else re.sub(r"\s", "", written).casefold().replace("-", "_")
        if key in fields:
            yield key, value
        elif owner := _dict_of(schema, key):
            yield f"{owner}.{written.split('.', owner.count('.') + 1)[-1].strip()}", value  # its keys are as typed
        elif isinstance(value, Mapping):
            yield from _entries(schema, value, source, f"{written}.")
        elif key.split(".")[0] == OWN_SECTION and schema.model_fields[OWN_SECTION].exclude:
            continue  # no algorithm is being trained, so nothing reads it
        elif value not in (None, "") or not any(known.startswith(f"{key}.") for known in fields):  # an empty section
            same_name = [known for known in fields if known.split(".")[-1] == key.split(".")[-1]]
            hint = f"Did you mean {' or '.join(same_name)}?" if same_name else suggest(key, fields)
            if key.startswith(f"{OWN_SECTION}.") and not any(known.startswith(f"{OWN_SECTION}.") for known in fields):
                hint = "The algorithm that is being trained has no settings of its own."
            raise UserError(f"{source}: unknown setting {written!r}. {hint}")


def setting_of(schema: type[Config], key: str) -> str:
    """Returns the setting that a flat key sets, which for an entry of a dict is that dict."""
    return _dict_of(schema, key) or key


def _dict_of(schema: type[Config], key: str) -> str | None:
    """Finds the setting whose value is the dict that this key leads into."""
    owners = (known for known, field in fields_of(schema).items() if key.startswith(f"{known}.") and holds_keys(field))
    return next(owners, None)


def build_config(schema: type[Config], layers: list[Record], file: Path | None) -> Config:
    """Lays flat settings over each other. A whole dict replaces the one below, and a dotted key changes one entry."""
    flat = Record()
    for key, value in (entry for layer in layers for entry in layer.items()):
        if owner := _dict_of(schema, key):
            below = flat[owner] if owner in flat else schema().flat()[owner]
            key, value = owner, _with_entry(below, key.removeprefix(f"{owner}."), value)
        flat[key] = value
    nested = Record()
    for key, value in flat.items():
        nested = _with_entry(nested, key, value)
    try:
        return schema.model_validate(nested)
    except ValidationError as error:
        raise UserError(f"Bad setting{f' in {file} or a flag' if file else ''}: {describe(error)}.") from error


def _with_entry(nested: Record | None, key: str, value: Any) -> Record:
    name, _, rest = key.partition(".")
    nested = nested if isinstance(nested, dict) else {}
    return nested | {name: _with_entry(nested.get(name), rest, value) if rest else value}
