"""What stages read from a user's hands: games, code, and the files that settings name. All count by their content."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from foresight.config.schema import Config
from foresight.games import Task
from foresight.io import Input, Record, dataset_files, hash_files
from foresight.runtime import load_function, short_name
from foresight.runtime.code_digest import code_digest, is_users
from foresight.seeds import derive_seed

GAME_CODE = "game "  # begins the names of the inputs that a user's own game brings
_CALLBACKS = "train.callbacks"


def game_settings(config: Config, task: Task) -> Record:
    """Returns the settings of the task's games."""
    return config.pick(*(game.section for game in task.games))


def game_files(task: Task) -> dict[str, Input]:
    """Returns the files that the games say that their instances are made from."""
    files = ((game, game.input_files(task.settings[game.name])) for game in task.games)
    return {f"{game.section} file {n}": path for game, paths in files for n, path in enumerate(paths, 1)}


def game_code(task: Task) -> dict[str, Input]:
    """Returns the source of each game of the user's own, and the files that its settings name."""
    inputs: dict[str, Input] = {}
    for game in filter(is_users, task.games):
        inputs[f"{GAME_CODE}source of {game.name}"] = code_digest(game)
        inputs |= named_files(task.settings[game.name], f"{GAME_CODE}file in {game.section}")
    return inputs


def named_files(value: Any, key: str) -> dict[str, Input]:
    """Returns every file or folder that a user's section names, at any depth, under its key."""
    return dict(_named_files(value, key))


def _named_files(value: Any, key: str) -> Iterator[tuple[str, Input]]:
    if isinstance(value, set | frozenset):
        yield from _named_files(sorted(value, key=str), key)
    elif isinstance(value, BaseModel | Mapping | list | tuple):
        entries = enumerate(value, 1) if isinstance(value, list | tuple) else dict(value).items()
        for name, inner in entries:
            yield from _named_files(inner, f"{key}.{name}")
    elif isinstance(value, Path) and value.is_dir():
        yield key, _folder_digest(value)
    elif isinstance(value, str | Path) and os.path.isfile(value):  # noqa: PTH113 (it allows any text)
        yield key, Path(value)


def _folder_digest(folder: Path) -> str:
    """Hashes the names and contents of a folder's files, but not what is hidden or what Python caches there."""
    found = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    names = [name for name in found if not any(part.startswith((".", "__pycache__")) for part in name.parts)]
    return f"{derive_seed([*map(str, names)], hash_files(folder / name for name in names)):x}"


def function_code(functions: Sequence[str | Callable[..., Any]], setting: str, *arguments: str) -> dict[str, Input]:
    """Returns the source of each function that a setting names, and refuses one that cannot take these arguments."""
    inputs: dict[str, Input] = {}
    for n, function in enumerate(functions, 1):
        digest = code_digest(load_function(function, setting, *arguments), has_memory=setting == _CALLBACKS)
        if not str(function).startswith("foresight."):  # a run outlives the release that it began in
            inputs[f"source of {short_name(function)}, number {n} in {setting}"] = digest
    return inputs


def shaping_code(config: Config) -> dict[str, Input]:
    """Returns the source of the functions of `reward.shaping`."""
    return function_code(config.reward.shaping, "reward.shaping", "episode", "role", "reward")


def dataset_input(path: Path) -> Input:
    """Returns the input that a file, a folder or a Hub dataset of games or rows stands for."""
    files = dataset_files(path)
    return files[0] if len(files) == 1 else hash_files(files)


def numbered(name: str, paths: Sequence[Path]) -> dict[str, Input]:
    """Returns datasets of games or rows, under a name with their numbers."""
    return {f"{name} {n}": dataset_input(path) for n, path in enumerate(paths, 1)}
