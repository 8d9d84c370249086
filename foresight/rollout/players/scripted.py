"""A game's own scripted players."""

from collections.abc import Iterable, Sequence
from random import Random
from typing import Any

from foresight.errors import UserError, suggest
from foresight.games import Game, Script
from foresight.games.listed import random_legal
from foresight.rollout.players.base import Ask, Player, Reply

DEFAULT_SCRIPT = "scripted"


def script_name(game: type[Game[Any]], name: str) -> str:
    """Returns the game's own name for a script. `scripted` stands for whichever it lists first."""
    found = find_script([game], name)
    if found is None:
        raise UserError(f"{game.name} has no scripted player {name!r}. {suggest(name, game.scripts)}")
    return next(iter(game.scripts)) if found == DEFAULT_SCRIPT else found


def find_script(games: Iterable[type[Game[Any]]], name: str) -> str | None:
    """Returns a script's name as one of these games spells it, or None if none has it in any letter case."""
    known = [script for game in games if game.scripts for script in (DEFAULT_SCRIPT, *game.scripts)]
    return name if name in known else {script.casefold(): script for script in known}.get(name.strip().casefold())


class ScriptedPlayer(Player):
    """Plays each game with that game's script of this name."""

    def __init__(self, name: str = DEFAULT_SCRIPT) -> None:
        self.name = name

    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        return [Reply(self._line(ask)) for ask in asks]

    def _line(self, ask: Ask) -> str:
        script = ask.game.scripts[script_name(type(ask.game), self.name)]
        return script(ask.game, ask.role, Random(ask.seed))


class StandIn(Player):
    """Takes a model's place in a rehearsal, with the game's script, a random legal reply, or a greeting."""

    name = "stand-in"

    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        return [self._reply(ask) for ask in asks]

    def _reply(self, ask: Ask) -> Reply:
        if ask.game.scriptable and ask.role not in ask.game.officials:
            return ScriptedPlayer().speak([ask])[0]
        return Reply(random_legal(ask.game, ask.role, Random(ask.seed)) if ask.game.legal(ask.role, ()) else "Hello.")


class FunctionPlayer(Player):
    """A user's function plays, as a game's own scripts do."""

    def __init__(self, name: str, script: Script) -> None:
        self.name, self.script = name, script

    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        return [Reply(self.script(ask.game, ask.role, Random(ask.seed))) for ask in asks]
