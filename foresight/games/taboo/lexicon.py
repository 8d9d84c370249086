"""Word lists: reading them, and splitting them so that no form of a test word is a training word."""

import functools
from pathlib import Path

from foresight.errors import UserError
from foresight.files import read_lines, shipped
from foresight.games.taboo.words import fold, lemma_families
from foresight.seeds import derive_seed

SHIPPED = shipped("datasets/taboo_words.txt")

Lexicon = dict[str, tuple[str, ...]]
"""Each word with its associations, which may be none."""


@functools.cache
def read_lexicon(path: Path) -> Lexicon:
    """Lines of `word` or `word: association, ...`. A bare word borrows the shipped list's associations."""
    lexicon: Lexicon = {}
    for place, line in read_lines(path):
        head, _, tail = fold(line).partition(":")
        word = " ".join(head.split())
        if not any(letter.isalnum() for letter in word) or set(word) & set(',;{}"'):
            raise UserError(f"{place}: expected `word` or `word: association, association`, got {line[:60]!r}.")
        associations = tuple(cue.strip() for cue in tail.split(",") if cue.strip())
        if not associations and path != SHIPPED:
            associations = read_lexicon(SHIPPED).get(word, ())
        lexicon[word] = tuple(dict.fromkeys(lexicon.get(word, ()) + associations))
    return lexicon


@functools.cache
def families(path: Path) -> dict[str, str]:
    return lemma_families(read_lexicon(path))


@functools.cache
def splits(path: Path) -> dict[str, str]:
    """Each word's split: a tenth of the families are for test and a tenth for validation."""
    held_out = {0: "test", 1: "validation"}
    return {word: held_out.get(derive_seed(family) % 10, "train") for word, family in families(path).items()}
