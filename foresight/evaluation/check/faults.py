"""The kinds of fault that a game can have, what to do about each, and where in its code one lies."""

import sys
import sysconfig
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from foresight.games import Game
from foresight.io import read_yaml, shipped

FIXES = read_yaml(shipped("configs/game_faults.yaml"))  # what to do about each kind of fault


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong with a game. Its `kind` is a key of `FIXES`."""

    kind: str
    cause: str
    example: str
    fix: str


@dataclass(frozen=True)
class Report:
    """A report says how a game's trial plays ended, what is wrong with it, and what could not be checked."""

    game: str
    outcomes: dict[str, int]
    faults: list[Fault]
    notes: list[str]


class Broken(Exception):
    """A play cannot go on. The arguments are the kind of fault and its cause."""


class Hung(BaseException):
    """It is no Exception, so that a game's own `except Exception` does not catch it."""


_PACKAGE = Path(__file__).parents[2]
_LIBRARIES = [_PACKAGE, *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib"))]


def users_frames(error: BaseException, kind: type[Game[Any]]) -> list[traceback.FrameSummary]:
    """A game that is installed lies among the libraries, so the files of its classes count wherever they are."""
    modules = [sys.modules.get(base.__module__) for base in kind.__mro__ if issubclass(base, Game)]
    files = {getattr(module, "__file__", None) for module in modules}

    def is_users(path: Path) -> bool:
        if str(path) in files:
            return not path.is_relative_to(_PACKAGE)
        return path.is_file() and not any(path.is_relative_to(library) for library in _LIBRARIES)

    return [frame for frame in traceback.extract_tb(error.__traceback__) if is_users(Path(frame.filename))]


def place_of(error: BaseException, kind: type[Game[Any]]) -> str:
    """Names the last line of the user's own code that the error passed through, or else where it was raised."""
    frame = (users_frames(error, kind) or traceback.extract_tb(error.__traceback__))[-1]
    return f"{frame.filename}:{frame.lineno}, in {frame.name}"


def short(value: object) -> str:
    """Returns a value's repr, cut to fit in a message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
