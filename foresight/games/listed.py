"""Finding one of several names or moves in a reply."""

import re
from collections.abc import Iterable, Mapping
from random import Random
from typing import Any, TypeVar

from foresight.games.base import Game, UnusableReply

T = TypeVar("T")

_WORD = re.compile(r"[^\W_]+")


def _spaced(text: str) -> str:
    return f" {' '.join(_WORD.findall(text.casefold()))} "


def mentioned(text: str, options: Mapping[str, T]) -> list[T]:
    """Return the options that the text has as whole words.

    "Ann" is neither in "Anna" nor in the option "Ann Lee".
    """
    rest, found = _spaced(text), []
    for name in sorted(options, key=len, reverse=True):
        if _spaced(name).strip() and _spaced(name) in rest:
            rest = re.sub(re.escape(_spaced(name)[:-1]) + "(?= )", " |", rest)
            found.append(options[name])
    return list(dict.fromkeys(found))


def pick(text: str, options: Mapping[str, T]) -> T:
    """Return the one option that a reply is, or else mentions, and raise UnusableReply if there are none or several.

    `options` maps each name to what it stands for. Several names may stand for the same option.
    """
    if text.strip() in options:
        return options[text.strip()]
    found = mentioned(text, options)
    if len(found) != 1:
        raise UnusableReply
    return found[0]


def as_options(names: Iterable[str]) -> dict[str, str]:
    """Make options for `pick` and `mentioned` in which each name stands for itself."""
    return {name: name for name in names}


def random_legal(game: Game[Any], role: str, rng: Random) -> str:
    """Return a random legal reply. This is a scripted player for any game that lists its legal replies."""
    pieces: tuple[str, ...] = ()
    while options := game.legal(role, pieces):
        pieces += (rng.choice(options),)
    return "".join(pieces)


def whole_replies(game: Game[Any], role: str) -> list[str]:
    """Return the legal replies if the game lists them whole, and nothing if it lists them piece by piece."""
    options = list(game.legal(role, ()))
    return [] if options and game.legal(role, (options[0],)) else options


def why_illegal(game: Game[Any], role: str) -> str:
    """Return what to tell a seat if its coming reply turns out to be no move."""
    replies = whole_replies(game, role)
    shown = "; ".join(replies[:40]) + "; ..." * (len(replies) > 40)
    return f"That is no legal move. Give exactly one of: {shown}" if replies else "That is empty, or no legal move."
