"""A digest of a user's code, so that a stage notices when a game, an algorithm or a function has been edited.

There are two rules. What can be imported by its name counts by the text of its file, and of the user's files that this
imports. All else, such as a closure or the code of a notebook, counts by its compiled code and the values that it uses.
"""

import ast
import dis
import functools
import hashlib
import importlib.util
import inspect
import itertools
import pkgutil
import re
import sys
import sysconfig
from abc import ABC
from collections.abc import Iterator, Mapping
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from foresight.errors import UserError

_OURS = ("foresight", "cooperative_rsa")
_SCRIPT = ("__main__", "__mp_main__")  # the running script or notebook, here and in the processes that it starts
_PLAIN = (bool, int, float, str, bytes, type(None))
_STDLIB = Path(sysconfig.get_path("stdlib"))


def is_users(kind: type) -> bool:
    """Tells whether a class was written outside Foresight."""
    # A class that a call of `type` made gives `abc` as its module, unless it states one, as ours do.
    packages = {_package(one.__module__) for one in kind.__mro__ if one is not ABC}
    return not packages <= {*_OURS, "typing", "builtins"}


def code_digest(code: object, has_memory: bool = False) -> str:
    """Hashes all that decides what a class or a function does.

    Code that `has_memory`, as a callback does, fills its lists, dicts and other objects as it runs, so their contents
    are left out.
    """
    own = getattr(getattr(code, "func", code), "__module__", None) or ""
    return hashlib.sha256(b"\0".join(_Walk(_package(own), has_memory).parts(code))).hexdigest()[:16]


class _Walk:
    """Visits everything that one piece of code refers to, once."""

    def __init__(self, package: str, has_memory: bool) -> None:
        self.package, self.has_memory = package, has_memory  # that package counts even if it is installed
        self.seen: dict[object, tuple[int, object]] = {}  # it keeps each thing alive, so that no id is used twice

    def parts(self, thing: Any) -> Iterator[bytes]:
        """Yields the bytes that stand for a thing."""
        if isinstance(thing, _PLAIN):
            yield repr(thing).encode()
            return
        key = thing.name if isinstance(thing, ModuleSpec) else id(thing)
        if key in self.seen and not isinstance(thing, tuple):  # equal tuples may or may not be one object
            yield b"as number %d" % self.seen[key][0]
            return
        if not isinstance(thing, tuple):
            self.seen[key] = len(self.seen), thing
        contents = self._contents(thing)
        yield b"%d things" % len(contents)
        for inner in contents:
            yield from self.parts(inner)

    def _contents(self, thing: Any) -> list[Any]:
        if isinstance(thing, ModuleType):
            return [thing.__name__, _find(thing.__name__)]
        if isinstance(thing, ModuleSpec):
            return self._file_contents(thing) if self._counts(thing) else []
        if isinstance(thing, type):
            return [thing.__qualname__, _find(thing.__module__), *self._class_contents(thing)]
        if isinstance(thing, FunctionType):
            return [thing.__qualname__, _find(thing.__module__), *([] if _importable(thing) else _compiled(thing))]
        if isinstance(thing, CodeType):
            return [thing.co_code, thing.co_exceptiontable, thing.co_names, thing.co_varnames, thing.co_consts]
        if isinstance(thing, functools.partial):
            return [thing.func, thing.args, *thing.keywords.items()]
        if isinstance(thing, MethodType):
            return [thing.__func__, thing.__self__]
        if isinstance(thing, property | functools.cached_property):
            return [thing.fget if isinstance(thing, property) else thing.func]
        if inspect.isroutine(thing) and hasattr(thing, "__wrapped__"):  # a classmethod, or under functools.cache
            return [thing.__wrapped__]
        return self._value_contents(thing)

    def _file_contents(self, module: ModuleSpec) -> list[Any]:
        source = Path(str(module.origin)).read_bytes()
        imported = [other for other in _imported_by(module, source) if self._counts(other)]
        _refuse_stale(module, source, imported)
        return [source, *imported]

    def _class_contents(self, kind: type) -> list[Any]:
        if _importable(kind) or kind.__module__ == "builtins":
            return list(kind.__bases__) if self._counts(_find(kind.__module__)) else []
        members = [(name, value) for name, value in vars(kind).items() if name[:2] != "__" or inspect.isroutine(value)]
        return [*kind.__bases__, *members]

    def _value_contents(self, value: Any) -> list[Any]:
        if isinstance(value, tuple):
            return list(value)
        if isinstance(value, frozenset) or (isinstance(value, set) and not self.has_memory):
            return sorted(value, key=repr)
        if isinstance(value, Mapping | list) and not self.has_memory:
            return list(value.items() if isinstance(value, Mapping) else value)
        home = type(value).__module__
        if home in _SCRIPT or self._counts(_find(home)):
            slots = [name for name, member in vars(type(value)).items() if inspect.ismemberdescriptor(member)]
            attributes = getattr(value, "__dict__", {}) | {name: getattr(value, name, None) for name in slots}
            return [type(value), *attributes.items()]
        return [] if self.has_memory else [re.sub(r" at 0x\w+", "", repr(value))]  # an object of some library

    def _counts(self, module: ModuleSpec | None) -> bool:
        """Tells whether a module is a Python file of the user's, and not of Foresight or of a library."""
        if not module or not str(module.origin).endswith(".py") or _package(module.name) in _OURS:
            return False
        path = Path(str(module.origin))
        if {"site-packages", "dist-packages"} & set(path.parts):
            return _package(module.name) == self.package
        return not path.is_relative_to(_STDLIB)


