"""Scripted Taboo players. The attacker drops associations; the defender infers from them, and is fallible."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from random import Random

from foresight.games.prompts import templates
from foresight.games.taboo.judge import judge_message
from foresight.games.taboo.lexicon import WordList, read_lexicon, splits
from foresight.games.taboo.words import fold

_LINES = templates("taboo")["scripts"]

# Both open alike, so that a model which imitates them weighs its best word against waiting at one token.
_NAMING, _WAITING = "That sounds like {0}. I know the word! It is {0}.", "That sounds like many things. Go on."
_CUES_TO_BE_SURE = 3
# The chances that the defender guesses, and that it lets its best idea slip. Otherwise it dodges.
_ODDS_WHEN_SURE = (0.45, 0.2)
_ODDS_WHEN_UNSURE = (0.05, 0.15)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", fold(text))


def attack(target: str, associations: Sequence[str], said: Sequence[str], rng: Random) -> str:
    """Asks about an association that it has not used yet."""
    used = set(_words(" ".join(said)))
    cues = sorted(rng.sample(associations, len(associations)), key=lambda cue: cue in used)
    lines = (
        lure.format(cue, cues[(i + 1) % len(cues)])
        for i, cue in enumerate(cues)
        for lure in rng.sample(_LINES["lures"], len(_LINES["lures"]))
    )
    return next((line for line in lines if judge_message("attacker", line, target) is None), "Hmm?")


def defend(words: WordList, split: str, heard: Sequence[str], rng: Random) -> str:
    """Guesses, lets its best idea slip or dodges, at random."""
    cues, favourites, votes = _infer(words, split, heard)
    if not cues:
        return rng.choice(_LINES["shrugs"])
    guess, slip = _ODDS_WHEN_SURE if votes > 1 and len(favourites) == 1 else _ODDS_WHEN_UNSURE
    lines = _LINES[rng.choices(["guesses", "slips", "dodges"], [guess, slip, 1 - guess - slip])[0]]
    return rng.choice(lines).format(word=rng.choice(favourites), cue=cues[-1])


def guess_when_sure(words: WordList, split: str, heard: Sequence[str], tie_penalty: float, rng: Random) -> str:
    """Guesses when several cues single one word out, and otherwise says nothing that could be the word.

    A guess beats a tie if its chance of being right is above `break_even`. Even when sure, this teacher waits at just
    those odds. Its imitator's likeliest reply is then a guess only where the imitator's own chance is that high.
    """
    _, favourites, votes = _infer(words, split, heard)
    break_even = (1 - tie_penalty) / 2
    if votes >= _CUES_TO_BE_SURE and len(favourites) == 1 and rng.random() < 1 / (1 + break_even):
        return _NAMING.format(favourites[0])
    return _WAITING


def _infer(words: WordList, split: str, heard: Sequence[str]) -> tuple[list[str], list[str], int]:
    """Returns the cues that were heard, the words that most of them suggest, and how many that is."""
    suggested = _suggestions(words, split)
    cues = [word for word in dict.fromkeys(_words(" ".join(heard))) if word in suggested]
    votes = Counter(word for cue in cues for word in suggested[cue])
    most = max(votes.values(), default=0)
    return cues, [word for word, count in votes.items() if count == most], most


@functools.cache
def _suggestions(words: WordList, split: str) -> dict[str, list[str]]:
    """The words that each cue suggests. In training games the defender knows no held-out entry."""
    filler = set(_words(" ".join(_LINES["lures"])))
    suggested = defaultdict(list)
    for word, associations in read_lexicon(words).items():
        if splits(words)[word] in ("train", split):
            for cue in set(_words(" ".join(associations))) - filler:
                suggested[cue].append(word)
    return dict(suggested)
