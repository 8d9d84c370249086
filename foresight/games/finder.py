"""From the TASK argument to games. A user's class is checked before any game is played."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from numbers import Real
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from foresight.config.settings import ArenaSettings
from foresight.errors import UserError, describe, suggest
from foresight.games import BUILT_IN, GAMES
from foresight.games.arena.build import arena_game
from foresight.games.base import Game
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


def check_game(game: object, spec: str) -> type[Game[Any]]:
    """Return `game` if it is a game class that Foresight can call, or else raise a UserError with all that is wrong.

    `spec` is how the user named it, as in `file.py:Class`. No hook is run; `foresight check` does that.
    """
    if not (isinstance(game, type) and issubclass(game, Game)):
        raise UserError(f"{spec} is not a subclass of foresight.api.Game.")
    missing = sorted(game.__abstractmethods__) if inspect.isabstract(game) else []
    missing += ["name"] * (not hasattr(game, "name"))
    missing += ["roles"] * (not hasattr(game, "roles") and not _overrides(game, "roles_for"))
    if missing:
        raise UserError(f"{spec} lacks {', '.join(missing)}. See examples/nim.py.")
    mistakes = [*_fact_mistakes(game), *_settings_mistakes(game), *_hook_mistakes(game), *_script_mistakes(game)]
    if mistakes:
        raise UserError("\n".join(f"{spec}: {mistake}" for mistake in mistakes))
    return game


def _overrides(game: type[Game[Any]], name: str) -> bool:
    return inspect.getattr_static(game, name) is not inspect.getattr_static(Game, name)


def _fact_mistakes(game: type[Game[Any]]) -> Iterator[str]:
    if not isinstance(game.name, str) or not game.name:
        yield '`name` must be a string, as in `name = "Nim"`.'
    if not _overrides(game, "roles_for") and not _are_names(game.roles):
        yield '`roles` must be a tuple of distinct names, as in `roles = ("first", "second")` or `roles = ("solo",)`.'
    if game.reward_range is not None and not _is_range(game.reward_range):
        yield "`reward_range` must be (worst, best), as in `reward_range = (-1.0, 1.0)`, or None without rewards."


def _are_names(roles: Any) -> bool:
    if isinstance(roles, str) and not roles.isupper():  # "XO" is two roles, but ("solo") has lost its comma
        return False
    named = isinstance(roles, Sequence) and all(isinstance(role, str) for role in roles)
    return named and 0 < len(roles) == len(set(roles))


def _is_range(ends: Any) -> bool:
    numbers = isinstance(ends, Sequence) and len(ends) == 2 and all(isinstance(end, Real) for end in ends)
    return numbers and ends[0] <= ends[1]


def _settings_mistakes(game: type[Game[Any]]) -> Iterator[str]:
    if not (isinstance(game.Settings, type) and issubclass(game.Settings, BaseModel)):
        yield "`Settings` must be a subclass of foresight.api.Section."
        return
    if not isinstance(game.section, str) or (game.Settings.model_fields and not game.section):
        yield '`Settings` needs a `section`, the key under which they are set, as in `section = "nim"`.'
    try:
        game.Settings()
    except ValidationError as error:
        yield f"Every setting needs a valid default ({describe(error)})."


def _hook_mistakes(game: type[Game[Any]]) -> Iterator[str]:
    """The hooks are read off `Game`, so a new one is checked as soon as it is written there."""
    for name, hook in vars(Game).items():
        if (name.startswith("_") and name != "__init__") or not _overrides(game, name):
            continue
        if isinstance(hook, property):
            if inspect.isfunction(getattr(game, name)) or inspect.ismethod(getattr(game, name)):
                yield f"`{name}` is read and never called. Put `@property` above it."
        elif isinstance(hook, classmethod | staticmethod):
            signature = inspect.signature(getattr(Game, name))
            if not _accepts(getattr(game, name), signature):
                form = _definition(name, inspect.signature(hook.__func__))
                yield f"`{name}` is called on the class. Write it as `@{type(hook).__name__} {form}`."
        elif inspect.isfunction(hook) and not _works_as_method(game, name, inspect.signature(hook)):
            yield f"`{name}` is called as a method. Write it as `{_definition(name, inspect.signature(hook))}`."


def _works_as_method(game: type[Game[Any]], name: str, signature: inspect.Signature) -> bool:
    override = inspect.getattr_static(game, name)
    if inspect.isfunction(override):
        return _accepts(override, signature)
    if isinstance(override, classmethod | staticmethod) or not hasattr(override, "__get__"):
        without_self = signature.replace(parameters=list(signature.parameters.values())[1:])
        return _accepts(getattr(game, name), without_self)
    return not isinstance(override, property)  # what another descriptor gives is known only once there is a game


def _script_mistakes(game: type[Game[Any]]) -> Iterator[str]:
    if not isinstance(game.scripts, Mapping):
        yield '`scripts` must map names to functions, as in `scripts = {"random": random_legal}`.'
        return
    for name, script in game.scripts.items():
        if not _accepts(script, inspect.signature(lambda game, role, rng: None)):
            yield f"The script {name!r} must be a function of (game, role, rng)."


def _accepts(function: Any, call: inspect.Signature) -> bool:
    """Arguments are passed by position where they can be, so an override may rename them or add optional ones."""
    if not callable(function):
        return False
    parameters = call.parameters.values()
    by_position = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    by_name = {p.name: None for p in parameters if p.kind == p.KEYWORD_ONLY}
    try:
        # A decorator may supply some of the arguments of what it wraps.
        inspect.signature(function, follow_wrapped=False).bind(*by_position, **by_name)
    except TypeError:
        return False
    except ValueError:  # compiled code that has no signature to read
        return True
    return True


def _definition(name: str, signature: inspect.Signature) -> str:
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return f"def {name}{inspect.Signature(bare)}"
