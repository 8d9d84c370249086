"""The kinds of fault that a game can have, what to do about each, and where in its code one lies."""

import sys
import sysconfig
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from foresight.games import Game

FIXES = {
    "exception": "Mend that line. In `resolve`, raise UnusableReply for text that is no move, or read it with `pick`.",
    "hangs": "Give that loop an end, whatever the reply is.",
    "endless": "Call `self.finish` after a fixed number of rounds, whatever has been said.",
    "nobody_to_move": "Call `self.finish` when the game is over. Until then, `to_move` must give a tuple of roles.",
    "turn_lost": "Seats that move at once all reply. Keep each move, and each forfeit, until the last is in.",
    "empty_observation": "Before each of its turns, tell the seat something with `self.show` or `self.relay`.",
    "bad_legal": "`legal` must give strings, and nothing once the reply is whole: `return [] if pieces else moves`.",
    "legal_refused": "Make `legal` and `resolve` agree, best by reading both from one list of moves.",
    "script_forfeits": "A script must return text that `resolve` accepts, whatever the other seats have said.",
    "bad_reward": "Pay finite numbers, to the names in `self.players`.",
    "never_paid": "Name every seat in `self.finish` or `self.pay`, even if it gets 0.",
    "reward_range": "Set `reward_range` to the least and the most that a seat can get in a whole game.",
    "zero_sum": "Pay one side what the other loses, or set `zero_sum = False`.",
    "cooperative": "Pay every seat the same, or set `cooperative = False`.",
    "forfeit_pays": "Training would learn to write nonsense. Lower the first number of `reward_range` to the worst "
    "total, or override `forfeit` to charge for the rounds that are left.",
    "replay_differs": "Take all chance from `self.rng` (in a script, from its `rng`). Make lists and dicts in "
    "`__init__`, not on the class, and change neither `data` nor anything else that games share.",
    "bad_instances": "Return at least one `Instance(game=cls.name, ...)` for each split, drawn with the given `rng`.",
    "not_json": "Keep `data` to strings, finite numbers, lists, and dicts with string keys.",
    "splits_overlap": "Choose each problem's split from the problem itself, as by a hash of its key, never by `rng`.",
    "bad_measure": "`score` must return a finite number, and `measures` a dict of them, after a forfeit too.",
    "bad_panel": "`panel` must give names from `scripts`.",
    "official_unseated": 'Give each official a player in `fixed_players_for`, as in FixedPlayer("base").',
}
"""Says what to do about each kind of fault."""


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
