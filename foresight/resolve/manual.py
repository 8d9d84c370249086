"""Tables of the settings, made from their declarations.

`--help-settings` prints them, and `python -m foresight.resolve.manual` writes them into docs/settings.md.
"""

import inspect
import json
from pathlib import Path

from foresight.config.schema import Config, fields_of
from foresight.io import Record, write_text
from foresight.resolve.schema import schema_for

MARK = "<!-- All below is made by `python -m foresight.resolve.manual`, from the descriptions in the code. -->"


def describe_settings(config: Config) -> list[Record]:
    """Lists each setting's `key`, its `value` in this config, and its `description`."""
    fields = fields_of(type(config))
    return [
        {"key": k, "value": value, "description": fields[k].description or ""} for k, value in config.flat().items()
    ]


def as_typed(value: object) -> str:
    """Writes a value as `--set` takes it."""
    return json.dumps(value).strip('"')


def markdown() -> str:
    """Returns a section of the manual for each section of the settings, with the defaults."""
    config, parts, heading = schema_for([])(), [], None
    for setting in describe_settings(config):
        section = setting["key"].partition(".")[0] if "." in setting["key"] else ""
        if section != heading:
            heading, about = (
                section,
                inspect.getdoc(getattr(config, section)) if section else "Settings of a whole run.",
            )
            parts += ["", f"### `{section}`" if section else "### General", "", str(about), ""]
            parts += ["| key | default | meaning |", "|---|---|---|"]
        parts.append(f"| `{setting['key']}` | {as_typed(setting['value'])} | {setting['description']} |")
    return "\n".join([MARK, *parts, ""])


if __name__ == "__main__":
    page = Path("docs/settings.md")
    write_text(page, page.read_text(encoding="utf-8").partition(MARK)[0] + markdown())
