"""Games whose rules are another library's, or a server's."""

from typing import Any

from foresight.games.base import Game
from foresight.games.external.openspiel import openspiel_game
from foresight.games.external.pettingzoo import pettingzoo_game
from foresight.games.external.textarena import textarena_game

_MAKERS = {"pettingzoo:": pettingzoo_game, "openspiel:": openspiel_game, "textarena:": textarena_game}
EXTERNAL = tuple(_MAKERS)


def external_game(spec: str) -> type[Game[Any]]:
    library, _, name = spec.partition(":")
    return _MAKERS[f"{library.casefold()}:"](name)
