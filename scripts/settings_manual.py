"""Writes the tables of docs/settings.md from the settings' declarations. Run it from the checkout's root."""

import inspect
from pathlib import Path

from foresight.resolve.schema import as_typed, describe_settings, schema_for

MARK = "<!-- All below is made by `python scripts/settings_manual.py`, from the descriptions in the code. -->"


def markdown() -> str:
    """Returns a section of the manual for each section of the settings, with the defaults."""
    config, parts, heading = schema_for([])(), [], None
    for setting in describe_settings(config):
        section = setting["key"].partition(".")[0] if "." in setting["key"] else ""
        if section != heading:
            heading, about = section, inspect.getdoc(getattr(config, section)) if section else "For a whole run."
            parts += ["", f"### `{section}`" if section else "### General", "", str(about), ""]
            parts += ["| key | default | meaning |", "|---|---|---|"]
        parts.append(f"| `{setting['key']}` | {as_typed(setting['value'])} | {setting['description']} |")
    return "\n".join([MARK, *parts, ""])


if __name__ == "__main__":
    page = Path("docs/settings.md")
    page.write_text(page.read_text(encoding="utf-8").partition(MARK)[0] + markdown(), encoding="utf-8")
