"""Lists of words, saved as lines, as a spreadsheet or as a JSON array."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from foresight.errors import UserError
from foresight.io.records import read_json
from foresight.io.tables import read_rows
from foresight.io.text import read_lines

_SHEETS = (".csv", ".tsv")
_WORD = re.compile(r"((target|secret|taboo)[ _-]?)?words?|targets?|terms?|nouns?")
_CUES = re.compile(r"(association|cue|clue|hint)s?[ _-]?\d*")
_SIDE = re.compile(r"(word|feature|value|option|adjective)s?[ _-]?\w?|first|second|opposite|antonym")


def read_word_list(path: Path) -> Iterator[tuple[str, str, list[str]]]:
    """Each word with its associations."""
    if path.suffix.casefold() in _SHEETS or _has_header(path):
        yield from _words_of_sheet(path)
        return
    for place, line in _entries(path):
        word, _, cues = line.partition(":")
        yield place, word, re.split("[,;]", cues)


def read_pair_list(path: Path) -> Iterator[tuple[str, str]]:
    """Each pair, as text."""
    if path.suffix.casefold() not in _SHEETS:
        yield from _entries(path)
        return
    rows, sides = list(read_rows(path)), list[int]()
    for start, (_, cells) in enumerate(rows[:10], 1):  # a title may come first
        if len(found := [i for i, cell in enumerate(cells) if _SIDE.fullmatch(cell.strip().casefold())]) == 2:
            rows, sides = rows[start:], found
            break
    for place, cells in rows:
        yield place, " ".join(cell for i, cell in enumerate(cells) if i in sides or not sides)


def _entries(path: Path) -> Iterator[tuple[str, str]]:
    if path.suffix.casefold() != ".json":
        yield from ((place, line) for place, line in read_lines(path) if not line.startswith("# "))
        return
    items = read_json(path)
    for number, item in enumerate(items if isinstance(items, list) else [None], 1):
        words: list[Any] = item if isinstance(item, list) else [item]
        if not all(isinstance(word, str) for word in words):
            raise UserError(f"{path}, item {number}: expected an array of strings.")
        yield f"{path}, item {number}", ", ".join(words)


def _has_header(path: Path) -> bool:
    """Alone on a line of a text file, `word` is a word."""
    names = re.split("[\"']?[,;\t] *[\"']?", next(read_lines(path))[1].casefold().strip('"'))
    return len(names) > 1 and ":" not in names[0] and any(map(_WORD.fullmatch, names))


def _words_of_sheet(path: Path) -> Iterator[tuple[str, str, list[str]]]:
    rows = list(read_rows(path))
    for start, (place, cells) in enumerate(rows[:10], 1):  # a title may come first
        names = [cell.strip().casefold() for cell in cells]
        if len(words := [i for i, name in enumerate(names) if _WORD.fullmatch(name)]) > 1:
            raise UserError(f"{place}: {' and '.join(names[i] for i in words)} could each be the column of words.")
        if words and (start == 1 or len(names) > 1):
            cues = [i for i, name in enumerate(names) if _CUES.fullmatch(name)]
            return (_entry(place, cells, words[0], cues, len(names)) for place, cells in rows[start:])
    if wide := [place for place, cells in rows if "".join(cells[1:]).strip()]:
        raise UserError(
            f"{wide[0]}: there are several columns. Head one `word`, and any of associations `associations`."
        )
    return (_entry(place, cells, 0, [], 1) for place, cells in rows)


def _entry(place: str, cells: list[str], word: int, cues: list[int], width: int) -> tuple[str, str, list[str]]:
    """Associations in the last column may run on into further cells."""
    cells = cells + [""] * (width - len(cells))
    if "".join(cells[width:]).strip() and width - 1 not in cues:
        raise UserError(f"{place}: more cells than the header has.")
    head, _, own = cells[word].partition(":")
    return place, head, re.split("[,;|]", ",".join([own, *(cells[i] for i in cues), *cells[width:]]))
