"""Read word lists, and split them so that no form of a test word is a training word."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from foresight.errors import UserError
from foresight.games.taboo.words import fold, lemma_families, spelt
from foresight.io import read_word_list, shipped
from foresight.seeds import derive_seed

T = TypeVar("T")
SHIPPED = shipped("datasets/taboo_words.txt")
_FREQUENT, _RUDE = shipped("datasets/taboo_frequent_words.txt"), shipped("datasets/rude_words.txt")

Lexicon = dict[str, tuple[str, ...]]  # a lexicon maps each word to its associations, which may be none

WordList = Path | int  # a word list is a file, or the shipped words with so many of the most frequent English nouns

_FUNCTION_WORDS = 300  # among the commonest words, those that can be nouns are mostly used as something else
# Signs that an entry holds more than its word: another separator, a remark, a bullet or a number.
_MORE_THAN_A_WORD = re.compile(r'[,;:{}"|=>\t(\[]|\s[-–—/#]+\s|^([-*•]|\d+[.)])\s')


def _cached(compute: Callable[[WordList], T]) -> Callable[[WordList], T]:
    """Cache a result until the list's file changes, as it may between two runs in one notebook."""
    of_version = functools.cache(lambda words, version: compute(words))

    @functools.wraps(compute)
    def current(words: WordList) -> T:
        status = words.stat() if isinstance(words, Path) and words.exists() else None
        return of_version(words, status and (status.st_ino, status.st_size, status.st_ctime_ns))

    return current


@_cached
def read_lexicon(words: WordList) -> Lexicon:
    """Return the words of a list, with their associations."""
    if isinstance(words, int):
        known = read_lexicon(_FREQUENT)
        nouns = itertools.chain(known, (noun for noun in _frequent_nouns() if noun not in known))
        return {noun: known.get(noun, ()) for noun in itertools.islice(nouns, words)} | read_lexicon(SHIPPED)
    return _read_file(words)


def _frequent_nouns() -> Iterator[str]:
    import lemminflect
    import wordfreq

    rude = read_lexicon(_RUDE)
    words = (w for w in wordfreq.top_n_list("en", 50_000, ascii_only=True)[_FUNCTION_WORDS:] if w not in rude)
    yield from (w for w in words if len(w) > 2 and w.isalpha() and lemminflect.getAllLemmas(w).get("NOUN") == (w,))


def _read_file(path: Path) -> Lexicon:
    """A bare word borrows the shipped list's associations."""
    lexicon: Lexicon = {}
    for place, head, cues in read_word_list(path):
        word = " ".join(spelt(head.strip()).split())
        if not any(letter.isalnum() for letter in word) or _MORE_THAN_A_WORD.search(fold(head).strip()):
            raise UserError(f"{place}: expected `word` or `word: association, association`, got {head[:60]!r}.")
        associations = tuple(" ".join(spelt(cue.strip()).split()) for cue in cues if cue.strip())
        if not associations and path != SHIPPED:
            associations = read_lexicon(SHIPPED).get(word, ())
        lexicon[word] = tuple(dict.fromkeys(lexicon.get(word, ()) + associations))
    if not lexicon:
        raise UserError(f"{path} has no words.")
    return lexicon


@_cached
def families(words: WordList) -> dict[str, str]:
    """Map each word to the family that it shares with its other forms."""
    return lemma_families(read_lexicon(words))


@_cached
def splits(words: WordList) -> dict[str, str]:
    """Map each word to its split."""
    return {word: split_of(family) for word, family in families(words).items()}


def split_of(family: str) -> str:
    """A tenth of the families are for test, and a tenth for validation."""
    return {0: "test", 1: "validation"}.get(derive_seed(family) % 10, "train")