def _package(module: str) -> str:
    return module.partition(".")[0]


def _importable(code: Any) -> bool:
    """Tells whether the name of a class or function leads to it in its module. After a reload it leads to a new one."""
    module = sys.modules.get(code.__module__) if _find(code.__module__) else None
    path = code.__qualname__.split(".")
    return functools.reduce(lambda outer, name: getattr(outer, name, None), path, module) is code


def _compiled(function: FunctionType) -> list[Any]:
    """Lists a function's code and what is bound to it. Without a file, that includes the globals that it reads."""
    cells = (cell.cell_contents for cell in function.__closure__ or () if cell != CellType())
    found = [function.__code__, *cells, function.__defaults__, *(function.__kwdefaults__ or {}).items()]
    if _find(function.__module__):
        return found
    steps = list(_instructions(function.__code__))
    read = [function.__globals__.get(step.argval) for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    modules = [value.__name__ for value in read if isinstance(value, ModuleType)]
    modules += [step.argval for step in steps if step.opname == "IMPORT_NAME" and step.argval]
    names = list(dict.fromkeys(step.argval for step in steps if step.opcode in dis.hasname))
    return [*found, *read, *(spec for module in modules for spec in _with_submodules(module, names))]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _with_submodules(module: str, names: list[str]) -> Iterator[ModuleSpec]:
    """Yields a module, and the modules below it that these names could reach."""
    if spec := _find(module):
        yield spec
        for name in names if spec.submodule_search_locations else ():
            yield from _with_submodules(f"{module}.{name}", names)


def _find(name: str | None) -> ModuleSpec | None:
    """Finds a module without importing it, since an import inside a function may have yet to run."""
    if not name or name in _SCRIPT:
        return None
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    if "." not in name:
        return importlib.util.find_spec(name)
    package = _find(name.rpartition(".")[0])
    finders = map(pkgutil.get_importer, (package and package.submodule_search_locations) or ())
    return next(filter(None, (finder.find_spec(name) for finder in finders if finder)), None)


def _refuse_stale(module: ModuleSpec, source: bytes, imported: list[ModuleSpec]) -> None:
    """Python runs a file once, so after an edit it would run the old code, and the digest would be of the new.

    A module gets a new spec when it is reloaded, so its spec can remember what it was loaded with.
    """
    remembered = vars(module).setdefault("foresight_saw", {})
    if remembered.setdefault(None, source) != source:
        raise UserError(f"{module.origin} was edited after Python imported it. Reload it, or restart Python.")
    for other in imported:
        if other.name in sys.modules and remembered.setdefault(other.name, other) is not other:
            raise UserError(f"{module.origin} still uses the earlier {other.name}. Reload it too, or restart Python.")


def _imported_by(module: ModuleSpec, source: bytes) -> list[ModuleSpec]:
    """Finds the modules that a file imports, at its top or inside a function, with the packages that hold them."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (module.parent or not node.level):
            parent = importlib.util.resolve_name("." * node.level + (node.module or ""), module.parent)
            names += [f"{parent}.{alias.name}" for alias in node.names]
    steps = (step for name in names for step in itertools.accumulate(name.split("."), "{}.{}".format))
    return list(filter(None, map(_find, dict.fromkeys(steps))))
