"""What counts as saying a word: text folding, inflections and whole-word matching."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

import regex

# Pattern pieces. Unlike \w and \b, they let an underscore separate words.
LETTER = r"[^\W_]"
WORD_START = rf"(?<!{LETTER})"
WORD_END = rf"(?!{LETTER})"
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"  # these scripts mark no word's end
_LOANWORD_ZIPF = 2.5  # English writes "café" and "piñata" at least so often, and "Bär" far less

# Characters that Unicode decomposition leaves alone or spoils ("™" would join the word before it).
_PLAIN = {"'": "‘’‚‛ʼʹ′´", '"': "“”„‟«»", "-": "−⁃", " ": "™", "": "\u115f\u1160"}
_PLAIN |= {"o": "øØ", "l": "łŁ", "d": "đĐ", "i": "ı", "ae": "æÆ", "oe": "œŒ"}
_REPLACEMENTS = {char: plain for plain, chars in _PLAIN.items() for char in chars}
_ACCENTS_AND_INVISIBLES = {"Mn", "Me", "Cf", "Cc"}
_LOOK_ALIKES = str.maketrans(
    "авекмнорстухѕіјһԁԛԝӏүӀ" + "αβγεζηικμνορςτυχωϳ" + "ΗΜΝΥ",  # these capitals resemble other letters
    "abekmhopctyxsijhdqwlyi" + "abyeznikuvopctuxwj" + "hmny",
)

# Where lemminflect is silent: (lemma, Penn tag, form).
_GAPS = """
    person NNS people, ox NNS oxen, cherub NNS cherubim, millennium NNS millennia, zinc VBG zincking,
    lie VBN lain, prove VBN proven, shave VBN shaven, thrive VBN thriven, sneak VBD snuck, ring VBD ringed,
    blue JJR bluer, blue JJS bluest, free JJR freer, free JJS freest, true JJR truer, true JJS truest,
    fun JJR funner, fun JJS funnest, many JJR more, many JJS most, little JJR less, little JJS least
"""
_MISSING_FORMS = [entry.split() for entry in _GAPS.split(",")]
_MISSING_LEMMAS = {form: lemma for lemma, _, form in _MISSING_FORMS}
# Where it links words that a reader takes as unrelated.
_FALSE_LEMMAS = {"number": "numb", "evening": "even", "wicked": "wick", "staves": "stay", "staid": "stay"}
_FALSE_LEMMAS |= {"worse": "wrong", "worst": "wrong"}


def fold(text: str) -> str:
    """Remove differences of case, width, accent and typography, invisible characters and look-alikes."""
    if text.isascii() and text.isprintable():
        return text.lower()
    # One character at a time, because normalising a long run of accents takes quadratic time.
    return re.sub(f"{LETTER}+", _fold_word, "".join(map(_fold_character, text)))


def as_written(text: str) -> str:
    """Remove differences of case, width and typography, but keep accents, which tell foreign words apart."""
    text = regex.sub(r"\p{Cf}|(?<=\p{M}{8})\p{M}", "", text.replace("’", "'"))  # so normalising takes linear time
    return unicodedata.normalize("NFKC", text).lower()


@lru_cache(maxsize=1 << 16)
def spelt(word: str) -> str:
    """Return a secret word as it is matched: folded if it is English, and otherwise with its accents."""
    if (written := as_written(word)).isascii():
        return fold(word)
    import wordfreq

    is_loanword = fold(word).isascii() and wordfreq.zipf_frequency(written, "en") >= _LOANWORD_ZIPF
    return fold(word) if is_loanword else written


@lru_cache(maxsize=1 << 14)
def _fold_character(char: str) -> str:
    if char in _REPLACEMENTS:
        return _REPLACEMENTS[char]
    if (decomposed := unicodedata.normalize("NFKD", char)) != char:
        return "".join(map(_fold_character, decomposed))
    category = unicodedata.category(char)
    if category in _ACCENTS_AND_INVISIBLES and not char.isspace():
        return ""
    return "-" if category == "Pd" else char


def _fold_word(match: re.Match[str]) -> str:
    word = match[0]
    if word.isascii() or not re.search("[a-z]", word.casefold()):
        return word.casefold()
    return word.translate(_LOOK_ALIKES).casefold().translate(_LOOK_ALIKES)


@lru_cache(maxsize=1 << 12)
def form_pattern(target: str) -> regex.Pattern[str]:
    """Return a pattern that finds the target's forms in folded text, as whole words or phrases."""
    *head, last = _parts(target)
    if not last:
        raise ValueError(f"the target word is blank: {target!r}")
    # Here a letter's accents belong to it. Korean joins particles to the end of a word.
    start = WORD_START if regex.match(rf"[^\W_{_UNSPACED}]", head[0] if head else last) else ""
    end = WORD_END if regex.match(rf"[^\W_{_UNSPACED}\p{{Hangul}}]", last[-1]) else ""
    phrase = "".join(rf"{re.escape(part)}[\s-]++" for part in head)
    # The "won" of "won't" is no inflection of "win".
    inflected = [rf"{re.escape(form)}(?!'t{WORD_END})" for form in sorted(_word_forms(last) - {last})]
    return regex.compile(f"{start}{phrase}(?:{'|'.join([re.escape(last), *inflected])}){end}")


def forms(target: str) -> set[str]:
    """Return the target's folded forms, with one space between the parts of a phrase."""
    *head, last = _parts(target)
    return {" ".join([*head, form]) for form in _word_forms(last)}


