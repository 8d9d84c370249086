"""How features and objects are put into sentences, and read back out."""

import re
from collections.abc import Collection, Sequence
from random import Random

from cooperative_rsa.model import Object

DECLARATION = "I know the target object"
_DECLARATION = re.compile(r"\s+".join(DECLARATION.split()), re.IGNORECASE)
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


def declared_features(text: str, vocabulary: Collection[str]) -> set[str] | None:
    """Return the feature words after the declaration formula, or None if the text declares nothing."""
    formula = _DECLARATION.search(text)
    return features_in(text[formula.end() :], vocabulary) if formula else None


def same_meaning(original: str, reworded: str, vocabulary: Collection[str]) -> bool:
    """Say whether a rewording names the same features in the same order and declares the same thing."""

    def meaning(text: str) -> tuple[list[str], set[str] | None]:
        return [word for word in words(text) if word in vocabulary], declared_features(text, vocabulary)

    return meaning(original) == meaning(reworded)
