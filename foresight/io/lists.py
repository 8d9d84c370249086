"""Read lists of words or of word pairs, saved as lines, as a spreadsheet or as a JSON array.

A header in such a list is made of words too. Wherever a row could be either, a notice says how it was taken.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from foresight.errors import UserError
from foresight.io.notices import listed, notice_once
from foresight.io.records import read_json
from foresight.io.tables import HEADER_ROWS, SHEETS, Row, column_names, read_rows, report_titles
from foresight.io.text import read_lines

Entry = tuple[str, str, list[str]]  # an entry is a place, a word and its associations

_WORD = re.compile(r"((target|secret|taboo)[ _-]?)?words?|targets?|terms?|nouns?")
_CUES = re.compile(r"(association|cue|clue|hint|synonym|(related|associated)([ _-]?word)?)s?[ _-]?\d*")
_SIDE = re.compile(r"(word|feature|value|option|adjective)s?[ _-]?\w?|first|second|opposite|antonym")
_TITLE = re.compile(r"\b(words?|pairs|list|nouns|vocabulary|export(ed)?)\b", re.IGNORECASE)
_COMMENT = "# "


def read_word_list(path: Path) -> Iterator[Entry]:
    """Yield each word with its associations, after its place."""
    if path.suffix.casefold() in SHEETS or _has_header(path):
        yield from _words_of_sheet(path)
        return
    for number, (place, line) in enumerate(_entries(path)):
        word, _, cues = line.partition(":")
        if not number and _TITLE.search(word):
            _report_doubtful_word(place, word)
        yield place, word, re.split("[,;|\t]", cues)


def read_pair_list(path: Path) -> Iterator[tuple[str, str]]:
    """Yield each pair as text, after its place."""
    if path.suffix.casefold() in SHEETS:
        yield from _pairs_of_sheet(path)
        return
    for number, (place, line) in enumerate(_entries(path)):
        if not number and (_TITLE.search(line) or _sides(re.split("[,;\t]", line))):
            notice_once(f"{place}: {line[:60]!r} is taken as a pair. If it is a title or a header, remove it.")
        yield place, line


def _entries(path: Path) -> Iterator[tuple[str, str]]:
    if path.suffix.casefold() != ".json":
        yield from ((place, line) for place, line in read_lines(path) if not line.startswith(_COMMENT))
        return
    items = read_json(path)
    for number, item in enumerate(items if isinstance(items, list) else [None], 1):
        words: list[Any] = item if isinstance(item, list) else [item]
        if not all(isinstance(word, str) for word in words):
            raise UserError(f"{path}, item {number}: expected an array of strings.")
        yield f"{path}, item {number}", ", ".join(words)


def _sheet(path: Path) -> list[Row]:
    """Drop comments. In a wider row, `# ` begins the name of a column."""
    rows = read_rows(path)
    return [(place, cells) for place, cells in rows if not (cells[0].startswith(_COMMENT) and len(_filled(cells)) == 1)]


def _filled(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]


def _could_be_title(cells: list[str]) -> bool:
    """A row of plain words could not, unless it is a single one with a capital."""
    filled = _filled(cells)
    if len(filled) == 1:
        return not filled[0].islower() or bool(_TITLE.search(filled[0]))
    return not all(re.fullmatch(r"[\w'-]+", cell) for cell in filled) or bool(_TITLE.search(filled[0]))


def _has_header(path: Path) -> bool:
    """Alone on a line of a text file, `word` is a word."""
    names = re.split("[\"']?[,;\t|] *[\"']?", next(read_lines(path))[1].casefold().strip('"'))
    return len(names) > 1 and ":" not in names[0] and any(map(_WORD.fullmatch, names))


def _report_doubtful_word(place: str, word: str) -> None:
    notice_once(f"{place}: {word.strip()[:60]!r} is taken as a secret word. If it is a title or a header, remove it.")


def _words_of_sheet(path: Path) -> Iterator[Entry]:
    rows = _sheet(path)
    start = next((i for i in range(min(len(rows), HEADER_ROWS)) if _is_word_header(rows, i)), None)
    if start is None:
        return _words_without_header(rows)
    place, header = rows[start]
    names = column_names(header)
    words = [i for i, name in enumerate(names) if _WORD.fullmatch(name)]
    if len(words) > 1:
        raise UserError(f"{place}: {' and '.join(names[i] for i in words)} could each be the column of words.")
    cues = [i for i, name in enumerate(names) if _CUES.fullmatch(name)]
    report_titles(path, rows[:start])
    if not cues and "word" not in names[words[0]]:
        notice_once(f"{place}: {names[words[0]]!r} is taken as a header. If it is a word, put `word` above it.")
    if ignored := _unused_columns(names, rows[start + 1 :], [*words, *cues]):
        notice_once(f"{path}: ignored {ignored}. A column of associations needs the header `associations`.")
    # A wider header comes again where files were joined. Alone, it may be the word `word`.
    body = (row for row in rows[start + 1 :] if row[1] != header or len(header) == 1)
    return (_entry(place, cells, words[0], cues, len(names)) for place, cells in body)


def _is_word_header(rows: list[Row], index: int) -> bool:
    """Below the first row, a header must name associations or have only titles above it."""
    names = _filled(column_names(rows[index][1]))
    if not any(map(_WORD.fullmatch, names)):
        return False
    if index == 0 or any(map(_CUES.fullmatch, names)):
        return True
    return (len(names) > 1 or "word" in names[0]) and all(_could_be_title(cells) for _, cells in rows[:index])


def _unused_columns(names: list[str], rows: list[Row], used: list[int]) -> str:
    filled = {i for _, cells in rows for i, cell in enumerate(cells[: len(names)]) if cell.strip()}
    return listed(f"`{names[i]}`" if names[i] else f"column {i + 1}" for i in sorted(filled.difference(used)))


def _words_without_header(rows: list[Row]) -> Iterator[Entry]:
    if wide := [place for place, cells in rows if _filled(cells[1:])]:
        raise UserError(f"{wide[0]}: there are several columns. Head one `word`, and any of cues `associations`.")
    for place, cells in rows[:HEADER_ROWS]:
        if _TITLE.search(word := cells[0].partition(":")[0]):
            _report_doubtful_word(place, word)
    return (_entry(place, cells, 0, [], 1) for place, cells in rows)


def _entry(place: str, cells: list[str], word: int, cues: list[int], width: int) -> Entry:
    """Associations in the last column may run on into further cells."""
    cells = cells + [""] * (width - len(cells))
    if _filled(cells[width:]) and width - 1 not in cues:
        raise UserError(f"{place}: more cells than the header has.")
    head, _, own = cells[word].partition(":")
    return place, head, re.split("[,;|\t\r\n]", ",".join([own, *(cells[i] for i in cues), *cells[width:]]))


def _sides(cells: list[str]) -> list[int]:
    """Return the two columns of a header of pairs, or none if these cells are no such header."""
    found = [i for i, name in enumerate(column_names(cells)) if _SIDE.fullmatch(name)]
    return found if len(found) == 2 else []


def _pairs_of_sheet(path: Path) -> Iterator[tuple[str, str]]:
    rows = _sheet(path)
    start = _first_row_of_pairs(rows)
    report_titles(path, rows[:start])
    if not rows:
        return
    (place, first), *body = rows[start:]
    shown, sides = ", ".join(_filled(first))[:60], _sides(first)
    if not sides:
        advice = "If it is a header, rename it `word 1, word 2`; if not, put that header above it."
        notice_once(f"{place}: {shown!r} is taken as a pair. {advice}")
        yield from ((place, " ".join(cells)) for place, cells in rows[start:])
        return
    if all(cell.isalpha() for cell in _filled(first)):
        notice_once(f"{place}: {shown!r} is taken as a header. If it is a pair, put `word 1, word 2` above it.")
    if ignored := _unused_columns(column_names(first), body, sides):
        notice_once(f"{path}: ignored {ignored}.")
    for place, cells in body:
        if _filled(cells[len(first) :]):
            raise UserError(f"{place}: more cells than the header has.")
        yield place, " ".join(cell for i, cell in enumerate(cells) if i in sides)


def _first_row_of_pairs(rows: list[Row]) -> int:
    """Find the header, or else the first pair. Only titles are passed over, so that no pair vanishes."""
    top = [cells for _, cells in rows[:HEADER_ROWS]]
    for index, cells in enumerate(top):
        if _sides(cells):
            return index
        if not _could_be_title(cells):
            # Above a pair, a wider row is more likely a faulty pair than a title.
            return index if len(_filled(cells)) > 1 and all(len(_filled(above)) == 1 for above in top[:index]) else 0
    return 0
