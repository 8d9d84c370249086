"""What the built-in games tell their seats, from the templates in configs/prompts."""

import functools
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field

from foresight.games.base import Game
from foresight.io import Record, Section, read_yaml, setting, shipped

Wordings = Literal["plain"] | Annotated[int, Field(ge=1, le=3)]


class Worded(Section):
    """The settings of a game that has plain and brief prompts."""

    wordings: Wordings = setting("plain", "`plain` prompts, or for a small model 1 to 3 brief wordings of the rules.")


@functools.cache
def templates(name: str) -> Record:
    """Returns a game's file of prompts."""
    return read_yaml(shipped(f"configs/prompts/{name}.yaml"))


def teller(game: Game[Any], name: str, **facts: object) -> Callable[..., None]:
    """Returns `tell(role, key, **more_facts)`, which shows a seat the template of that key, if its style has one."""
    plain, brief = game.settings.wordings == "plain", templates(name)["brief"]
    # The draw is made in both styles, so that a seed gives the same game in each.
    rules = game.rng.choice(brief["rules"][: None if plain else game.settings.wordings]).format(**facts)
    return functools.partial(_tell, game, templates(name)["plain"] if plain else brief, rules=rules, **facts)


def _tell(game: Game[Any], style: Record, seat: str, key: str, /, **facts: object) -> None:
    if key in style:
        game.show(seat, style[key].format(**facts))
