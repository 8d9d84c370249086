"""The players that are no model: a game's scripts, a user's own function or class, and a person at the terminal."""

import inspect
import sys
from collections.abc import Iterable, Sequence
from random import Random
from typing import Any

from foresight.errors import UserError, suggest
from foresight.games import Game, Script
from foresight.games.listed import as_options, mentioned, random_legal, whole_replies, why_illegal
from foresight.io import Input
from foresight.rollout.players.base import Ask, Player, Reply
from foresight.runtime import load_function, load_object, printable, short_name
from foresight.runtime.code_digest import code_digest

DEFAULT_SCRIPT = "scripted"
HUMAN = "human"
_KINDS_OF_PLAYER = ("lookahead", "openai", "langchain")  # before a colon, these name no module


def is_users_player(name: str) -> bool:
    """Tells whether a script's name is that of a user's function or class: `file.py:name` or `module:name`."""
    source, colon, member = name.rpartition(":")
    return bool(colon) and member.isidentifier() and source.partition(":")[0] not in _KINDS_OF_PLAYER


def load_script(player: str | Script | type) -> Script | type:
    """Loads a user's function of (game, role, rng), or a class whose objects are such functions."""
    loaded = load_object(player) if isinstance(player, str) else player
    if isinstance(loaded, type) and inspect.signature(loaded).parameters:
        raise UserError(f"The player {short_name(player)} is made once for each seat, so it must take no arguments.")
    load_function(loaded() if isinstance(loaded, type) else loaded, "A player", "game", "role", "rng")
    return loaded


def script_inputs(*names: str) -> dict[str, Input]:
    """Returns the source of those of these scripts that are a user's own, as a stage's inputs."""
    return {f"source of {short_name(name)}": code_digest(load_script(name)) for name in names if is_users_player(name)}


def script_name(game: type[Game[Any]], name: str) -> str:
    """Returns the game's own name for a script. `scripted` stands for whichever it lists first."""
    found = find_script([game], name)
    if found is None:
        raise UserError(f"{game.name} has no scripted player {name!r}. {suggest(name, game.scripts)}")
    return next(iter(game.scripts)) if found == DEFAULT_SCRIPT else found


def find_script(games: Iterable[type[Game[Any]]], name: str) -> str | None:
    """Returns a script's name as one of these games spells it, or None if none has it in any letter case."""
    if is_users_player(name):
        return name
    known = [script for game in games if game.scripts for script in (DEFAULT_SCRIPT, *game.scripts)]
    return name if name in known else {script.casefold(): script for script in known}.get(name.strip().casefold())


class ScriptedPlayer(Player):
    """Plays each game with that game's script of this name, or with a user's own."""

    def __init__(self, name: str = DEFAULT_SCRIPT, own: Script | type | None = None) -> None:
        self.name, self._own = name, load_script(own or name) if own or is_users_player(name) else None
        self._seats: dict[str, Script] = {}  # a class has an object for each

    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        return [Reply(self._line(ask)) for ask in asks]

    def _line(self, ask: Ask) -> str:
        script = self._own or ask.game.scripts[script_name(type(ask.game), self.name)]
        if isinstance(script, type):
            script = self._seats[ask.seat] = self._seats[ask.seat] if ask.seat in self._seats else script()
        if not isinstance(line := script(ask.game, ask.role, Random(ask.seed)), str):
            raise UserError(f"The player {short_name(self.name)} returned {line!r}, which is no text.")
        return line

    def leave(self, seat: str) -> None:
        self._seats.pop(seat, None)


class StandIn(Player):
    """Takes a model's place in a rehearsal, with the game's script, a random legal reply, or a greeting."""

    name = "stand-in"

    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        return [self._reply(ask) for ask in asks]

    def _reply(self, ask: Ask) -> Reply:
        if ask.game.scriptable and ask.role not in ask.game.officials:
            return ScriptedPlayer().speak([ask])[0]
        return Reply(random_legal(ask.game, ask.role, Random(ask.seed)) if ask.game.legal(ask.role, ()) else "Hello.")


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
