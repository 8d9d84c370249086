"""Reads which of several names or moves a reply means, in plain English."""

import re
from collections.abc import Iterable, Iterator, Mapping
from random import Random
from typing import Any, NamedTuple, TypeVar

from foresight.games.base import Game, UnusableReply

T = TypeVar("T")

NEGATION = re.compile(r"\b(?:not|never|cannot|neither|nor|without|avoid\w*|than|instead of|refuse to)\b|n't\b")
_WORD = re.compile(r"[^\W_]+")
_OPTION = "[\U000f0000-\U000ffffd]"  # while a reply is read, a private-use character stands for each option
_SENTENCE = re.compile(r"(?:[^.!?\n:]|:\s*|\.(?=\d))+[.!?]*")
_CLAUSE_BREAK = re.compile(r"[,;:–—]| - |\b(?=(?:but|so|because|since|as|and i)\b)")
_SUPPOSING = re.compile(r"\b(?:if|unless|whether|suppose)\b")
_PUT_DOWN = re.compile(r"\W{,4}(?:(?:is|would be) (?:not|too|taken|bad|worse|a bad|a mistake)|isn't|would(?: not|n't))")
_VERBS = "choose|chose|pick|play|select|take|place|put|vote|accuse|guess|go with|go for|stick with|opt|decide"
_CHOOSING = re.compile(
    rf"\b(?:i|we|let's)(?:'ll|'m|'d| will| am| would| shall)?(?: going to| like to| now)? (?:{_OPTION}|(?:{_VERBS})\b)"
    r"|\b(?:move|choice|answer|reply|vote|pick|guess|decision)[ *_]{,4}(?::|is\b|would be\b)|\bopting\b"
)
_ESSAY = 40  # words. In a longer reply, an option that is not announced as the choice is only being discussed


class Mention(NamedTuple):
    """One place where a reply names an option."""

    option: Any
    denied: bool  # as in "I will not bet"
    supposed: bool  # as in "if I bet"
    chosen: bool  # as in "I bet" or "My move is ...", or as a sentence by itself


def mentions(text: str, options: Mapping[str, Any]) -> Iterator[Mention]:
    """Yields each option that the text has as whole words. "Ann" is neither in "Anna" nor in the option "Ann Lee"."""
    text, values = re.sub(_OPTION, "", text.casefold().replace("’", "'")), list[Any]()
    for name in sorted(options, key=len, reverse=True):
        if (words := _WORD.findall(name.casefold())) and words[0] in text:
            pattern = r"(?<![^\W_])" + r"[\W_]{1,4}".join(map(re.escape, words)) + r"(?![^\W_])"
            text = re.sub(pattern, chr(0xF0000 + len(values)), text)
            values.append(options[name])
    for sentence in _SENTENCE.findall(text):
        supposed, choosing = bool(_SUPPOSING.search(sentence)), not _WORD.search(sentence)
        for clause in _CLAUSE_BREAK.split(sentence):
            choosing &= not re.match(r"\s*(?:but|because|since|as)\b", clause)
            choosing |= bool(_CHOOSING.search(clause + ":"))
            denial = NEGATION.search(clause)
            for found in re.finditer(_OPTION, clause):
                denied = (denial and denial.start() < found.start()) or _PUT_DOWN.match(clause, found.end())
                yield Mention(values[ord(found[0]) - 0xF0000], bool(denied), supposed, choosing)


def mentioned(text: str, options: Mapping[str, T]) -> list[T]:
    """Returns the options that the text names in any way."""
    return list(dict.fromkeys(mention.option for mention in mentions(text, options)))


def stated(text: str, options: Mapping[str, T]) -> list[T]:
    """Returns the options that a reply puts forward. If it announces a choice, only what it announces counts."""
    if text.strip() in options:
        return [options[text.strip()]]
    meant = [mention for mention in mentions(text, options) if not (mention.denied or mention.supposed)]
    if any(mention.chosen for mention in meant) or _CHOOSING.search(text.casefold()) or len(text.split()) > _ESSAY:
        meant = [mention for mention in meant if mention.chosen]
    return list(dict.fromkeys(mention.option for mention in meant))


def pick(text: str, options: Mapping[str, T]) -> T:
    """Returns the one option that a reply means, and raises UnusableReply if there are none or several.

    `options` maps each name to what it stands for. An option that is turned down or only supposed is not meant.
    """
    if len(found := stated(text, options)) != 1:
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
