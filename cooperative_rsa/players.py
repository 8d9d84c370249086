"""Scripted players. Each works from the features said so far, so it can also partner a stranger."""

from collections.abc import Sequence
from random import Random
from typing import Literal

from cooperative_rsa import language
from cooperative_rsa.model import Object, holders, rational_choices, rational_listener

Style = Literal["rational", "literal", "one-word"]
STYLES: tuple[Style, ...] = ("rational", "literal", "one-word")


def candidates_after(style: Style, objects: Sequence[Object], said: Sequence[str]) -> list[Object]:
    """Return what a listener of this style still considers, having heard true features of the target."""
    literal = kept = list(objects)
    for feature in said:
        literal = holders(literal, feature)
        # A stranger may say what no rational speaker would. The words are then taken at face value.
        kept = (rational_listener(kept, feature) if style == "rational" else []) or literal
    return kept


def speak(style: Style, objects: Sequence[Object], target: Object, said: Sequence[str], rng: Random) -> str:
    """Return the next clue of a speaker of this style, who has given the features in `said` so far."""
    if style == "rational":
        candidates = candidates_after(style, objects, said)
        if len(candidates) > 1:
            return language.say_feature(rational_choices(candidates)[target], rng)
    unsaid = [feature for feature in target if feature not in said]
    return language.say_feature(rng.choice(unsaid or target), rng)


def listen(style: Style, objects: Sequence[Object], said: Sequence[str], last_round: bool, rng: Random) -> str:
    """Return the reply of a listener of this style: a declaration, or else the candidates that are left."""
    candidates = candidates_after(style, objects, said)
    if len(candidates) == 1 or last_round or style == "one-word":
        return language.declare(rng.choice(candidates))
    return language.say_candidates(candidates, rng)
