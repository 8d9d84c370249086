"""Read CSV and TSV, as spreadsheets in any country save them."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from foresight.errors import UserError
from foresight.io.files import FORMULA, Record
from foresight.io.notices import listed, notice_once
from foresight.io.text import LONGEST_LINE, raw_lines

Row = tuple[str, list[str]]  # a row is its place, then its cells

SHEETS = (".csv", ".tsv")
HEADER_ROWS = 10  # among which the header is looked for, since a title may come first
_DELIMITERS = ",;\t|"
_DECLARATION = re.compile(r'"?sep=(.)"?[\r\n]*')  # the line with which Excel names the delimiter


def read_rows(path: Path) -> Iterator[Row]:
    """Yield the cells of each row that is not blank, undoing what `csv_text` does to formulas."""
    start = [line for line in itertools.islice(raw_lines(path), 20) if line.strip()] or [""]
    declared = _DECLARATION.fullmatch(start[0])
    csv.field_size_limit(LONGEST_LINE)
    delimiter = declared[1] if declared else _delimiter(path, start)
    lines = (re.sub(r'(?<=[^"]") +(?=[\r\n]*\Z)', "", line) for line in raw_lines(path))  # padding after the last cell
    reader = csv.reader(lines, delimiter=delimiter, strict=True)
    try:
        for row in itertools.islice(filter(lambda row: "".join(row).strip(), reader), bool(declared), None):
            cells = [text[1:] if text[:1] == "'" and FORMULA.match(text[1:]) else text for text in row]
            yield f"{path}, line {reader.line_num}", cells
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: not valid CSV ({error}). Is a quote left open?") from error


def _delimiter(path: Path, start: list[str]) -> str:
    import clevercsv  # slow to import

    # The sample is the header, twice, as the library compares rows. The commas in the prose below would outvote it.
    header = next((line for line in start if set(line) & set(_DELIMITERS)), start[0])
    dialect = clevercsv.Detector().detect((header[:2000].rstrip("\r\n") + "\n") * 2, delimiters=_DELIMITERS)
    if dialect is None:
        raise UserError(f"{path}: cannot tell what separates its columns. Name it in a first line such as `sep=;`.")
    return dialect.delimiter or ","  # a single column has none, and `csv` wants one


def read_csv(path: Path, columns: Collection[str] = ()) -> Iterator[tuple[str, Record]]:
    """Yield each row as a record, whose keys are the header's names in lower case.

    The header is the first row. Given the `columns` that are expected, it is the early row that names most of them.
    """
    rows = read_rows(path)
    top = list(itertools.islice(rows, HEADER_ROWS)) or [(str(path), [])]
    start = max(range(len(top)), key=lambda i: len(set(column_names(top[i][1])).intersection(columns)))
    report_titles(path, top[:start])
    header_place, header = top[start]
    names = column_names(header)
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise UserError(f"{header_place}: the column {twice[0]!r} is given twice.")
    keys = [name or f"column {number}" for number, name in enumerate(names, 1)]
    for place, cells in itertools.chain(top[start + 1 :], rows):
        if "".join(cells[len(names) :]).strip():
            raise UserError(f"{place}: not valid CSV (more cells than the header has).")
        if cells != header:  # which comes again where files were joined
            yield place, dict(itertools.zip_longest(keys, cells[: len(keys)], fillvalue=""))


def column_names(cells: list[str]) -> list[str]:
    """Return a header's cells as they are compared: stripped, and in lower case."""
    return [cell.strip().casefold() for cell in cells]


def report_titles(path: Path, rows: list[Row]) -> None:
    """Name the rows that are skipped for lying above the header."""
    if rows:
        titles = listed(repr(" ".join(cells).strip()[:60]) for _, cells in rows)
        notice_once(f"{path}: skipped as a title: {titles}.")
