"""Rules, prompts and judges."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from foresight.episode import Instance
from foresight.errors import UserError, suggest
from foresight.games.base import Game
from foresight.games.gamabench import BENCH_GAMES, GAMABENCH
from foresight.games.matrix import MATRIX_GAMES
from foresight.games.rsa import Rsa
from foresight.games.taboo.game import Taboo
from foresight.settings import Section

_BUILT_IN: list[type[Game[Any]]] = [Rsa, Taboo, *MATRIX_GAMES, *BENCH_GAMES]
GAMES: dict[str, type[Game[Any]]] = {game.name: game for game in _BUILT_IN}


def find_games(task: str) -> list[type[Game[Any]]]:
    """The games of a TASK such as `rsa` or `RSA+WordTaboo`, in one order however it was written."""
    asked = {part.strip().casefold(): part for part in task.split("+")}
    if asked.pop(GAMABENCH.casefold(), None):
        asked |= {game.name.casefold(): game.name for game in BENCH_GAMES}
    known = {name.casefold() for name in GAMES}
    for folded, part in asked.items():
        if folded not in known:
            raise UserError(f"Unknown task {part!r}. {suggest(part, [*GAMES, GAMABENCH])}")
    return [game for name, game in GAMES.items() if name.casefold() in asked]


@dataclass(frozen=True)
class Task:
    """One or more games, each by name with its settings."""

    settings: Mapping[str, Section]

    @property
    def games(self) -> list[type[Game[Any]]]:
        return [GAMES[name] for name in self.settings]

    @property
    def name(self) -> str:
        return "+".join(self.settings).replace("+".join(game.name for game in BENCH_GAMES), GAMABENCH)

    def roles(self, game: str) -> tuple[str, ...]:
        return GAMES[game].roles_for(self.settings[game])

    def start(self, instance: Instance, seed: int) -> Game[Any]:
        return GAMES[instance.game](instance.data, self.settings[instance.game], seed)
