"""`--help-settings`."""

import textwrap
from argparse import Namespace

from foresight.algorithms.registry import find_algorithm
from foresight.errors import UserError, suggest
from foresight.games.finder import find_games
from foresight.resolve.schema import as_typed, describe_settings, schema_for


def show(args: Namespace, word: str) -> None:
    """Prints each setting with this word, with its default. A TASK or `--algo` before the flag adds its own."""
    task, algorithm = vars(args).get("task"), vars(args).get("algo")
    schema = schema_for(find_games(task) if task else [], find_algorithm(algorithm) if algorithm else None)
    settings = describe_settings(schema())
    shown = [one for one in settings if word.casefold() in f"{one['key']} {one['description']}".casefold()]
    if not shown:
        sections = (one["key"].split(".")[0] for one in settings)
        raise UserError(f"No setting mentions {word!r}. {suggest(word, sections)}")
    for setting in shown:
        print(f"{setting['key']} = {as_typed(setting['value'])}")
        print(textwrap.fill(setting["description"], 100, initial_indent="    ", subsequent_indent="    "))
