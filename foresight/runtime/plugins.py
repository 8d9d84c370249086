"""Code that is not always there: optional packages, and users' own objects."""

import importlib
import importlib.util
import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from foresight.errors import UserError, suggest

REMOTE_CODE = "FORESIGHT_TRUST_REMOTE_CODE"


def trusts_remote_code() -> bool:
    return os.environ.get(REMOTE_CODE) == "1"


def install_command(extra: str) -> str:
    """pip adds an extra to the Foresight that it has, wherever that came from."""
    return shlex.join([sys.executable, "-m", "pip", "install", f"foresight-optim[{extra}]"])


def check_installed(module: str, extra: str) -> None:
    if importlib.util.find_spec(module.partition(".")[0]) is None:
        raise UserError(f"This needs the `{extra}` extra. Run: {install_command(extra)}")


def require(module: str, extra: str) -> ModuleType:
    check_installed(module, extra)
    return importlib.import_module(module)


@contextmanager
def environment(variables: Mapping[str, str | None]) -> Iterator[None]:
    """For a package that reads its options from there as it starts. None removes a variable."""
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
    """`module:name` or `file.py:name`. A module may also lie in the current folder. Its own errors pass through."""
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
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return importlib.import_module(source)
    except ModuleNotFoundError as error:
        raise UserError(f"Cannot import {source}: {error}.") from error


def _from_file(path: Path) -> ModuleType:
    name = f"foresight_plugin_{path.stem}"
    if name not in sys.modules or sys.modules[name].__file__ != str(path):
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
