"""From the TASK argument to games."""

from importlib import metadata
from pathlib import Path
from typing import Any

from foresight.config.settings import ArenaSettings
from foresight.errors import UserError, suggest
from foresight.games import BUILT_IN, GAMES
from foresight.games.arena.build import arena_game
from foresight.games.base import Game
from foresight.games.contract import check_game
from foresight.games.external import EXTERNAL, external_game
from foresight.games.external.remote import remote_game
from foresight.games.gamabench import BENCH_GAMES, GAMABENCH
from foresight.io import shipped
from foresight.runtime import load_object, short_name

TaskSpec = str | type[Game[Any]]  # a TASK as the command line takes it, or a game's class

ENTRY_POINTS = "foresight.games"
ARENA_SUFFIXES = (".yaml", ".yml", ".json")
_USUAL = ArenaSettings()


def find_games(task: TaskSpec, arena: ArenaSettings = _USUAL) -> list[type[Game[Any]]]:
    """Finds the games of a TASK such as `rsa` or `RSA+WordTaboo`, in one order however it was written."""
    if isinstance(task, str):
        parts = [task] if _is_one_file(task) else [part.strip() for part in task.split("+")]
        found = {game.name: game for part in parts for game in _find(part, arena)}
    else:
        found = {check_game(task, short_name(task)).name: task}
    for name, game in found.items():
        if game not in BUILT_IN and name.casefold() in map(str.casefold, GAMES):
            raise UserError(f"{name} is the name of a built-in game. Give yours another.")
    ours = [game for game in BUILT_IN if game.name in found]
    return ours + [game for _, game in sorted(found.items()) if game not in BUILT_IN]


def _is_one_file(task: str) -> bool:
    """A file's path may have a plus in it."""
    return Path(task).is_file() or Path(task.rpartition(":")[0]).is_file()


def _find(spec: str, arena: ArenaSettings) -> list[type[Game[Any]]]:
    built_in = {game.name: [game] for game in BUILT_IN}
    built_in[GAMABENCH] = [*BENCH_GAMES]
    for name, games in built_in.items():
        if name.casefold() == spec.casefold():
            return games
    if spec.startswith(("http://", "https://")):
        return [remote_game(spec)]
    if spec.casefold().startswith(EXTERNAL):
        return [external_game(spec)]
    if spec.casefold().endswith(ARENA_SUFFIXES):
        return [arena_game(Path(spec), arena)]
    if ":" in spec:
        return [check_game(load_object(spec), spec)]
    arenas = {path.stem: path for path in sorted(shipped("configs/arenas").glob("*.yaml"))}
    if spec.casefold() in arenas:
        return [arena_game(arenas[spec.casefold()], arena)]
    points = {point.name.casefold(): point for point in metadata.entry_points(group=ENTRY_POINTS)}
    if spec.casefold() in points:
        return [check_game(points[spec.casefold()].load(), spec)]
    raise UserError(f"Unknown task {spec!r}. {suggest(spec, [*built_in, *arenas, *points])}")
