"""A digest of a user's code, so that a stage notices when a game, an algorithm or a function has been edited."""

import ast
import functools
import hashlib
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from foresight.errors import UserError

_PLAIN = (bool, int, float, str, bytes, Path, type(None))
_OURS = ("foresight", "cooperative_rsa")
_LIBRARIES = tuple(Path(sysconfig.get_path(kind)).resolve() for kind in ("stdlib", "purelib", "platlib"))


def is_users(kind: type) -> bool:
    """Tells whether a class was written outside Foresight."""
    return kind.__module__.partition(".")[0] not in (*_OURS, *sys.stdlib_module_names)


def code_digest(code: object) -> str:
    """Hashes the file that defines a class or function, the user's files that it imports, and the values bound to it.

    What has no file, as in a notebook, counts by its compiled code.
    """
    return hashlib.sha256(b"\0".join(_parts(code, set()))).hexdigest()[:16]


def _parts(thing: Any, seen: set[int]) -> Iterator[bytes]:
    if isinstance(thing, _PLAIN):
        yield repr(thing).encode()
    elif id(thing) not in seen:
        seen.add(id(thing))
        if isinstance(thing, ModuleType):
            yield _source(thing)
        for inner in _contents(thing):
            yield from _parts(inner, seen)


def _contents(thing: Any) -> list[Any]:
    """Lists what decides how a thing behaves. A list that a function closes over is its memory, and is left out."""
    if isinstance(thing, tuple):
        return list(thing)
    if isinstance(thing, functools.partial):
        return [thing.func, *thing.args, *thing.keywords, *thing.keywords.values()]
    if isinstance(thing, MethodType | classmethod | staticmethod):
        return [thing.__func__, getattr(thing, "__self__", None)]
    if isinstance(thing, property):
        return [thing.fget]
    if isinstance(thing, ModuleType):
        return _imported_by(thing)
    if isinstance(thing, CodeType):
        return [thing.co_code, *thing.co_names, *thing.co_consts]
    if isinstance(thing, FunctionType):
        return _function_contents(thing)
    if isinstance(thing, type):
        return _class_contents(thing)
    if is_users(type(thing)) and not _in_library(type(thing)):
        return [type(thing), *(value for value in getattr(thing, "__dict__", {}).values() if isinstance(value, _PLAIN))]
    return []


def _function_contents(function: FunctionType) -> list[Any]:
    bound = [cell.cell_contents for cell in function.__closure__ or ()]
    bound += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    if module := _file_module(function):
        return [function.__qualname__, module, *bound]
    used = (function.__globals__.get(name) for name in _names_in(function.__code__))
    return [function.__code__, *bound, *(value for value in used if not _in_library(value))]


def _names_in(code: CodeType) -> list[str]:
    nested = (inner for inner in code.co_consts if isinstance(inner, CodeType))
    return [*code.co_names, *(name for inner in nested for name in _names_in(inner))]


def _class_contents(kind: type) -> list[Any]:
    if not is_users(kind):
        return [kind.__qualname__]
    parents = [parent for parent in kind.__bases__ if not _in_library(parent)]
    module = _file_module(kind)
    if module and "<locals>" not in kind.__qualname__:
        return [kind.__qualname__, module, *parents]
    members = {name: value for name, value in vars(kind).items() if not name.startswith("__") or name == "__init__"}
    tables = [repr(value) for value in members.values() if isinstance(value, dict | list) and "0x" not in repr(value)]
    entries = [entry for value in members.values() if isinstance(value, dict) for entry in value.values()]
    return [kind.__qualname__, module, *parents, *members, *members.values(), *tables, *entries]


def _file_module(thing: Any) -> ModuleType | None:
    module = thing if isinstance(thing, ModuleType) else sys.modules.get(getattr(thing, "__module__", None) or "")
    return module if str(getattr(module, "__file__", "")).endswith(".py") else None


def _in_library(thing: Any) -> bool:
    module = _file_module(thing)
    if module is None:
        return False
    path = Path(str(module.__file__)).resolve()
    return module.__name__.partition(".")[0] in _OURS or any(map(path.is_relative_to, _LIBRARIES))


def _source(module: ModuleType) -> bytes:
    if not _file_module(module):
        return b""
    source = Path(inspect.getfile(module)).read_bytes()
    # Python gives a module a new spec when it is reloaded, so the spec can remember what was loaded.
    if module.__spec__ and vars(module.__spec__).setdefault("foresight_source", source) != source:
        raise UserError(f"{module.__file__} was edited after Python imported it. Reload it, or restart Python.")
    return source


def _imported_by(module: ModuleType) -> list[ModuleType]:
    """Finds the modules that this one imports from its own package, or from files that are not installed."""
    names = []
    for node in ast.walk(ast.parse(_source(module))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (module.__package__ or not node.level):
            parent = importlib.util.resolve_name("." * node.level + (node.module or ""), module.__package__)
            names += [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
    package = module.__name__.partition(".")[0]
    found = (sys.modules[name] for name in names if name in sys.modules and _file_module(sys.modules[name]))
    return [
        other
        for other in found
        if not _in_library(other) or (other.__name__.partition(".")[0] == package and package not in _OURS)
    ]