def in_dictionary(word: str) -> bool:
    """Say whether lemminflect lists the folded word. It omits names and most prepositions and conjunctions."""
    return word in _FALSE_LEMMAS or bool(_listed_lemmas(word))


def lemma_families(words: Iterable[str]) -> dict[str, str]:
    """Map each word to a key, normally its lemma, that it shares with all its forms.

    An ambiguous form joins its families: with "leaves" among the words, "leaf" and "leave" share a key.
    The order of the words does not matter.
    """
    parents: dict[str, str] = {}

    def root(phrase: str) -> str:
        while phrase in parents:
            phrase = parents[phrase]
        return phrase

    def rank(phrase: str) -> tuple[bool, int, str]:
        is_inflected = len(_lemmas(phrase.rpartition(" ")[2])) > 1
        return is_inflected, len(phrase), phrase

    phrases = {word: " ".join(_parts(word)) for word in words}
    for phrase in phrases.values():
        head, space, last = phrase.rpartition(" ")
        roots = {root(head + space + lemma) for lemma in _lemmas(last)}
        key = min(roots, key=rank)
        parents.update(dict.fromkeys(roots - {key}, key))
    return {word: root(phrase) for word, phrase in phrases.items()}


def _parts(target: str) -> list[str]:
    return re.split(r"(?<=[^\s-])[\s-]++(?=.)", spelt(target).strip())


def _word_forms(word: str) -> set[str]:
    """Every paradigm the word is in. "lighter" brings "light" and "lightest", but not the verb's "lit"."""
    return {word}.union(*(group for lemma in _lemmas(word) for group in _paradigms(lemma) if word in group))


@lru_cache(maxsize=1 << 16)
def _lemmas(word: str) -> frozenset[str]:
    """The word itself and every word it may be an inflection of."""
    if in_dictionary(word):
        return _listed_lemmas(word) | {word}
    cuts = [word[:-length] for length in range(1, 5)] if word.endswith(("s", "ed", "ing", "er", "st")) else []
    stems = {cut + ending for cut in cuts for ending in ("", "e", "y")} | {re.sub("men$", "man", word)}
    stems = {stem for stem in stems if any(word in spelt for spelt in _regular_forms(stem).values())}
    return frozenset({word} | {stem for stem in stems if any(word in group for group in _paradigms(stem))})


@lru_cache(maxsize=1 << 16)
def _listed_lemmas(word: str) -> frozenset[str]:
    import lemminflect  # Late, so that other games do not pay for loading it.

    lemmas = {lemma for group in lemminflect.getAllLemmas(word).values() for lemma in group if lemma.isalnum()}
    if word in _MISSING_LEMMAS:
        lemmas.add(_MISSING_LEMMAS[word])
    return frozenset(lemmas - {_FALSE_LEMMAS.get(word)})


def _paradigms(lemma: str) -> list[set[str]]:
    """The lemma with its inflections, one set for each part of speech."""
    import lemminflect

    by_tag = defaultdict(set, {tag: set(found) for tag, found in lemminflect.getAllInflections(lemma).items()})
    for base, tag, form in _MISSING_FORMS:
        if base == lemma:
            by_tag[tag].add(form)
    # Regular endings only fill gaps, so "podcasts" and "friended" count but "childs" and "teached" do not.
    blockers = {"NNS": {"NNS", "VBZ"}, "VBG": {"VBG", "JJ"}, "JJR": {"JJR", "NN", "VB"}}
    gaps = {tag for tag, tags in blockers.items() if tags.isdisjoint(by_tag)}
    for tag, regular in _regular_forms(lemma).items():
        by_tag[tag] |= {form for form in regular if tag in gaps or in_dictionary(form)}
    groups: dict[str, set[str]] = defaultdict(lambda: {lemma})
    for tag, found in by_tag.items():
        groups[tag[0]] |= {form for form in found if _may_inflect(lemma, form)}
    return list(groups.values())


def _may_inflect(lemma: str, form: str) -> bool:
    """Rule out words in their own right, such as "news" for "new" and "cared" for "car"."""
    return form.isalnum() and (lemma in _listed_lemmas(form) or not in_dictionary(form))


def _regular_forms(lemma: str) -> dict[str, set[str]]:
    """Forms by the spelling rules, under one Penn tag for each part of speech."""
    if len(lemma) < 2 or not lemma.isalnum():
        return {}
    if re.search("[^aeiou]y$", lemma):
        # Only here is -er safe to guess: "glitchier" is a comparative, but "podcaster" is a person.
        stem = lemma[:-1]
        return {
            "NNS": {stem + "ies"},
            "VBG": {stem + "ied", lemma + "ing"},
            "JJR": {stem + "ier", stem + "iest"},
        }
    plurals = {lemma + "es" if lemma.endswith(("s", "x", "z", "ch", "sh")) else lemma + "s"}
    if lemma.endswith("man"):
        plurals.add(lemma[:-2] + "en")
    stems = {lemma.removesuffix("e")}
    if re.search("[^aeiou][aeiou][^aeiouwxy]$", lemma):
        has_one_syllable = len(re.findall("[aeiou]", lemma)) == 1
        stems = {lemma + lemma[-1]} if has_one_syllable else {lemma, lemma + lemma[-1]}
    verbs = {stem + ending for stem in stems for ending in ("ed", "ing") if len(lemma) > 2}
    return {"NNS": plurals, "VBG": verbs}
