"""The players that are no model: a game's own scripts, and a person at the terminal."""

import sys
from collections.abc import Iterable, Sequence
from random import Random
from typing import Any

from foresight.errors import UserError, suggest
from foresight.games import Game, Script
from foresight.games.listed import as_options, mentioned, random_legal, whole_replies, why_illegal
from foresight.rollout.players.base import Ask, Player, Reply
from foresight.runtime import printable

DEFAULT_SCRIPT = "scripted"
HUMAN = "human"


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


def understood(ask: Ask, line: str) -> str | None:
    """None for a slip of the finger, as far as one can be told from a move."""
    options = as_options(whole_replies(ask.game, ask.role))
    meant = [line.strip()] if line.strip() in options or not options else mentioned(line, options)
    return meant[0] if len(meant) == 1 and meant[0] else None


class HumanPlayer(Player):
    name = HUMAN

    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        return [self._ask(ask) for ask in asks]

    def _ask(self, ask: Ask) -> Reply:
        lines = [f"--- game {ask.seat}", *ask.observation.split("\n")]
        print("", *map(printable, lines), sep="\n", file=sys.stderr)
        while True:
            print("> ", end="", file=sys.stderr, flush=True)
            line = sys.stdin.readline()
            if not line:
                raise UserError("The input ended in the middle of a game. Finished games are kept.")
            if meant := understood(ask, line):
                return Reply(meant)
            print(printable(why_illegal(ask.game, ask.role)), file=sys.stderr)
