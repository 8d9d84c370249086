"""How features and objects are put into sentences, and read back out."""

import re
from collections.abc import Collection, Sequence
from random import Random

from cooperative_rsa.model import Object

DECLARATION = "I know the target object"
_DECLARATION = re.compile(r"\s+".join(DECLARATION.split()), re.IGNORECASE)
_REASON = r"[\W\d]*(?:it|this|that|the|i|all|since|because|only)\b"
_HEDGE = re.compile(rf"\A(?!{_REASON})|\b(?:or|maybe|also|could|might)\b", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]+")

_CLUES = ("It is {}.", "The target is {}.", "Mine is {}.", "Look for something {}.", "My clue is {}.")
_CANDIDATES = ("It could be {}.", "That leaves {}.", "Maybe {}. Tell me more.", "Is it {}?")


def words(text: str) -> list[str]:
    """Split text into its words, in lower case and without punctuation."""
    return _WORD.findall(text.casefold())


RESERVED_WORDS = frozenset(words(" ".join([DECLARATION, "or", *_CLUES, *_CANDIDATES])))
"""Words of the sentences above, which therefore cannot be features."""


def name(o: Object) -> str:
    """Write an object as its feature words, in column order."""
    return " ".join(o)


def say_feature(feature: str, rng: Random) -> str:
    """Return a speaker's clue that names the feature, in a random wording."""
    return rng.choice(_CLUES).format(feature)


def say_candidates(candidates: Sequence[Object], rng: Random) -> str:
    """Return a listener's reply that lists the candidates, in a random wording."""
    return rng.choice(_CANDIDATES).format(" or ".join(map(name, candidates)))


def declare(o: Object) -> str:
    """Return the sentence with which the listener declares the object to be the target."""
    return f"{DECLARATION}: {name(o)}"


def features_in(text: str, vocabulary: Collection[str]) -> set[str]:
    """Return the feature words that the text has."""
    return {word for word in words(text) if word in vocabulary}


def declaration_in(text: str, vocabulary: Collection[str]) -> str | None:
    """Return the part of the text that declares an object, or None if it lacks the formula.

    That is all that follows the formula, less the reasons given after a whole object. A second guess stays.
    """
    _, *declared = _DECLARATION.split(text)
    return " ".join(_without_reasons(part, vocabulary) for part in declared) if declared else None


def _without_reasons(declared: str, vocabulary: Collection[str]) -> str:
    first, *reasons = re.split(r"(?<=\w)[*\"']*[.!\n]|\bbecause\b", declared, maxsplit=1)
    is_whole = 2 * len(features_in(first, vocabulary)) >= len(vocabulary)
    return first if is_whole and not _HEDGE.search("".join(reasons)) else declared


def declared_features(text: str, vocabulary: Collection[str]) -> set[str] | None:
    """Return the feature words that the text declares, or None if it declares nothing."""
    declaration = declaration_in(text, vocabulary)
    return None if declaration is None else features_in(declaration, vocabulary)


def same_meaning(original: str, reworded: str, vocabulary: Collection[str]) -> bool:
    """Say whether a rewording names the same features in the same order and declares the same thing."""

    def meaning(text: str) -> tuple[list[str], set[str] | None]:
        return [word for word in words(text) if word in vocabulary], declared_features(text, vocabulary)

    return meaning(original) == meaning(reworded)
