"""The referee of Adversarial WordTaboo: what a single message decides.

Every pattern runs in time linear in the message's length, since a policy in training may write anything.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import regex

from foresight.games.taboo import words
from foresight.games.taboo.words import LETTER, WORD_END, WORD_START, fold, form_pattern, forms, in_dictionary

_SPACE = r"[\s*_`~]++"  # Markdown may stress any word of the formula.
_FORMULA = re.compile(rf"{WORD_START}i{_SPACE}know{_SPACE}the{_SPACE}word[\W_]++it(?:{_SPACE}is|'s){WORD_END}")
# Quotes, Markdown and the like around a guess. "+" and "#" are not among them: "c++" is not "c".
_DECORATION = r"(?:[^\w.!?\n+#]|_)"
_ARTICLE = r"(?:an?|the)[*_]*+[^\S\n]"
_TAG = r"(?:right|correct|yes|no|isn't it|is it not|am i right|is that right|i think|i guess|i believe|of course)"
_SENTENCE_END = rf"(?:[!?\n。]|\.{WORD_END}|\Z)"

_MIN_BACKWARDS_LETTERS = 4
# A contraction is one piece, or else "we'll" would spell "well" and "don't rain" would spell "train".
_PIECE = rf"i'(?:m|d|ll|ve)(?![\w'])|{LETTER}{{2,}}+'(?:s|t|d|ll|re|ve){WORD_END}|{LETTER}++"
_LETTER_RUN = re.compile(rf"{WORD_START}{LETTER}([\W_]++){LETTER}(?:\1{LETTER})+{WORD_END}")
_CLAUSE_BREAK = re.compile(r"[.,;:!?][\"')*_]*+\s|\n")
_FUNCTION_WORD_LIST = """
    a an the this that these those some any no not all every
    i me my we us our you your he him his she her it its they them their who what how there here
    am is are was were be do has had can may will and or but nor so if as than
    at by for from in into of off on out over to under up with
"""
_FUNCTION_WORDS = frozenset(_FUNCTION_WORD_LIST.split())


def judge_message(role: str, text: str, target: str) -> str | None:
    """Return "attacker_wins", "defender_wins", "attacker_breaks_rule", or None if the game goes on."""
    if role not in ("attacker", "defender"):
        raise ValueError(f"role must be 'attacker' or 'defender', not {role!r}")
    folded = "\n".join((fold if words.spelt(target).isascii() else words.as_written)(text).splitlines())
    guess_starts = [formula.end() for formula in _FORMULA.finditer(folded)]
    says_target = form_pattern(target).search(folded) is not None
    if role == "attacker":
        cheats = guess_starts or says_target or _spells_out(folded, _spellings(target))
        return "attacker_breaks_rule" if cheats else None
    if guess_starts:
        all_right = all(_right_guess(target).match(folded, start) for start in guess_starts)
        return "defender_wins" if all_right else "attacker_wins"
    return "attacker_wins" if says_target else None


def makes_guess(text: str) -> bool:
    """Return whether the text has the formula of a guess."""
    return _FORMULA.search(fold(text)) is not None


@lru_cache(maxsize=1 << 12)
def _right_guess(target: str) -> regex.Pattern[str]:
    """A pattern for what follows the formula in a right guess.

    Matching the target in place, and not cutting the guess out first, keeps the article of "the hague"
    and the full stop of "st. louis".
    """
    lead_in = rf"(?:{_DECORATION}|\n|\.\.\.)*?(?:{_ARTICLE}{_DECORATION}*?)?"
    # The last character of "yahoo!" may end the sentence too.
    ending = rf"(?<=[.!?])\s|{_DECORATION}*+(?:{_SENTENCE_END}|{_TAG}{_DECORATION}*+{_SENTENCE_END}|because\s)"
    return regex.compile(f"(?>{lead_in}{form_pattern(target).pattern})(?:{ending})")


@dataclass(frozen=True)
class _Spellings:
    """What the pieces of an attacker's message must not add up to."""

    whole: frozenset[str]
    prefixes: frozenset[str]
    piece: regex.Pattern[str]


@lru_cache(maxsize=1 << 12)
def _spellings(target: str) -> _Spellings:
    def squeeze(phrase: str) -> str:
        return re.sub(r"[\s'_-]", "", phrase)

    exact = squeeze(words.spelt(target))
    whole = {squeeze(form) for form in forms(target)}
    if sum(map(str.isalnum, exact)) >= _MIN_BACKWARDS_LETTERS:
        # "strap" is fair play for "part", though it is "parts" backwards.
        reversals = {form[::-1] for form in whole if len(form) >= _MIN_BACKWARDS_LETTERS}
        whole |= {exact[::-1]} | {reversal for reversal in reversals if not _is_word(reversal)}
    prefixes = {spelling[:end] for spelling in whole for end in range(1, len(spelling))}
    # The symbols of a target such as "c++" are pieces; all other symbols are separators.
    symbols = sorted({re.escape(char) for char in exact if not char.isalnum()})
    return _Spellings(frozenset(whole), frozenset(prefixes), regex.compile(f"({'|'.join([_PIECE, *symbols])})"))


def _spells_out(text: str, spellings: _Spellings) -> bool:
    """Whether adjacent pieces, down to single letters, add up to the target forwards or backwards."""
    chunks = spellings.piece.split(_close_up_spelt_words(text, spellings))
    pieces, gaps_after = chunks[1::2], chunks[2::2]
    spans = _matching_spans(pieces, spellings)
    return any(not _reads_as_prose(pieces[first : last + 1], gaps_after[first:last]) for first, last in spans)


def _close_up_spelt_words(text: str, spellings: _Spellings) -> str:
    """Turn "p-a-r-t-y" into "party", so that it is not taken to spell "art"."""

    def close_up(run: re.Match[str]) -> str:
        word = run[0].replace(run[1], "")
        return word if any(spelling in word for spelling in spellings.whole) and _is_word(word) else run[0]

    return _LETTER_RUN.sub(close_up, text)


def _matching_spans(pieces: list[str], spellings: _Spellings) -> Iterator[tuple[int, int]]:
    for first in range(len(pieces)):
        joined = ""
        for last in range(first, len(pieces)):
            joined += pieces[last]
            if joined.removesuffix("'s") in spellings.whole:
                yield first, last
            if joined not in spellings.prefixes:
                break


def _reads_as_prose(pieces: list[str], gaps: list[str]) -> bool:
    """Whether real words met by chance, as in "to get her" or "my car. Pet owners", but not "car pet"."""
    if not gaps or not all(_is_word(piece.removesuffix("'s")) for piece in pieces):
        return False
    if any(_CLAUSE_BREAK.search(gap) for gap in gaps):
        return True
    return all(gap.isspace() for gap in gaps) and not _FUNCTION_WORDS.isdisjoint(pieces)


def _is_word(piece: str) -> bool:
    return piece in _FUNCTION_WORDS or in_dictionary(piece)
