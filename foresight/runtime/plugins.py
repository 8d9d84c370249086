"""Code that is not always there: optional packages, and users' own objects."""

import importlib
import importlib.util
import inspect
import os
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from foresight.errors import UserError, suggest
from foresight.seeds import derive_seed

REMOTE_CODE = "FORESIGHT_TRUST_REMOTE_CODE"


def trusts_remote_code() -> bool:
    """Tells whether the user has let models run the Python that they come with."""
    return os.environ.get(REMOTE_CODE) == "1"


def install_command(extra: str) -> str:
    """Returns the command that adds an extra to this very Foresight, wherever it came from."""
    return shlex.join([sys.executable, "-m", "pip", "install", f"foresight-optim[{extra}]"])


def check_installed(module: str, extra: str) -> None:
    """Raises a UserError that says how to install the extra, if its module is missing."""
    if importlib.util.find_spec(module.partition(".")[0]) is None:
        raise UserError(f"This needs the `{extra}` extra. Run: {install_command(extra)}")


def require(module: str, extra: str) -> ModuleType:
    """Imports a module that comes with an extra."""
    check_installed(module, extra)
    return importlib.import_module(module)


@contextmanager
def environment(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Sets environment variables for the length of the block. None removes a variable."""
    before = {name: os.environ.get(name) for name in variables}
    _set_variables(variables)
    try:
        yield
    finally:
        _set_variables(before)


def _set_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def load_object(spec: str) -> Any:
    """Loads `module:name` or `file.py:name`. A module may lie in the current folder. Its own errors pass through."""
    source, _, name = spec.rpartition(":")
    if source.endswith(".py") and Path(source).is_file():
        module = _from_file(Path(source).resolve())
    elif all(part.isidentifier() for part in source.split(".")) and not source.endswith(".py"):
        module = _installed(source)
    else:
        raise UserError(f"There is no file {source!r}. Write module:name or file.py:name.")
    if not hasattr(module, name):
        raise UserError(f"{source} has no {name!r}. {suggest(name, [n for n in vars(module) if n[0] != '_'])}")
    return getattr(module, name)


def _installed(source: str) -> ModuleType:
    _make_importable(Path.cwd())
    try:
        return importlib.import_module(source)
    except ModuleNotFoundError as error:
        raise UserError(f"Cannot import {source}: {error}.") from error


def _from_file(path: Path) -> ModuleType:
    """Runs the file again whenever it has been edited, so that a notebook never keeps old code."""
    name, source = f"foresight_plugin_{path.stem}_{derive_seed(str(path)):x}", path.read_bytes()
    _make_importable(path.parent)  # at every call, since its functions may import their neighbours later
    if getattr(sys.modules.get(name), "__source__", None) != source:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        exec(compile(source, path, "exec"), vars(module))  # the cache of bytecode can miss an edit within a second
        vars(module)["__source__"] = source
    return sys.modules[name]


def _make_importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def load_function(function: str | Callable[..., Any], setting: str, *arguments: str) -> Callable[..., Any]:
    """Loads a function that a setting names, and checks that it takes these arguments."""
    loaded = load_object(function) if isinstance(function, str) else function
    try:
        if isinstance(loaded, type):
            raise TypeError("it is a class; give an instance of it")
        inspect.signature(loaded).bind(*arguments)
    except TypeError as error:
        wanted = f"a function of ({', '.join(arguments)})"
        raise UserError(f"{setting}: {short_name(function)} must be {wanted}, but {error}.") from error
    return loaded


def short_name(code: object) -> str:
    """Names a user's function or class for messages and manifests, without the folder that it lies in."""
    if isinstance(code, str):
        return Path(code).name
    return getattr(code, "__name__", type(code).__name__)
